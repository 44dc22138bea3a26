package git

import (
	"context"
	"path/filepath"
	"slices"
)

// user is git in the user's checkout, under their settings for line ends and
// filters, but with the merge's objects and an index that holds just the entries.
func (m *Merge) user(ctx context.Context, entries []Entry) (caller, error) {
	git := m.private.repo.git().with(
		"GIT_OBJECT_DIRECTORY="+filepath.Join(m.private.Dir, "objects"),
		"GIT_CONFIG_PARAMETERS='core.splitIndex=false' 'core.sparseCheckout=false' 'core.ignoreStat=false' 'core.safecrlf=false'")
	return m.private.scratchIndex(ctx, git, entries)
}

// Pending returns the changes that the user's working tree lacks, and those of
// their paths at which it differs from the commit. Present are the changed paths
// that have a file there. They are read, whatever the index believes of them.
func (m *Merge) Pending(ctx context.Context, present []string) (pending []Change, edited []string, err error) {
	committed, _ := sides(m.Changes)
	git, err := m.user(ctx, committed)
	if err != nil {
		return nil, nil, err
	}
	if _, err := git.run(ctx, present, "update-index", "--add", "--replace", "-z", "--stdin"); err != nil {
		return nil, nil, err
	}
	files, err := git.entries(ctx, "ls-files", "-z", "--stage")
	if err != nil {
		return nil, nil, err
	}
	for _, change := range m.Changes {
		var file Entry
		if _, found := slices.BinarySearch(present, change.Path); found {
			file = files[change.Path]
		}
		// The change is there already if merging it into the file gives the file.
		merged, clean, err := m.mergeEntry(ctx, change.Old, file, change.New)
		if err != nil {
			return nil, nil, err
		}
		if clean && merged == file {
			continue
		}
		pending = append(pending, change)
		if file != change.Old {
			edited = append(edited, change.Path)
		}
	}
	return pending, edited, nil
}

// Export writes the files that the changes bring below dir, as a checkout in
// the user's working tree would write them.
func (m *Merge) Export(ctx context.Context, changes []Change, dir string) error {
	_, files := sides(changes)
	git, err := m.user(ctx, files)
	if err == nil {
		_, err = git.run(ctx, paths(files), "checkout-index", "--prefix="+dir+"/", "-z", "--stdin")
	}
	return err
}
