package sandbox

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"litectrl/internal/disk"
	"litectrl/internal/secret"
)

// systemCredentials are hidden in the system's directories, whatever their permissions.
var systemCredentials = []string{"/etc/codex", "/etc/ssl/private", "/etc/pki/tls/private", "/etc/apt/auth.conf.d", "/etc/kubernetes", "/etc/rancher", "/etc/docker"}

// secretsInSystem lists the credentials and the sockets in the system's directories that this user could reach.
func secretsInSystem(system []string) []string {
	found := slices.Clone(systemCredentials)
	// What /etc keeps from other users is open to root. Others can read only what a group gives them.
	_ = filepath.WalkDir("/etc", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Type()&fs.ModeSymlink != 0 {
			return nil
		}
		info, err := entry.Info()
		closed := err == nil && info.Mode()&0o004 == 0 && info.Size() > 0
		if closed {
			found = append(found, path)
		}
		if entry.IsDir() && (closed || path != "/etc" && os.Geteuid() != 0) {
			return fs.SkipDir
		}
		return nil
	})
	for _, file := range []string{"/etc/environment", "/etc/pip.conf", "/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc", "/etc/maven/settings.xml"} {
		if secret.InFile(file) {
			found = append(found, file)
		}
	}
	// Each line is "NUMBER: REFERENCES PROTOCOL FLAGS TYPE STATE INODE PATH".
	sockets, _ := os.ReadFile("/proc/net/unix")
	for line := range strings.Lines(string(sockets)) {
		if _, path, ok := strings.Cut(strings.TrimSpace(line), " /"); ok && within(disk.Resolve("/"+path), system) {
			found = append(found, disk.Resolve("/"+path))
		}
	}
	return slices.DeleteFunc(found, func(path string) bool { return unix.Access(path, unix.R_OK) != nil })
}

// loginsIn lists the files in toolchains that hold a login.
func loginsIn(toolchains []string) (found []string) {
	for _, dir := range toolchains {
		for _, pattern := range []string{"credentials", "credentials.toml", ".env", ".condarc", "pip.conf", "etc/npmrc", "versions/node/*/etc/npmrc"} {
			names, _ := fs.Glob(os.DirFS(dir), pattern)
			for _, name := range names {
				if file := filepath.Join(dir, name); name == "credentials" || name == ".env" || secret.InFile(file) {
					found = append(found, file)
				}
			}
		}
	}
	return found
}

// removeLogins removes the logins that the task's commands have saved in the private
// home, as for a private registry. They are not for the model. The next set-up saves them again.
func (s *Sandbox) removeLogins() {
	root, err := os.OpenRoot(s.root)
	if err != nil {
		return
	}
	defer root.Close()
	files := s.knownSettings()
	for _, name := range []string{".gitconfig", ".git-credentials", ".netrc", ".pypirc", ".gem/credentials", ".cargo/credentials.toml", ".docker/config.json"} {
		files = append(files, filepath.Join(s.userHome, name))
	}
	for _, file := range files {
		name := strings.TrimPrefix(disk.Resolve(filepath.Dir(file)), "/") + "/" + filepath.Base(file)
		if info, err := root.Lstat(name); err != nil || !info.Mode().IsRegular() {
			continue
		}
		content, _ := root.ReadFile(name)
		if text := string(content); secret.InText(text) || s.Secrets.MaskProse(text) != text || filepath.Base(name) == ".netrc" {
			_ = root.Remove(name)
		}
	}
}
