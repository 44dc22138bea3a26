package confine

import (
	"cmp"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"litectrl/internal/disk"
	"litectrl/internal/git"
	"litectrl/internal/proc"
	"litectrl/internal/secret"
)

// scratch maps a variable to a directory that its tool must be able to write,
// and can fill again without the network.
var scratch = map[string]string{
	"GOCACHE":                          "go-build",
	"XDG_CACHE_HOME":                   "xdg",
	"XDG_STATE_HOME":                   "xdg-state",
	"npm_config_cache":                 "npm",
	"npm_config_devdir":                "node-gyp",
	"PIP_CACHE_DIR":                    "pip",
	"UV_CACHE_DIR":                     "uv",
	"CCACHE_DIR":                       "ccache",
	"ANALYZER_STATE_LOCATION_OVERRIDE": "dart-analyzer",
}

// downloads maps a variable to a directory of downloaded dependencies.
var downloads = map[string]string{
	"GOPATH":                "go",
	"GOMODCACHE":            "go/pkg/mod",
	"CARGO_HOME":            "cargo",
	"PUB_CACHE":             "pub",
	"GRADLE_USER_HOME":      "gradle",
	"MAVEN_USER_HOME":       "maven",
	"COREPACK_HOME":         "corepack",
	"PNPM_HOME":             "pnpm",
	"YARN_GLOBAL_FOLDER":    "yarn",
	"BUN_INSTALL_CACHE_DIR": "bun",
	"DENO_DIR":              "deno",
	"POETRY_CACHE_DIR":      "poetry",
}

// redirect points the tools' scratch directories below dir.
func (s Site) redirect(set map[string]string, dir string, javaOptions ...string) {
	for name, sub := range scratch {
		set[name] = filepath.Join(dir, sub)
	}
	// A build directory that the user shares between projects is read-only here.
	for _, name := range []string{"CARGO_TARGET_DIR", "GOTMPDIR"} {
		if filepath.IsAbs(s.getenv(name)) {
			set[name] = s.Temp
		}
	}
	// These lie below the XDG_CACHE_HOME that was just replaced.
	for name, sub := range map[string]string{"PLAYWRIGHT_BROWSERS_PATH": "ms-playwright", "CYPRESS_CACHE_FOLDER": "Cypress"} {
		if browsers := filepath.Join(s.placeOf("XDG_CACHE_HOME", ".cache"), sub); s.getenv(name) == "" && disk.Exists(browsers) {
			set[name] = browsers
		}
	}
	// Unless it knows that it runs unattended, Dart must write analytics settings in the home directory.
	if _, ok := proc.Find("dart", filepath.SplitList(set["PATH"]), s.Tree); ok {
		set["BOT"] = "true"
	}
	// The JVM ignores TMPDIR.
	options := s.getenv("JAVA_TOOL_OPTIONS")
	for _, option := range append(javaOptions, "-Djava.io.tmpdir="+s.Temp) {
		options += ` "` + option + `"`
	}
	set["JAVA_TOOL_OPTIONS"] = strings.TrimSpace(options)
}

// offlineTools compiles into the temp directory and reads dependencies in
// place: those that set-up downloaded, and otherwise the user's.
func (s Site) offlineTools(set map[string]string, installed bool) {
	var javaOptions []string
	if installed {
		for name, sub := range downloads {
			if dir := filepath.Join(s.Cache, sub); disk.Exists(dir) {
				set[name] = dir
			}
		}
		javaOptions = s.mavenOptions()
	}
	s.redirect(set, s.Temp, javaOptions...)
}

func (s Site) addInstalledPrograms(set map[string]string) {
	for _, sub := range []string{"go/bin", "cargo/bin", "pub/bin"} {
		set["PATH"] += ":" + filepath.Join(s.Cache, sub)
	}
}

func (s Site) mavenOptions() []string {
	return []string{"-Dmaven.repo.local=" + filepath.Join(s.Cache, "maven", "repository"), "-Dmaven.repo.local.tail=" + s.home(".m2/repository")}
}

// cachedTools gives the tools the repository's own caches, and lets them read
// what the user has downloaded where they can do so without writing there.
func (s Site) cachedTools(policy *Policy, commit *git.Commit) error {
	set := policy.Set
	s.redirect(set, s.Cache, s.mavenOptions()...)
	for name, sub := range downloads {
		set[name] = filepath.Join(s.Cache, sub)
	}
	set["GOBIN"] = filepath.Join(s.Cache, "go", "bin")
	s.addInstalledPrograms(set)
	if proxy := s.goProxy(policy.Path()); proxy != "" {
		set["GOPROXY"] = proxy
	}
	if caches := filepath.Join(s.placeOf("GRADLE_USER_HOME", ".gradle"), "caches"); disk.Exists(caches) {
		set["GRADLE_RO_DEP_CACHE"] = caches
	}

	if err := os.MkdirAll(s.Cache, 0o700); err != nil {
		return err
	}
	// Commands write the cache, so a symlink in it must not lead us elsewhere.
	cache, err := os.OpenRoot(s.Cache)
	if err != nil {
		return err
	}
	defer cache.Close()
	has := func(name string) bool {
		return slices.ContainsFunc(commit.Entries, func(entry git.Entry) bool { return strings.HasSuffix(entry.Path, name) })
	}
	if has("Cargo.toml") {
		for _, name := range []string{"config.toml", "config", "registry/index", "registry/cache"} {
			if source := filepath.Join(s.placeOf("CARGO_HOME", ".cargo"), name); !Hides(policy.Hide, disk.Resolve(source)) {
				link(cache, source, path.Join("cargo", name), -1)
			}
		}
	}
	if has("pubspec.yaml") {
		for _, name := range []string{"hosted", "hosted-hashes"} {
			link(cache, filepath.Join(s.placeOf("PUB_CACHE", ".pub-cache"), name), path.Join("pub", name), 2)
		}
		return s.allowDart(policy)
	}
	return nil
}

// ImportFromWorkspace puts a Python project's packages before any installed copy
// of them. Checks would otherwise pass on that copy, whatever the patch does.
func (s Site) ImportFromWorkspace(policy Policy, commit *git.Commit) {
	if !slices.ContainsFunc([]string{"pyproject.toml", "setup.py", "setup.cfg"}, commit.Has) {
		return
	}
	packages := s.Tree
	// A src that is a package itself is imported from the root.
	if !commit.Has("src/__init__.py") && slices.ContainsFunc(commit.Under("src/"), func(entry git.Entry) bool { return path.Ext(entry.Path) == ".py" }) {
		packages = filepath.Join(s.Tree, "src")
	}
	policy.Set["PYTHONPATH"] = strings.TrimSuffix(packages+":"+s.getenv("PYTHONPATH"), ":")
}

// goProxy puts the user's module cache, which has a proxy's layout, before their proxies.
// It reads Go's settings in Go's own order, since "go env" writes in the user's home.
func (s Site) goProxy(path []string) string {
	program, ok := proc.Find("go", path, s.Tree)
	if !ok {
		return ""
	}
	config := s.placeOf("XDG_CONFIG_HOME", ".config")
	if runtime.GOOS == "darwin" {
		config = s.home("Library/Application Support")
	}
	root := cmp.Or(s.getenv("GOROOT"), filepath.Dir(filepath.Dir(disk.Resolve(program))))
	saved, _ := os.ReadFile(filepath.Join(config, "go", "env"))
	defaults, _ := os.ReadFile(filepath.Join(root, "go.env"))
	setting := func(name string) string {
		return cmp.Or(os.Getenv(name), proc.Getenv(strings.Split(string(saved), "\n"), name), proc.Getenv(strings.Split(string(defaults), "\n"), name))
	}
	gopath, _, _ := strings.Cut(cmp.Or(setting("GOPATH"), s.home("go")), ":")
	downloaded := filepath.Join(cmp.Or(setting("GOMODCACHE"), filepath.Join(gopath, "pkg", "mod")), "cache", "download")
	proxies := setting("GOPROXY")
	if proxies == "" || !disk.Exists(downloaded) || secret.InText(proxies) {
		return ""
	}
	return (&url.URL{Scheme: "file", Path: downloaded}).String() + "," + proxies
}

// link mirrors source at name in the cache with symlinks: to files, and to the
// directories at the given depth. Reuse is an offer, so errors are passed over.
func link(cache *os.Root, source, name string, depth int) {
	info, err := os.Stat(source)
	if err != nil || path.Base(name) == ".cache" && depth == 0 || path.Base(name) == ".git" {
		return
	}
	if !info.IsDir() || depth == 0 {
		if errors.Is(cache.Symlink(source, name), fs.ErrNotExist) && cache.MkdirAll(path.Dir(name), 0o700) == nil {
			_ = cache.Symlink(source, name)
		}
		return
	}
	entries, _ := os.ReadDir(source)
	for _, entry := range entries {
		link(cache, filepath.Join(source, entry.Name()), path.Join(name, entry.Name()), depth-1)
	}
}

// allowDart opens what Flutter cannot run without: its SDK's cache and its settings.
func (s Site) allowDart(policy *Policy) error {
	flutter, ok := proc.Find("flutter", policy.Path(), s.Tree)
	if !ok {
		return nil
	}
	sdkCache := filepath.Join(filepath.Dir(disk.Resolve(flutter)), "cache")
	if disk.Exists(sdkCache) && !disk.Within(sdkCache, s.Cache) && !disk.Within(sdkCache, s.Tree) {
		policy.Write = append(policy.Write, sdkCache)
	}
	for _, dir := range []string{filepath.Join(s.placeOf("XDG_CONFIG_HOME", ".config"), "flutter"), s.home(".dart-tool")} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
		policy.Write = append(policy.Write, disk.Resolve(dir))
	}
	return nil
}
