package audit

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"litectrl/internal/disk"
	"litectrl/internal/git"
)

// Checkout makes the tree exactly the base commit. Of an earlier checkout, at
// any commit, it keeps each file that is provably untouched and the same in both.
func (w *Workspace) Checkout(ctx context.Context) error {
	if err := errors.Join(w.Unseal(), w.forgetOutput(), os.RemoveAll(w.path(manifestFile))); err != nil {
		return err
	}
	if kept, err := w.keepUntouched(ctx); err == nil && w.fill(ctx, kept) == nil {
		return nil
	}
	// The tree itself stays, since Codex may be running in it.
	entries, err := os.ReadDir(w.Tree)
	errs := []error{err, os.RemoveAll(filepath.Join(w.git.Dir, "index")), os.RemoveAll(filepath.Join(w.git.Dir, "index.lock"))}
	for _, entry := range entries {
		errs = append(errs, disk.RemoveAll(filepath.Join(w.Tree, entry.Name())))
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return w.fill(ctx, nil)
}

var errNothingToKeep = errors.New("the earlier checkout cannot be reused")

// keepUntouched removes all from the tree but the files that it returns.
func (w *Workspace) keepUntouched(ctx context.Context) (map[string]*file, error) {
	if w.base == nil {
		return nil, errNothingToKeep
	}
	if now, err := w.probe(); err != nil || now.Mode != w.base.Modes {
		return nil, errNothingToKeep
	}
	// Other attributes would give the same blobs other bytes.
	var attributes []git.Entry
	for _, old := range w.base.Files {
		if git.IsAttributes(old.Path) && old.ID != "" && old.Regular() {
			attributes = append(attributes, old.Entry)
		}
	}
	if wanted := w.Base.Attributes; len(wanted) != len(attributes) ||
		slices.ContainsFunc(wanted, func(entry git.Entry) bool { return !slices.Contains(attributes, entry) }) {
		return nil, errNothingToKeep
	}

	found, err := w.compare(ctx)
	if err != nil {
		return nil, err
	}
	if err := w.removeChanged(found); err != nil {
		return nil, err
	}
	wanted := make([]git.Entry, len(w.base.Files))
	for _, entry := range w.Base.Entries {
		if i, known := w.base.index[entry.Path]; known {
			wanted[i] = entry
		}
	}
	kept := make(map[string]*file, len(w.base.Files))
	for i := range w.base.Files {
		switch old := &w.base.Files[i]; {
		case !found.intact[i]:
		case old.Stamp.isDir() && (wanted[i].Mode == git.ModeSubmodule || len(w.Base.Under(old.Path+"/")) > 0):
		case wanted[i] == old.Entry:
			kept[old.Path] = old
		default:
			if err := disk.RemoveAll(filepath.Join(w.Tree, old.Path)); err != nil {
				return nil, err
			}
		}
	}
	return kept, nil
}

// fill writes what is missing, and records the result.
func (w *Workspace) fill(ctx context.Context, kept map[string]*file) error {
	w.base, w.last, w.rewritten = nil, nil, map[string]bool{}
	var missing []git.Entry
	for _, entry := range w.Base.Entries {
		if entry.Mode == git.ModeSubmodule {
			if err := os.MkdirAll(filepath.Join(w.Tree, entry.Path), 0o777); err != nil {
				return err
			}
		} else if kept[entry.Path] == nil {
			missing = append(missing, entry)
		}
	}
	if err := w.git.Checkout(ctx, w.Base, missing, kept == nil); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(w.Tree, ".git"), []byte(w.repo.Link(w.Tree)), 0o666); err != nil {
		return err
	}
	base, err := w.record(ctx, kept)
	if err != nil {
		return err
	}
	w.base, w.last = base, &Diff{}
	return w.saveManifest()
}

// Reset puts the tree back to the base commit, with nothing ignored in it.
func (w *Workspace) Reset(ctx context.Context) (err error) {
	if err := errors.Join(w.Unseal(), w.forgetOutput()); err != nil {
		return err
	}
	var found *comparison
	if w.last != nil {
		found = w.last.found
	} else {
		found, err = w.compare(ctx)
	}
	if err == nil && found != nil {
		err = w.restore(ctx, found)
	}
	if err == nil {
		w.last = &Diff{}
	}
	return err
}

// Revert undoes the changes to repository content, and keeps what is ignored.
func (w *Workspace) Revert(ctx context.Context) error {
	diff, err := w.Current(ctx)
	if err != nil || len(diff.Changes) == 0 {
		return err
	}
	errs := []error{w.Unseal()}
	for _, change := range diff.Changes {
		if !change.deleted && change.Path != "." {
			errs = append(errs, disk.RemoveAll(filepath.Join(w.Tree, change.Path)))
		}
	}
	found, err := w.compare(ctx)
	if err := errors.Join(append(errs, err)...); err != nil {
		return err
	}
	found.added = slices.DeleteFunc(found.added, func(seen sighting) bool { return w.base.lookup(seen.name) == nil })
	return w.restore(ctx, found)
}

// restore removes what a comparison found changed, and writes the base's files again.
func (w *Workspace) restore(ctx context.Context, found *comparison) error {
	w.last = nil
	errs := []error{w.removeChanged(found)}
	var missing []git.Entry
	for i := range w.base.Files {
		switch old := &w.base.Files[i]; {
		case found.intact[i]:
		case old.Stamp.isDir():
			errs = append(errs, os.MkdirAll(filepath.Join(w.Tree, old.Path), 0o777))
		case old.Path == ".git":
			errs = append(errs, os.WriteFile(filepath.Join(w.Tree, old.Path), []byte(w.base.Link), 0o666))
		default:
			missing = append(missing, old.Entry)
			w.rewritten[old.Path] = !old.Nested
		}
	}
	return errors.Join(append(errs, w.git.Write(ctx, w.Base, missing))...)
}

// removeChanged removes what is not exactly as it was checked out.
func (w *Workspace) removeChanged(found *comparison) error {
	var errs []error
	for dir, mode := range found.dirModes {
		errs = append(errs, chmod(filepath.Join(w.Tree, dir), mode))
	}
	for _, seen := range slices.Concat(found.added, found.altered, found.touched) {
		errs = append(errs, disk.RemoveAll(filepath.Join(w.Tree, seen.name)))
	}
	return errors.Join(errs...)
}

// FollowAttributes gives the files the bytes that a clean checkout of the changes would, if those change
// attributes. The tree then differs from the base by more than the changes. It reports whether it wrote files.
func (w *Workspace) FollowAttributes(ctx context.Context, changed []string) (bool, error) {
	if !slices.ContainsFunc(changed, git.IsAttributes) {
		return false, nil
	}
	w.Invalidate()
	for _, entry := range w.Base.Entries {
		w.rewritten[entry.Path] = !entry.Nested
	}
	if err := w.Unseal(); err != nil {
		return false, err
	}
	return true, w.git.Rewrite(ctx, w.Base, changed)
}
