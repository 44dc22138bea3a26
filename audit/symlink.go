package audit

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// checkSymlinks marks the symlinks that the changes make leave the workspace:
// changed ones, and ones of the base that lead through a changed path.
func (w *Workspace) checkSymlinks(changes []Change) []Change {
	const defect = "a symlink that leaves the workspace"
	changed := map[string]bool{}
	for i, change := range changes {
		changed[change.Path] = true
		if change.Defect == "" && change.at.isSymlink() {
			if leaves, _ := w.follow(change.Path); leaves {
				changes[i].Defect = defect
			}
		}
	}
	for i := range w.base.Files {
		old := &w.base.Files[i]
		if len(changed) == 0 || !old.Stamp.isSymlink() || changed[old.Path] {
			continue
		}
		if leaves, passed := w.follow(old.Path); leaves && slices.ContainsFunc(passed, func(name string) bool { return changed[name] }) {
			changes = append(changes, Change{Path: old.Path, Defect: defect, unpatchable: true})
		}
	}
	slices.SortFunc(changes, func(a, b Change) int { return strings.Compare(a.Path, b.Path) })
	return changes
}

// follow resolves a symlink as the kernel would, and lists the symlinks passed.
// An absolute target always leaves, as it does in the user's checkout, and so
// does one in .git, which there is the repository.
func (w *Workspace) follow(link string) (leaves bool, passed []string) {
	const maxHops = 64
	at, rest := parent(link), []string{path.Base(link)}
	for len(rest) > 0 && len(passed) < maxHops {
		step := rest[0]
		rest = rest[1:]
		switch {
		case step == "" || step == ".":
			continue
		case step == ".." && at == "", strings.EqualFold(step, ".git"):
			return true, passed
		case step == "..":
			at = parent(at)
			continue
		}
		next := path.Join(at, step)
		target, err := os.Readlink(filepath.Join(w.Tree, next))
		if err != nil {
			at = next
			continue
		}
		passed = append(passed, next)
		if path.IsAbs(target) {
			return true, passed
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return false, passed // what is left is a loop, which leads nowhere
}
