package sandbox

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"litectrl/appserver"
	"litectrl/internal/disk"
)

// requireKnownCodex refuses a Codex that is too old to obey a profile.
func (s *Sandbox) requireKnownCodex(ctx context.Context) error {
	codex := *s.Codex
	codex.Env = appserver.WithHome(codex.Env, s.own("codex"))
	_, err := codex.Version(ctx)
	return err
}

// profile turns the policy into a permission profile of Codex's. It has no
// copy-on-write, so toolchains are read-only and the root holds copies of the caches.
func (s *Sandbox) profile(forTask bool) (appserver.Sandbox, error) {
	profile := appserver.Sandbox{Write: []string{s.root}}
	rules, err := s.policy(forTask)
	for _, r := range rules {
		switch r.access {
		case hidden:
			// Codex cannot open a place below a hidden one for reading, so that one is hidden piece by piece.
			profile.Hide = append(profile.Hide, hideAround(r.path, rules)...)
		case allowedWrite, workspace:
			profile.Write = append(profile.Write, r.path)
		case sharedCache:
			if s.linksCache(r.path) {
				profile.Read = append(profile.Read, r.path)
			}
		default:
			profile.Read = append(profile.Read, r.path)
		}
	}
	// A program can be reached through a link such as "current".
	for link := range s.places.links {
		if _, covered := ruleAt(rules, link); !covered && within(disk.Resolve(link), s.places.tools) {
			profile.Read = append(profile.Read, link)
		}
	}
	if !within(s.own("codex"), profile.Hide) {
		profile.Hide = append(profile.Hide, s.own("codex"))
	}
	if !forTask {
		profile.Write = append(profile.Write, s.unprotectedForModel()...)
		return profile, err
	}
	// This profile serves one command, so a symlink cannot change between the look and its use.
	for _, name := range protected {
		path := filepath.Join(s.Tree, name)
		if info, err := os.Stat(path); name == ".git" || err == nil && info.IsDir() && disk.Within(disk.Resolve(path), s.Tree) {
			profile.Write = append(profile.Write, path)
		}
	}
	return profile, err
}

// hideAround returns the paths that hide dir except for the places in it that rules open.
func hideAround(dir string, rules []rule) (hide []string) {
	holdsOpened := false
	for _, r := range rules {
		if r.access != hidden && r.access != sharedCache && disk.Within(r.path, dir) {
			if r.path == dir {
				return nil
			}
			holdsOpened = true
		}
	}
	if !holdsOpened {
		return []string{dir}
	}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Type()&fs.ModeSymlink == 0 {
			hide = append(hide, hideAround(filepath.Join(dir, entry.Name()), rules)...)
		}
	}
	return hide
}

// linkIntoHome puts symlinks in the private home to what commands can read in the user's.
func (s *Sandbox) linkIntoHome(rules []rule) {
	for _, r := range rules {
		// A directory of programs stays empty, for what commands install.
		isTool := r.access == toolchain && !s.places.scanned[r.path]
		if disk.Within(r.path, s.userHome) && (isTool || r.access == allowedRead || r.access == allowedWrite) || r.access == sharedCache && s.linksCache(r.path) {
			s.linkOrFill(r.path)
		}
	}
}

// linkOrFill links a path of the host into the root. Where the root has a directory already, it links what that lacks.
func (s *Sandbox) linkOrFill(path string) {
	info, err := os.Lstat(s.root + path)
	switch {
	case err != nil:
		s.symlink(path, path)
	case info.IsDir() && !slices.ContainsFunc(s.caches, func(c cache) bool { return c.path == path }):
		entries, _ := os.ReadDir(path)
		for _, entry := range entries {
			s.linkOrFill(filepath.Join(path, entry.Name()))
		}
	}
}
