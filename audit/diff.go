package audit

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"litectrl/internal/fault"
	"litectrl/internal/git"
)

// The stated limits. Past them a run stops with LIMIT_EXCEEDED.
const (
	MaxChangedPaths = 100_000
	// MaxPatchSize bounds a patch, and the changed files together, in bytes.
	MaxPatchSize = 256 << 20
	// maxNewPaths bounds what is listed before ignore rules thin it out.
	maxNewPaths = 10 * MaxChangedPaths
)

// Diff is how the workspace differs from the base commit.
type Diff struct {
	// Changes are sorted by path.
	Changes []Change
	// Discarded lists, sorted, the ignored paths and empty directories. They
	// are no part of the patch. A directory is one entry.
	Discarded []string

	// found is nil for a tree that holds nothing but the base.
	found *comparison
}

// Change is one path that was added, modified or deleted.
type Change struct {
	Path string
	// Defect says why no task may make this change, or is "".
	Defect string

	deleted bool
	// unpatchable changes cannot be written as a patch.
	unpatchable bool
	at          stamp
	sum         string
}

func (c Change) content() string {
	return fmt.Sprintf("%q %t %o %t %x", c.Path, c.deleted, c.at.kind(), c.at.executable(), c.sum)
}

// Paths lists the changed paths.
func (d *Diff) Paths() []string {
	names := make([]string, len(d.Changes))
	for i, change := range d.Changes {
		names[i] = change.Path
	}
	return names
}

// Only returns the diff with just the changes to the paths that keep accepts.
func (d *Diff) Only(keep func(path string) bool) *Diff {
	return &Diff{Changes: slices.DeleteFunc(slices.Clone(d.Changes), func(change Change) bool { return !keep(change.Path) })}
}

// Since lists the paths whose content is not what it was in an earlier diff.
func (d *Diff) Since(earlier *Diff) []string {
	seen := map[string]string{}
	for _, change := range earlier.Changes {
		seen[change.Path] = change.content()
	}
	for _, change := range d.Changes {
		if seen[change.Path] == change.content() {
			delete(seen, change.Path)
		} else {
			seen[change.Path] = ""
		}
	}
	return slices.Sorted(maps.Keys(seen))
}

// fingerprint digests the changes.
func fingerprint(d *Diff) string {
	sum := sha256.New()
	for _, change := range d.Changes {
		_, _ = fmt.Fprintln(sum, change.content())
	}
	return hex.EncodeToString(sum.Sum(nil))
}

func exceeded(format string, args ...any) error {
	return fault.New(fault.LimitExceeded, format, args...).
		WithHint("ignore generated files in .gitignore, or split the task; the workspace is kept")
}

func (w *Workspace) inspect(ctx context.Context) (*Diff, error) {
	found, err := w.compare(ctx)
	if err != nil {
		return nil, err
	}
	added, err := w.siftAdded(ctx, found)
	if err != nil {
		return nil, err
	}

	changes := map[string]Change{}
	for i, old := range w.base.Files {
		if !found.present[i] && (!old.Stamp.isDir() || old.Mode == git.ModeSubmodule) {
			changes[old.Path] = Change{Path: old.Path, deleted: true}
		}
	}
	var size int64
	for _, seen := range slices.Concat(found.altered, added.files) {
		changes[seen.name] = Change{Path: seen.name, at: seen.at}
		size += seen.at.Size
	}
	for _, dir := range slices.Concat(found.unreadable, added.unreadable) {
		changes[dir] = Change{Path: dir, Defect: "a directory that cannot be read", unpatchable: true}
	}
	if len(changes) > MaxChangedPaths {
		return nil, exceeded("%d paths changed, and the limit is %d", len(changes), MaxChangedPaths)
	}
	if size > MaxPatchSize {
		return nil, exceeded("the changed files hold %d MiB, and the limit is %d MiB", size>>20, MaxPatchSize>>20)
	}

	diff := &Diff{found: found}
	for _, name := range slices.Sorted(maps.Keys(changes)) {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		diff.Changes = append(diff.Changes, w.examine(changes[name]))
	}
	diff.Changes = w.checkSymlinks(diff.Changes)
	diff.Discarded = w.discarded(found, added, diff.Changes)
	return diff, nil
}

// examine hashes a change and finds what rules it out under any scope.
func (w *Workspace) examine(change Change) Change {
	if change.Defect != "" {
		return change
	}
	var unreadable error
	if !change.deleted && (change.at.isRegular() || change.at.isSymlink()) {
		change.sum, unreadable = digest(sha256.New(), w.Tree, change.Path, change.at)
	}
	switch name := path.Base(change.Path); {
	case change.Path == ".git":
		change.Defect = "the worktree's link to the repository was changed"
	case strings.EqualFold(name, ".git"):
		change.Defect = "a nested git repository"
	case w.inSubmodule(change.Path):
		change.Defect = "a change to a submodule"
	case change.deleted:
	case !change.at.isRegular() && !change.at.isSymlink():
		change.Defect = "a FIFO, socket or device, which git cannot hold"
	case unreadable != nil || change.at.Mode&0o400 == 0:
		change.Defect = "a file that cannot be read"
	case change.at.isSymlink() && slices.ContainsFunc(strings.Split(change.Path, "/"), func(part string) bool { return strings.EqualFold(part, ".gitmodules") }):
		change.Defect = "a .gitmodules that is a symlink, which git refuses"
	}
	change.unpatchable = change.Defect != ""
	return change
}

func (w *Workspace) inSubmodule(name string) bool {
	for ; name != ""; name = parent(name) {
		if old := w.base.lookup(name); old != nil && old.Mode == git.ModeSubmodule {
			return true
		}
	}
	return false
}

// discarded lists the ignored paths and the directories with no repository
// content below them, leaving out what lies inside another entry.
func (w *Workspace) discarded(found *comparison, added *additions, changes []Change) []string {
	var content []string
	deletes := false
	for _, change := range changes {
		deletes = deletes || change.deleted
		if !change.deleted {
			content = append(content, change.Path)
		}
	}
	dirs := added.dirs
	// Only a deletion can empty a directory of the base.
	for i := 0; deletes && i < len(w.base.Files); i++ {
		if old := &w.base.Files[i]; found.present[i] && old.ID == "" && old.Stamp.isDir() {
			dirs = append(dirs, old.Path)
		} else if found.present[i] {
			content = append(content, old.Path)
		}
	}
	used := withParents(content...)
	empty := map[string]bool{}
	for _, dir := range dirs {
		empty[dir] = !used[dir]
	}
	var names []string
	for _, name := range slices.Concat(dirs, added.ignored) {
		if !used[name] && !empty[parent(name)] {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
