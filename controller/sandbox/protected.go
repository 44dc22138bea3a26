package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"litectrl/internal/fault"
	"litectrl/internal/git"
	"litectrl/taskspec"
)

// protected are the names in the workspace that Codex makes read-only unless its
// profile names them. If one is a symlink, Codex runs no command at all.
//
// Codex resolves the profile's paths anew for each command. A name that the model
// could replace with a symlink would therefore open the link's target. So the
// model's profile names only directories, which are mount points during the turn,
// and symlinks are kept from Codex's sight.
var protected = []string{".git", ".agents", ".codex", ".aws"}

// unprotectedForModel returns .git, and the other protected directories that the scope reaches into.
func (s *Sandbox) unprotectedForModel() (paths []string) {
	for _, name := range protected {
		named := slices.ContainsFunc(s.Task.WritePaths, func(pattern taskspec.Pattern) bool { return strings.HasPrefix(string(pattern), name+"/") })
		covered := slices.ContainsFunc(s.Base.Under(name+"/"), func(entry git.Entry) bool { return s.Task.Forbids(entry.Path) == "" })
		if name == ".git" || (named || covered) && !s.Base.Has(name) {
			paths = append(paths, filepath.Join(s.Dir, name))
		}
	}
	return paths
}

// makeUnprotected makes sure that each of those is a directory. An empty one is no change.
func (s *Sandbox) makeUnprotected() error {
	for _, path := range s.unprotectedForModel() {
		_ = os.Mkdir(s.inTree(path), 0o777)
		if info, err := os.Lstat(s.inTree(path)); err != nil || !info.IsDir() {
			return fault.New(fault.SandboxUnavailable, "%s is not a directory, so the model cannot be given access to it", filepath.Base(path)).
				WithHint("take it out of write_paths")
		}
	}
	return nil
}

// ProtectedLinks returns the target of each protected name that is a symlink.
func (s *Sandbox) ProtectedLinks() map[string]string {
	links := map[string]string{}
	for _, name := range protected {
		if target, err := os.Readlink(filepath.Join(s.Tree, name)); err == nil {
			links[name] = target
		}
	}
	return links
}
