package sandbox

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"litectrl/appserver"
	"litectrl/internal/disk"
	"litectrl/internal/fault"
)

// access is what commands get at a path. Of two rules for one path, the one whose access is listed later wins.
type access int

const (
	systemFiles access = iota
	toolchain
	sharedCache
	hidden
	borrowed
	allowedRead
	allowedWrite
	workspace
)

// rule gives access to a path and all below it, except where a deeper rule says otherwise.
type rule struct {
	path   string
	access access
	// source is the place on the host that is shown there.
	source string
}

// policy returns the rules of the task's commands or of the model's, each after
// those that hold it. All that no rule covers is private and starts empty. It writes nothing.
func (s *Sandbox) policy(forTask bool) ([]rule, error) {
	var rules []rule
	add := func(access access, paths ...string) {
		for _, path := range paths {
			rules = append(rules, rule{path, access, path})
		}
	}
	add(systemFiles, s.places.system...)
	add(toolchain, s.places.tools...)
	for _, cache := range s.caches {
		add(sharedCache, cache.path)
	}
	add(hidden, s.hidden()...)
	add(borrowed, s.Codex.Root)
	for _, store := range s.Stores {
		rules = append(rules, rule{s.Visible(store), borrowed, store})
	}
	add(allowedRead, s.allowed(s.AllowRead)...)
	if forTask {
		for _, path := range s.Task.AllowPaths.Write {
			if info, err := os.Stat(s.expand(path)); err != nil || !info.IsDir() {
				return nil, fault.New(fault.SandboxUnavailable, "allow_paths.write names %s, which is not a directory", s.expand(path)).
					WithHint("create it; the sandbox can open only whole directories for writing")
			}
		}
		add(allowedRead, s.allowed(s.Task.AllowPaths.Read)...)
		add(allowedWrite, s.allowed(s.Task.AllowPaths.Write)...)
	}
	rules = append(rules, rule{s.Dir, workspace, s.Tree})

	slices.SortStableFunc(rules, func(a, b rule) int {
		return cmp.Or(strings.Compare(a.path+"/", b.path+"/"), cmp.Compare(b.access, a.access))
	})
	var kept []rule
	for _, r := range slices.CompactFunc(rules, func(a, b rule) bool { return a.path == b.path }) {
		above, covered := ruleAt(kept, r.path)
		switch {
		case r.access == hidden && (!covered || above.access == hidden):
		case covered && above.access == systemFiles && r.access == toolchain && !isOwnDir(r.path):
		case covered && above.access == workspace && (r.access < allowedRead || exists(s.inTree(r.path)) || s.inBase(r.path)):
			// Nothing takes the place of the content that is judged, or of what the patch has deleted.
		case covered && above.access == allowedWrite && r.access != hidden && r.access < allowedRead:
		default:
			kept = append(kept, r)
		}
	}
	return kept, nil
}

// ruleAt returns the deepest rule that covers a path.
func ruleAt(rules []rule, path string) (rule, bool) {
	for _, r := range slices.Backward(rules) {
		if disk.Within(path, r.path) {
			return r, true
		}
	}
	return rule{}, false
}

// hidden lists what stays out of reach although it may lie in a place that is shown.
func (s *Sandbox) hidden() []string {
	paths := slices.Concat(s.Private, s.places.secret(), []string{s.userHome, s.Home, appserver.Home(s.Env)})
	for _, name := range []string{"CARGO_HOME", "GRADLE_USER_HOME"} {
		if dir := s.settings.get(name); filepath.IsAbs(dir) && !disk.Within(dir, s.userHome) {
			paths = append(paths, disk.Resolve(dir))
		}
	}
	if s.Repo != nil {
		paths = slices.Concat(paths, s.Repo.Checkouts(), []string{s.Repo.Common})
		// One in the home directory is absent, unless the task opens it.
		paths = append(paths, slices.DeleteFunc(slices.Clone(s.Repo.Logins), func(file string) bool { return !within(file, s.places.system) })...)
	}
	return slices.DeleteFunc(paths, func(path string) bool { return !disk.Exists(path) })
}

// allowed returns the real paths of those of the named places that exist.
func (s *Sandbox) allowed(named []string) (paths []string) {
	for _, path := range named {
		if resolved := s.places.follow(s.expand(path)); disk.Exists(resolved) {
			paths = append(paths, resolved)
		}
	}
	return paths
}

func (s *Sandbox) expand(path string) string {
	if rest, ok := strings.CutPrefix(path, "~"); ok {
		return filepath.Join(s.userHome, rest)
	}
	return path
}

// Visible returns the path at which commands see a store of git objects. One in
// the source checkout moves, since the workspace has taken that path.
func (s *Sandbox) Visible(store string) string {
	if s.Dir != s.Tree && disk.Within(store, s.Dir) {
		return filepath.Join(ownMounts, strings.TrimPrefix(store, s.Dir))
	}
	return store
}

// inTree returns the real path of what commands see below Dir.
func (s *Sandbox) inTree(path string) string { return s.Tree + strings.TrimPrefix(path, s.Dir) }

// inBase reports whether the base commit has a file or directory at a path below Dir.
func (s *Sandbox) inBase(path string) bool {
	name, below := strings.CutPrefix(path, s.Dir+"/")
	return below && (s.Base.Has(name) || len(s.Base.Under(name+"/")) > 0)
}

// isOwnDir reports whether an overlay can show a path. It cannot copy another user's files.
func isOwnDir(path string) bool {
	var stat unix.Stat_t
	return unix.Stat(path, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFDIR && int(stat.Uid) == os.Getuid()
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// sees reports whether commands find something at a path, under the rules.
func (s *Sandbox) sees(rules []rule, path string) bool {
	if !s.ConfinesTask() {
		return disk.Exists(path)
	}
	if disk.Within(path, s.Dir) && exists(s.inTree(path)) {
		return true
	}
	path = disk.Resolve(path)
	r, covered := ruleAt(rules, path)
	return covered && r.access != hidden && r.access != workspace && disk.Exists(path) || exists(filepath.Join(s.root, strings.TrimPrefix(path, s.root)))
}

// View says what commands can reach, for a person.
type View struct {
	Backend Backend `json:"backend"`
	// Dir is where they see the workspace.
	Dir        string   `json:"directory"`
	System     []string `json:"system"`
	Toolchains []string `json:"toolchains"`
	Caches     []string `json:"caches"`
	Settings   []string `json:"settings"`
	Allowed    []string `json:"allowed"`
}

// View lists what the task's commands can reach of the host.
func (s *Sandbox) View() (View, error) {
	none := []string{}
	view := View{s.Backend, s.Dir, none, none, none, none, none}
	if s.Backend == External {
		return view, nil
	}
	rules, err := s.policy(true)
	lists := map[access]*[]string{systemFiles: &view.System, toolchain: &view.Toolchains, sharedCache: &view.Caches, allowedRead: &view.Allowed, allowedWrite: &view.Allowed}
	for _, r := range rules {
		if list := lists[r.access]; list != nil && disk.Exists(r.path) {
			*list = append(*list, r.path)
		}
	}
	view.Settings = append(view.Settings, s.settingsFiles()...)
	return view, err
}
