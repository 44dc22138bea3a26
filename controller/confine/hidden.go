package confine

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"litectrl/internal/disk"
	"litectrl/internal/secret"
)

// credentials are hidden in the home directory.
var credentials = []string{
	".ssh", ".gnupg", ".git-credentials", ".git-credential-cache", ".cache/git/credential", ".netrc",
	".aws", ".azure", ".oci", ".boto", ".s3cfg", ".terraform.d/credentials.tfrc.json", ".terraformrc", ".vault-token",
	".npmrc", ".pypirc", ".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials", ".gradle/gradle.properties",
	".m2/settings-security.xml", ".pub-cache/credentials.json", ".docker", ".kube", ".pgpass", ".my.cnf",
	".codex", ".claude", ".claude.json", ".password-store", ".local/share/keyrings", ".bash_history", ".zsh_history",
	"Library/Keychains",
}

// configCredentials are hidden in ~/.config and in XDG_CONFIG_HOME.
var configCredentials = []string{
	"git/credentials", "gh", "hub", "glab-cli", "gcloud", "doctl", "rclone", "containers/auth.json", "helm",
	"pypoetry/auth.toml", "dart/pub-credentials.json", "dart/pub-tokens.json",
}

// settings are hidden only if they hold a login, since tools need the rest of them.
var settings = []string{
	".m2/settings.xml", ".config/pip/pip.conf", ".pip/pip.conf",
	".cargo/config.toml", ".yarnrc.yml", ".yarnrc", ".config/go/env",
}

// credentialVariables name places that move credentials from their defaults.
var credentialVariables = []string{
	"AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE", "AZURE_CONFIG_DIR", "CLOUDSDK_CONFIG",
	"DOCKER_CONFIG", "GH_CONFIG_DIR", "GNUPGHOME", "GOOGLE_APPLICATION_CREDENTIALS", "KUBECONFIG", "NETRC",
	"NPM_CONFIG_USERCONFIG", "npm_config_userconfig", "SSH_AUTH_SOCK",
}

// systemCredentials include the sockets through which a command could leave the sandbox.
var systemCredentials = []string{
	"/run/secrets", "/var/run/secrets", "/var/run/docker.sock", "/run/containerd", "/run/podman", "/run/dbus/system_bus_socket", "/run/systemd/private",
}

// maxSiblings bounds the entries that one directory adds to the sandbox's
// command line. A directory with more is hidden whole.
const maxSiblings = 400

// hidden lists what exists and may not be read, none of it inside another entry.
func (s Site) hidden(opened []string) []string {
	paths := slices.Concat(s.Private, systemCredentials)
	for _, name := range credentials {
		paths = append(paths, s.home(name))
	}
	for _, name := range configCredentials {
		paths = append(paths, filepath.Join(s.home(".config"), name), filepath.Join(s.placeOf("XDG_CONFIG_HOME", ".config"), name))
	}
	for _, name := range []string{"credentials", "credentials.toml"} {
		paths = append(paths, filepath.Join(s.placeOf("CARGO_HOME", ".cargo"), name))
	}
	for _, name := range settings {
		if secret.InFile(s.home(name)) {
			paths = append(paths, s.home(name))
		}
	}
	for _, name := range credentialVariables {
		// Some of these look secret themselves, and are not in s.Env.
		paths = append(paths, filepath.SplitList(os.Getenv(name))...)
	}
	if dir := s.getenv("XDG_RUNTIME_DIR"); dir != "" {
		for _, name := range []string{"bus", "systemd", "gnupg", "keyring", "docker.sock", "podman", "containers"} {
			paths = append(paths, filepath.Join(dir, name))
		}
	}

	var hide []string
	for _, path := range paths {
		if filepath.IsAbs(path) && path != os.DevNull && disk.Exists(path) {
			hide = append(hide, cover(disk.Resolve(path), opened)...)
		}
	}
	hide = append(hide, s.hiddenInRepo(opened)...)
	slices.Sort(hide)
	hide = slices.Compact(hide)
	return slices.DeleteFunc(slices.Clone(hide), func(path string) bool {
		for dir := filepath.Dir(path); dir != "/"; dir = filepath.Dir(dir) {
			if _, nested := slices.BinarySearch(hide, dir); nested {
				return true
			}
		}
		return false
	})
}

// hiddenInRepo hides the user's working files, but not the git directory, which the worktree needs.
func (s Site) hiddenInRepo(opened []string) []string {
	var hide []string
	for _, checkout := range s.Repo.Checkouts() {
		hide = append(hide, cover(checkout, append([]string{s.Repo.Common}, opened...))...)
	}
	// The clones of submodules are not needed, and their configs can hold logins.
	hide = append(hide, cover(filepath.Join(s.Repo.Common, "modules"), opened)...)
	for _, login := range s.Repo.Logins {
		hide = append(hide, cover(login.File, opened)...)
	}
	return hide
}

// cover returns the entries that hide path except for the opened places in it.
// The sandbox cannot open a place below a hidden one, so it hides their siblings.
func cover(path string, opened []string) []string {
	if !disk.Exists(path) || slices.Contains(opened, path) {
		return nil
	}
	if !slices.ContainsFunc(opened, func(place string) bool { return disk.Within(place, path) }) {
		return []string{path}
	}
	entries, err := os.ReadDir(path)
	if err != nil || len(entries) > maxSiblings {
		return []string{path}
	}
	var hide []string
	for _, entry := range entries {
		child := filepath.Join(path, entry.Name())
		if entry.Type()&fs.ModeSymlink != 0 {
			// A linked .env is hidden where it lies; a linked program or directory is not ours to hide.
			if info, err := os.Stat(child); err != nil || !info.Mode().IsRegular() || info.Mode()&0o111 != 0 {
				continue
			}
			child = disk.Resolve(child)
		}
		hide = append(hide, cover(child, opened)...)
	}
	return hide
}
