package sandbox

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"litectrl/internal/disk"
)

// system lists the directories that every command can read.
var system = []string{
	"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/sys", "/snap", "/nix/store", "/gnu/store",
	"/var/lib/dpkg", "/var/lib/ca-certificates", "/var/cache/fontconfig",
}

// macSystem joins them on macOS.
var macSystem = []string{"/System", "/Library/Developer", "/Library/Frameworks", "/Library/Java", "/Applications/Xcode.app", "/private/var/select"}

// installations are the version managers and libraries that programs on PATH need
// but do not link to. They are relative to the home directory.
var installations = []string{
	".asdf", ".bun/install/global", ".config/composer/vendor", ".ghcup", ".goenv", ".jenv", ".local/lib", ".local/libexec", ".local/pipx/venvs", ".local/pipx/shared",
	".local/share/fnm", ".local/share/gem/ruby", ".local/share/mise", ".local/share/pipx", ".local/share/uv/python", ".local/share/uv/tools", ".gem/ruby", ".nodenv", ".nvm",
	".opam", ".pub-cache/global_packages", ".pyenv", ".rbenv", ".rustup", ".rvm", ".sdkman", ".volta", "Library/Python",
}

// installationVariables name installations elsewhere, and certificates. A value can be a list.
var installationVariables = []string{
	"ANDROID_HOME", "ASDF_DATA_DIR", "CONDA_PREFIX", "DOTNET_ROOT", "GEM_HOME", "GOROOT", "JAVA_HOME", "LD_LIBRARY_PATH", "MISE_DATA_DIR", "NVM_DIR",
	"PKG_CONFIG_PATH", "PYENV_ROOT", "RBENV_ROOT", "RUSTUP_HOME", "VIRTUAL_ENV", "VOLTA_HOME",
	"CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS", "PIP_CERT", "REQUESTS_CA_BUNDLE", "SSL_CERT_DIR", "SSL_CERT_FILE",
}

// installationMarks show that the directory above a bin is an installation and nothing else.
var installationMarks = []string{"pyvenv.cfg", "conda-meta", "go.env", "release", "versions", "specifications", "bin/cache", "Cellar"}

// installationParts are what is shown of any other directory that has a bin and a lib.
var installationParts = regexp.MustCompile(`^(s?bin|lib.*|include|share|conf|boot|man|pyvenv\.cfg|(README|LICENSE|NOTICE|CHANGELOG).*)$`)

// places is what commands can read of the host, found by its real paths.
type places struct {
	home string
	// skip is the source checkout. What PATH names in it means the workspace.
	skip          string
	system, tools []string
	// secret lists the credentials and sockets in those. It looks when first called, by when Codex is starting.
	secret func() []string
	// links holds the target of each symlink on the way to those.
	links   map[string]string
	scanned map[string]bool
}

func (s *Sandbox) findPlaces() *places {
	p := &places{home: s.userHome, links: map[string]string{}, scanned: map[string]bool{}}
	if s.Repo != nil && !disk.Within(s.userHome, s.Repo.Top) {
		p.skip = s.Repo.Top
	}
	for _, dir := range slices.Concat(system, macSystem, []string{"/etc/resolv.conf"}) {
		if resolved := p.follow(dir); disk.Exists(resolved) && !within(resolved, p.system) {
			p.system = append(p.system, resolved)
		}
	}
	p.follow(s.settings.get("HOME"))
	for _, name := range installations {
		p.add(filepath.Join(s.userHome, name))
	}
	for _, name := range installationVariables {
		for _, path := range filepath.SplitList(s.settings.get(name)) {
			p.add(path)
		}
	}
	for _, dir := range filepath.SplitList(s.settings.get("PATH")) {
		p.addPrograms(dir)
	}
	for _, commands := range s.Task.Commands() {
		for _, argv := range commands {
			p.addProgram(argv[0])
		}
	}
	slices.Sort(p.tools)
	p.tools = outermost(p.tools)
	p.secret = sync.OnceValue(func() []string { return slices.Concat(secretsInSystem(p.system), loginsIn(p.tools)) })
	return p
}

// follow returns the real path, and notes the symlinks on the way.
func (p *places) follow(path string) string {
	const maxLinks = 40
	resolved, rest := "/", strings.Split(path, "/")
	for links := 0; len(rest) > 0 && links < maxLinks; {
		next := filepath.Join(resolved, rest[0])
		rest = rest[1:]
		target, err := os.Readlink(next)
		if err != nil {
			resolved = next
			continue
		}
		links++
		p.links[next], rest = target, append(strings.Split(target, "/"), rest...)
		if filepath.IsAbs(target) {
			resolved = "/"
		}
	}
	return resolved
}

// tooWide reports whether a directory must not be shown as a tool's.
func (p *places) tooWide(dir string) bool {
	return p.holdsMore(dir) || p.skip != "" && (disk.Within(p.skip, dir) || disk.Within(dir, p.skip))
}

// holdsMore reports whether a directory holds much else of the user's or the system's.
func (p *places) holdsMore(dir string) bool {
	name, inHome := strings.CutPrefix(dir, p.home+"/")
	return disk.Within(p.home, dir) ||
		slices.Contains([]string{"/tmp", "/var", "/var/tmp", "/run", "/home"}, dir) || slices.Contains(p.system, dir) ||
		inHome && slices.Contains([]string{".local", ".local/share", ".config", ".cache", "Library"}, name)
}

func (p *places) add(path string) {
	if !filepath.IsAbs(path) || unix.Access(path, unix.R_OK) != nil {
		return
	}
	if resolved := p.follow(path); !p.tooWide(resolved) {
		p.tools = append(p.tools, resolved)
	}
}

// addPrograms adds a directory of programs, with the installation behind it and behind each symlink in it.
func (p *places) addPrograms(dir string) {
	if !filepath.IsAbs(dir) || !disk.Exists(dir) {
		return
	}
	dir = p.follow(dir)
	if p.scanned[dir] || p.tooWide(dir) || slices.Contains(p.system, filepath.Dir(dir)) && !disk.Within(dir, "/opt") {
		return
	}
	p.scanned[dir] = true
	// Of a project of the user's, only the programs are shown.
	isProject := exists(filepath.Join(dir, ".git")) || exists(filepath.Join(dir, ".env"))
	if !isProject {
		p.add(dir)
	}
	for _, path := range p.installationOf(dir) {
		p.add(path)
	}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if isProject || entry.Type()&fs.ModeSymlink != 0 {
			p.addProgram(filepath.Join(dir, entry.Name()))
		}
	}
}

func (p *places) addProgram(path string) {
	if info, err := os.Stat(path); err != nil || !filepath.IsAbs(path) || !info.Mode().IsRegular() || info.Mode()&0o111 == 0 {
		return
	}
	resolved := p.follow(path)
	switch dir := filepath.Dir(resolved); {
	case within(resolved, p.system) || within(resolved, p.tools):
	case !p.scanned[dir] && len(p.installationOf(dir)) > 0:
		p.addPrograms(dir)
	default:
		p.add(resolved)
	}
}

// installationOf returns what the programs in a directory need besides it.
func (p *places) installationOf(dir string) []string {
	if above, _, ok := strings.Cut(dir, "/node_modules/"); ok {
		return []string{above + "/node_modules"}
	}
	top := filepath.Dir(dir)
	has := func(name string) bool { return disk.Exists(filepath.Join(top, name)) }
	switch {
	case !slices.Contains([]string{"bin", "sbin", "shims", "condabin"}, filepath.Base(dir)) || p.holdsMore(top):
		return nil
	case within(top, p.system) || slices.ContainsFunc(installationMarks, has) && !has(".env") && !p.tooWide(top):
		return []string{top}
	case !has("lib") && !has("lib64") && !has("libexec"):
		return nil
	}
	entries, _ := os.ReadDir(top)
	var parts []string
	for _, entry := range entries {
		if installationParts.MatchString(entry.Name()) {
			parts = append(parts, filepath.Join(top, entry.Name()))
		}
	}
	if len(parts) == len(entries) {
		return []string{top}
	}
	return parts
}

func within(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return disk.Within(path, dir) })
}

// outermost drops the sorted paths that lie in an earlier one.
func outermost(paths []string) (outer []string) {
	for _, path := range paths {
		if !within(path, outer) {
			outer = append(outer, path)
		}
	}
	return outer
}
