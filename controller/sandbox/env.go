package sandbox

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"litectrl/internal/disk"
	"litectrl/internal/git"
	"litectrl/internal/proc"
)

// settings holds the user's variables, with those that "go env -w" has saved before them.
type settings []string

func readSettings(env []string) settings {
	saved, _ := os.ReadFile(settings(env).goEnvFile())
	return slices.Concat(strings.Split(string(saved), "\n"), env)
}

func (v settings) get(name string) string { return proc.Getenv(v, name) }

// place returns the path in a variable, or else a default. That is relative to
// the home directory, or starts with the user's CACHE, CONFIG or DATA directory.
func (v settings) place(variable, fallback string) string {
	if path, _, _ := strings.Cut(v.get(variable), ":"); filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	kind, rest, _ := strings.Cut(fallback, "/")
	dirs, ok := map[string][2]string{
		"CACHE": {".cache", "Library/Caches"}, "CONFIG": {".config", "Library/Application Support"}, "DATA": {".local/share", "Library"},
	}[kind]
	switch {
	case !ok:
		return filepath.Join(v.get("HOME"), fallback)
	case runtime.GOOS == "darwin":
		return filepath.Join(v.get("HOME"), dirs[1], rest)
	default:
		return filepath.Join(v.place("XDG_"+kind+"_HOME", dirs[0]), rest)
	}
}

func (v settings) goEnvFile() string { return v.place("GOENV", "CONFIG/go/env") }

// installDirs are where tools install programs.
func (v settings) installDirs() []string {
	return []string{
		cmp.Or(v.get("GOBIN"), v.place("GOPATH", "go")+"/bin"),
		v.place("CARGO_HOME", ".cargo") + "/bin", v.place("PUB_CACHE", ".pub-cache") + "/bin", v.place("", ".local/bin"),
	}
}

// writableVariables name places that tools write. Without mounts they move into the root, as those of the caches do.
var writableVariables = []string{
	"HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_RUNTIME_DIR", "GOENV", "GOPATH", "GOBIN", "GOTMPDIR", "CARGO_TARGET_DIR",
}

// noRetries makes a download fail at once where there is no network, and not after minutes.
var noRetries = []string{"npm_config_fetch_retries", "pnpm_config_fetch_retries", "YARN_HTTP_RETRY", "PIP_RETRIES", "UV_HTTP_RETRIES", "CARGO_NET_RETRY"}

var proxyVariable = regexp.MustCompile(`(?i)^(https?|all)_proxy=`)

// environment returns the variables that a command inherits, and those that are set for it.
func (s *Sandbox) environment(network Network, confined bool, pass []string) (inherited []string, set map[string]string) {
	inherited = s.Secrets.Withhold(s.Env, pass...)
	temp := s.private("/tmp", confined)
	set = map[string]string{
		"PATH": strings.Join(s.path(confined), ":"), "PWD": s.Dir, "LITECTRL_BASE_SHA": s.Base.ID,
		"TMPDIR": temp, "TMP": temp, "TEMP": temp, "TMPPREFIX": temp + "/zsh",
		// __pycache__ would count as a change wherever it is not ignored.
		"PYTHONDONTWRITEBYTECODE": "1",
		// A shell that read the user's start-up files would export their secrets again.
		"SHLVL": "1", "BASH_ENV": os.DevNull, "ZDOTDIR": temp,
	}
	prepend := func(name, value, separator string) {
		set[name] = strings.TrimSuffix(value+separator+cmp.Or(set[name], s.settings.get(name)), separator)
	}
	if packages, ok := pythonPackages(s.Base); ok {
		prepend("PYTHONPATH", filepath.Join(s.Dir, packages), ":")
	}
	if s.goKey.Digest != "" {
		prepend("CGO_CPPFLAGS", "-DLITECTRL_CONTENT="+s.goKey.Digest, " ")
	}
	if s.goKey.Assembly {
		prepend("GOFLAGS", "-asmflags=all=-D=LITECTRL_CONTENT="+s.goKey.Digest, " ")
	}
	if !confined || !s.ownsGoCache() {
		// The user's own cache would answer with stored test results.
		prepend("GOFLAGS", "-count=1", " ")
	}
	if !confined {
		return inherited, set
	}
	if s.Base.Has("pnpm-lock.yaml") {
		// pnpm would move its store into the workspace, which is another mount than the home directory.
		store := s.private(pnpmStore.placeIn(s.settings), true)
		set["npm_config_store_dir"], set["pnpm_config_store_dir"] = store, store
	}
	if network == Offline {
		inherited = slices.DeleteFunc(inherited, proxyVariable.MatchString)
		for _, name := range noRetries {
			set[name] = "0"
		}
	}
	if s.Backend == Profile {
		for _, name := range slices.Concat(writableVariables, cacheVariables()) {
			if path := s.settings.get(name); filepath.IsAbs(path) {
				set[name] = s.private(disk.Resolve(path), true)
			}
		}
		// The JVM reads neither HOME nor TMPDIR.
		prepend("JAVA_TOOL_OPTIONS", fmt.Sprintf(`"-Duser.home=%s" "-Djava.io.tmpdir=%s"`, set["HOME"], temp), " ")
	}
	return inherited, set
}

// path returns PATH for commands. What they install comes before the user's older copy.
func (s *Sandbox) path(confined bool) (path []string) {
	usual := proc.Path()
	for _, dir := range s.settings.installDirs() {
		if confined && (s.Backend == Profile || !slices.Contains(usual, dir)) {
			path = append(path, s.private(disk.Resolve(dir), true))
		}
	}
	for _, dir := range usual {
		if resolved := disk.Resolve(dir); filepath.IsAbs(dir) && s.Repo != nil && s.Repo.Top != "" && disk.Within(resolved, s.Repo.Top) && !disk.Within(s.userHome, s.Repo.Top) {
			inWorkspace := s.Dir + strings.TrimPrefix(resolved, s.Repo.Top)
			path = append(path, inWorkspace)
			// The user's own directory follows only if it is not the repository's, like a .venv that the task opens.
			if s.Dir == s.Repo.Top || inWorkspace == s.Dir || s.inBase(inWorkspace) {
				continue
			}
		}
		path = append(path, dir)
	}
	return path
}

// pythonPackages returns the directory that a Python project's packages are imported
// from. Checks would otherwise pass on an installed copy, whatever the patch does.
func pythonPackages(commit *git.Commit) (dir string, ok bool) {
	// A src that is a package itself is imported from the root.
	if !commit.Has("src/__init__.py") && slices.ContainsFunc(commit.Under("src/"), func(entry git.Entry) bool { return path.Ext(entry.Path) == ".py" }) {
		dir = "src"
	}
	return dir, slices.ContainsFunc([]string{"pyproject.toml", "setup.py", "setup.cfg"}, commit.Has)
}

func pairs(set map[string]string) (env []string) {
	for _, name := range slices.Sorted(maps.Keys(set)) {
		env = append(env, name+"="+set[name])
	}
	return env
}
