// Package apply owns the one write to a user's working tree: putting a patch
// into it, all or nothing.
package apply

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"litectrl/internal/disk"
	"litectrl/internal/git"
)

// Request is a patch file that was made against the commit Base, for a checkout
// that is at the commit Head.
type Request struct {
	Patch, Base, Head string
	// KeepConflicts applies a patch in spite of conflicts.
	KeepConflicts bool
}

// Outcome is what became of a request. With all of it empty, the working tree
// had the patch already.
type Outcome struct {
	// Changed lists the paths that were written or deleted.
	Changed []string
	// Uncommitted lists the user's changes that kept the patch from being applied.
	Uncommitted []string
	// Marked and Unmarked list the conflicts: those that get conflict markers,
	// and those that have no lines to mark and stay as Head has them.
	Marked, Unmarked []string
}

// Patch merges a patch three-way into the working tree, and stages nothing. An
// error, cancellation included, leaves the tree as it was, unless it is an *UndoError.
func Patch(ctx context.Context, repo *git.Repo, request Request) (outcome Outcome, err error) {
	// Only inside the working tree is a file sure to be one rename from its place.
	scratch, err := os.MkdirTemp(repo.Top, ".litectrl-apply-")
	if err != nil {
		return outcome, err
	}
	defer func() {
		if _, holdsOriginals := errors.AsType[*UndoError](err); !holdsOriginals {
			_ = disk.RemoveAll(scratch)
		}
	}()
	if err := os.WriteFile(filepath.Join(scratch, ".gitignore"), []byte("*\n"), 0o600); err != nil {
		return outcome, err
	}
	merge, err := repo.Merge(ctx, filepath.Join(scratch, "merge"), request.Patch, request.Base, request.Head)
	if err != nil {
		return outcome, err
	}
	merged := git.ChangedPaths(merge.Changes)
	for _, name := range merge.Conflicts {
		if contains(merged, name) {
			outcome.Marked = append(outcome.Marked, name)
		} else {
			outcome.Unmarked = append(outcome.Unmarked, name)
		}
	}
	if len(merge.Conflicts) > 0 && !request.KeepConflicts {
		return outcome, nil
	}

	present, obstacles := survey(repo.Top, merged)
	pending, edited, err := merge.Pending(ctx, present)
	if err != nil || len(pending) == 0 {
		return outcome, err
	}
	dirty, err := repo.Dirty(ctx)
	if err != nil {
		return outcome, err
	}
	changed := git.ChangedPaths(pending)
	dirty = slices.DeleteFunc(dirty, func(name string) bool { return !contains(changed, name) })
	outcome.Uncommitted = slices.Compact(slices.Sorted(slices.Values(slices.Concat(dirty, edited, obstacles))))
	if len(outcome.Uncommitted) > 0 {
		return outcome, nil
	}

	s := swap{top: repo.Top, newDir: filepath.Join(scratch, "new"), oldDir: filepath.Join(scratch, "old")}
	if err := merge.Export(ctx, pending, s.newDir); err != nil {
		return outcome, err
	}
	if err := s.run(ctx, pending); err != nil {
		return outcome, err
	}
	outcome.Changed = changed
	return outcome, nil
}

func contains(sorted []string, name string) bool {
	_, found := slices.BinarySearch(sorted, name)
	return found
}
