package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"litectrl/internal/disk"
)

// knownCache is a cache whose entries are named by their content, so that one
// build cannot change another's result. It is sub, in the place that the variable
// names or else in dir. See settings.place.
type knownCache struct {
	name, variable, dir, sub string
	// omit matches what the cache has that is not named by its content.
	omit []string
}

const goBuild, goModules, maven = "go-build", "go-modules", "maven"

var pnpmStore = knownCache{name: "pnpm", variable: "PNPM_HOME", dir: "DATA/pnpm", sub: "store"}

var knownCaches = []knownCache{
	{name: goBuild, variable: "GOCACHE", dir: "CACHE/go-build"},
	{name: goModules, variable: "GOMODCACHE"},
	{name: "npm", variable: "npm_config_cache", dir: ".npm", sub: "_cacache"},
	{name: "node-gyp", dir: "CACHE/node-gyp"},
	{name: "corepack", variable: "COREPACK_HOME", dir: ".cache/node/corepack"},
	pnpmStore,
	{name: "pnpm-metadata", dir: "CACHE/pnpm", omit: []string{"dlx"}},
	{name: "yarn", variable: "YARN_CACHE_FOLDER", dir: "CACHE/yarn"},
	{name: "yarn-berry", variable: "YARN_GLOBAL_FOLDER", dir: ".yarn/berry", sub: "cache"},
	{name: "bun", variable: "BUN_INSTALL_CACHE_DIR", dir: ".bun/install/cache"},
	{name: "deno", variable: "DENO_DIR", dir: "CACHE/deno"},
	{name: "playwright", variable: "PLAYWRIGHT_BROWSERS_PATH", dir: "CACHE/ms-playwright"},
	{name: "cypress", variable: "CYPRESS_CACHE_FOLDER", dir: "CACHE/Cypress"},
	{name: "pip", variable: "PIP_CACHE_DIR", dir: "CACHE/pip", omit: []string{"wheels"}},
	{name: "uv", variable: "UV_CACHE_DIR", dir: ".cache/uv", omit: []string{"sdists-*", "built-wheels-*", "builds-*", "environments-*"}},
	{name: "poetry", variable: "POETRY_CACHE_DIR", dir: "CACHE/pypoetry", omit: []string{"virtualenvs"}},
	{name: "pre-commit", variable: "PRE_COMMIT_HOME", dir: ".cache/pre-commit", omit: []string{"patch*"}},
	{name: "cargo", variable: "CARGO_HOME", dir: ".cargo", sub: "registry"},
	{name: "cargo-git", variable: "CARGO_HOME", dir: ".cargo", sub: "git"},
	{name: "ccache", variable: "CCACHE_DIR", dir: "CACHE/ccache"},
	{name: maven, dir: ".m2/repository"},
	{name: "maven-wrapper", dir: ".m2/wrapper"},
	{name: "gradle", variable: "GRADLE_USER_HOME", dir: ".gradle", sub: "caches/modules-2"},
	{name: "gradle-wrapper", variable: "GRADLE_USER_HOME", dir: ".gradle", sub: "wrapper/dists"},
	{name: "pub", variable: "PUB_CACHE", dir: ".pub-cache", sub: "hosted"},
	{name: "pub-hashes", variable: "PUB_CACHE", dir: ".pub-cache", sub: "hosted-hashes"},
}

func (c knownCache) placeIn(v settings) string {
	if c.name == goModules && v.get(c.variable) == "" {
		return v.place("GOPATH", "go") + "/pkg/mod"
	}
	return filepath.Join(v.place(c.variable, c.dir), c.sub)
}

func cacheVariables() (names []string) {
	for _, known := range knownCaches {
		names = append(names, known.variable)
	}
	return names
}

// cache is a known cache on this machine.
type cache struct {
	knownCache
	// path is where the user's is, or would be. Kept is the one that litectrl keeps for the repository.
	path, kept string
	// changed is when an entry at the top of the user's was last added or removed, as of Reset.
	changed time.Time
}

func (s *Sandbox) findCaches() (caches []cache) {
	for _, known := range knownCaches {
		// One inside a toolchain is copy-on-write already.
		if path := s.places.follow(known.placeIn(s.settings)); !s.places.tooWide(path) && (s.Backend == Profile || !within(path, s.places.tools)) {
			caches = append(caches, cache{knownCache: known, path: path, kept: filepath.Join(s.Caches, known.name)})
		}
	}
	return caches
}

// ownsGoCache reports whether commands find Go's cache as prepareCaches leaves it, and not one that is opened to them.
func (s *Sandbox) ownsGoCache() bool {
	rules, _ := s.policy(true)
	return slices.ContainsFunc(s.caches, func(c cache) bool {
		return c.name == goBuild && slices.Contains(rules, rule{c.path, sharedCache, c.path})
	})
}

// cacheLayers returns the directories that show through at a cache's path.
func (s *Sandbox) cacheLayers(path string) []string {
	i := slices.IndexFunc(s.caches, func(c cache) bool { return c.path == path })
	return slices.DeleteFunc([]string{path, s.caches[i].kept}, func(dir string) bool { return unix.Access(dir, unix.R_OK) != nil })
}

// linksCache reports whether, without mounts, a cache is the user's own, read-only.
// With no set-up to download them, that is where the dependencies are.
func (s *Sandbox) linksCache(path string) bool {
	return len(s.Task.Setup)+len(s.Task.BeforeTurn) == 0 && disk.Exists(path) && slices.ContainsFunc(s.caches, func(c cache) bool {
		return c.path == path && slices.Contains([]string{goModules, "cargo", "cargo-git", "pub", "playwright", "cypress", "corepack"}, c.name)
	})
}

// prepareCaches readies the caches of an empty root.
func (s *Sandbox) prepareCaches(ctx context.Context) error {
	var errs []error
	for i := range s.caches {
		c := &s.caches[i]
		c.changed = modified(c.path)
		if c.name == maven {
			c.omit = s.mavenArtifacts()
		}
		switch {
		case s.Backend == Mounts:
			errs = append(errs, s.hideOmitted(c))
		case !s.linksCache(c.path):
			errs = append(errs, s.copyKept(ctx, c))
		}
		if c.name == goBuild {
			// Go ignores test results from before the first time, and does not trim the cache for a day after the second.
			errs = append(errs, s.writeFile(c.path+"/testexpire.txt", fmt.Appendln(nil, int64(math.MaxInt64))), s.writeFile(c.path+"/trim.txt", fmt.Append(nil, time.Now().Unix())))
		}
	}
	return errors.Join(errs...)
}

// hideOmitted puts an overlay's whiteout over each omitted entry of the user's cache.
func (s *Sandbox) hideOmitted(c *cache) error {
	for _, pattern := range c.omit {
		names, _ := fs.Glob(os.DirFS(c.path), pattern)
		for _, name := range names {
			whiteout := filepath.Join(s.root, c.path, name)
			if err := errors.Join(os.MkdirAll(filepath.Dir(whiteout), 0o755), unix.Mknod(whiteout, unix.S_IFCHR, 0)); err != nil && !exists(whiteout) {
				return err
			}
		}
	}
	return nil
}

// mavenArtifacts returns where Maven installs the project's own modules.
func (s *Sandbox) mavenArtifacts() (dirs []string) {
	for _, entry := range s.Base.Entries {
		if path.Base(entry.Path) != "pom.xml" || !entry.Regular() {
			continue
		}
		var pom struct {
			Group       string `xml:"groupId"`
			ParentGroup string `xml:"parent>groupId"`
			Artifact    string `xml:"artifactId"`
		}
		content, _ := fs.ReadFile(os.DirFS(s.Tree), entry.Path)
		decoder := xml.NewDecoder(bytes.NewReader(content))
		decoder.CharsetReader = func(_ string, ascii io.Reader) (io.Reader, error) { return ascii, nil }
		_ = decoder.Decode(&pom) // the names come first
		if dir := path.Join(strings.ReplaceAll(cmp.Or(pom.Group, pom.ParentGroup), ".", "/"), pom.Artifact); pom.Artifact != "" && fs.ValidPath(dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// CachesCleaned reports whether the user may have emptied a cache since Reset.
// A command that failed meanwhile may have lost a file to that.
func (s *Sandbox) CachesCleaned() bool {
	return slices.ContainsFunc(s.caches, func(c cache) bool { return !c.changed.IsZero() && !modified(c.path).Equal(c.changed) })
}

func modified(path string) time.Time {
	info, err := os.Stat(path)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}
