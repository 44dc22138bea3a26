package sandbox

import (
	"errors"
	"os"
	"path/filepath"
	"slices"

	"litectrl/internal/disk"
	"litectrl/internal/secret"
)

// settingsFiles lists the user's settings files that commands get a copy of: those that hold no login.
func (s *Sandbox) settingsFiles() []string {
	return slices.DeleteFunc(s.knownSettings(), func(file string) bool { return !disk.Exists(file) || secret.InFile(file) })
}

func (s *Sandbox) knownSettings() []string {
	v := s.settings
	files := []string{
		v.goEnvFile(), v.place("NPM_CONFIG_USERCONFIG", ".npmrc"), v.place("PIP_CONFIG_FILE", "CONFIG/pip/pip.conf"),
		v.place("CARGO_HOME", ".cargo") + "/config.toml", v.place("GRADLE_USER_HOME", ".gradle") + "/gradle.properties",
	}
	for _, name := range []string{
		".yarnrc", ".yarnrc.yml", ".bunfig.toml", "CONFIG/pnpm/rc", "CONFIG/pnpm/config.yaml", ".pip/pip.conf", ".condarc", ".config/uv/uv.toml", ".m2/settings.xml",
		".gemrc", ".bundle/config", ".tool-versions", ".config/mise/config.toml",
	} {
		files = append(files, v.place("", name))
	}
	return files
}

// fillRoot gives an empty root its directories and settings.
func (s *Sandbox) fillRoot() error {
	var errs []error
	for _, dir := range []string{s.userHome, ownMounts, "/var/tmp", s.settings.get("XDG_RUNTIME_DIR"), s.settings.get("GOTMPDIR")} {
		if filepath.IsAbs(dir) {
			errs = append(errs, os.MkdirAll(s.root+disk.Resolve(dir), 0o700))
		}
	}
	// Go would start a process for its telemetry in each new home.
	errs = append(errs, s.writeFile(s.settings.place("", "CONFIG/go/telemetry/mode"), []byte("off")))
	if s.Repo != nil {
		errs = append(errs, s.writeFile(filepath.Join(s.userHome, ".gitconfig"), []byte(s.Repo.UserConfig)))
	}
	for _, file := range s.settingsFiles() {
		// A login may have been added since the file was looked at.
		if content, err := os.ReadFile(file); err == nil && !secret.InText(string(content)) {
			s.places.follow(filepath.Dir(file))
			errs = append(errs, s.writeFile(file, content))
		}
	}
	return errors.Join(errs...)
}

// linkRoot makes the root's symlinks. They come last, because some lead to the
// user's own files, and nothing may be written through them.
func (s *Sandbox) linkRoot() error {
	rules, err := s.policy(true)
	if s.Backend == Profile {
		s.linkIntoHome(rules)
	}
	for link, target := range s.places.links {
		if s.Backend == Profile {
			target = s.root + disk.Resolve(link)
		}
		if r, covered := ruleAt(rules, link); !covered || r.access == hidden {
			s.symlink(target, link)
		}
	}
	return err
}

// writeFile writes a file of the root that no command has had yet.
func (s *Sandbox) writeFile(path string, content []byte) error {
	path = filepath.Join(s.root, disk.Resolve(filepath.Dir(path)), filepath.Base(path))
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, content, 0o600))
}

// symlink makes a symlink in the root, unless something is there or a symlink is on the way.
func (s *Sandbox) symlink(target, path string) {
	if dir := s.root + filepath.Dir(path); disk.Resolve(dir) == filepath.Clean(dir) && os.MkdirAll(dir, 0o755) == nil {
		_ = os.Symlink(target, s.root+path)
	}
}
