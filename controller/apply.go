package controller

import (
	"context"
	"io/fs"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"litectrl/internal/fault"
	"litectrl/internal/git"
	"litectrl/state"
)

// Applied is a patch that is now in the user's working tree.
type Applied struct {
	RunID, Dir string
	Paths      []string
	// OtherBase is the commit that the patch was verified on, if HEAD is another.
	OtherBase string
}

// Apply puts a READY run's patch into the working tree at dir, all or nothing.
// It refuses if a path of the patch has uncommitted work, and never commits.
func (h *History) Apply(ctx context.Context, name, dir string) (*Applied, error) {
	record, status, err := h.find(name)
	if err != nil {
		return nil, err
	}
	if record.State != state.Ready {
		return nil, h.notReady(record, status)
	}
	patch, err := intactPatch(h.store, record)
	if err != nil {
		return nil, err
	}
	repo, err := git.Open(ctx, dir)
	if err != nil {
		return nil, err
	}
	if repo.Top == "" {
		return nil, fault.New(fault.RepoUnusable, "%s has no working tree", repo.Dir()).WithHint("give --repo a checkout")
	}
	applied := &Applied{RunID: record.ID, Dir: repo.Top, Paths: record.Attempt.ChangedPaths}
	if _, err := repo.Resolve(ctx, record.BaseSHA); err != nil {
		return nil, fault.New(fault.BaseNotFound, "%s lacks the run's base commit %s, so it may be another project", repo.Top, record.BaseSHA).
			WithHint("the run was made in %s; name a clone of that with --repo", record.Repo)
	}
	if head, _ := repo.Resolve(ctx, "HEAD"); head != record.BaseSHA {
		applied.OtherBase = record.BaseSHA
	}

	dirty, err := repo.Dirty(ctx, true)
	if err != nil {
		return nil, fault.Or(err, fault.New(fault.RepoUnusable, "%v", err).WithHint("see whether `git status` works there"))
	}
	clashes := overlap(dirty, applied.Paths)
	if len(clashes) == 0 {
		clashes = obstacles(repo.Top, applied.Paths)
	}
	if len(clashes) > 0 {
		err = fault.New(fault.WorkspaceChanged, "work of yours is in the way, so nothing was applied: %s", some(clashes)).WithHint("commit, stash or move it first")
	} else if dir := readOnlyDir(repo.Top, applied.Paths); dir != "" {
		err = fault.New(fault.RepoUnusable, "%s is not writable, so nothing was applied", dir).WithHint("mend its permissions")
	} else if err = repo.Apply(ctx, patch); err == nil {
		return applied, nil
	}
	if repo.Apply(ctx, patch, "--reverse", "--check") == nil {
		return nil, fault.New(fault.WorkspaceChanged, "the patch is already applied in %s", repo.Top).WithHint("`git status` shows whether it is committed")
	}
	return nil, fault.Or(err, fault.New(fault.WorkspaceChanged, "the patch does not apply, so nothing was changed: %v", err).
		WithHint("apply it on its base, %s, or run the task again with --base HEAD", record.BaseSHA))
}

func (h *History) notReady(record *state.Run, status string) error {
	hint := "`litectrl show " + record.ID + "` says what to do"
	runs, _ := h.store.List()
	if i := slices.IndexFunc(runs, func(run state.Summary) bool { return run.TaskID == record.TaskID && run.State == state.Ready }); i >= 0 {
		hint += "; the task's newest READY run is " + runs[i].ID
	}
	return fault.New(fault.InvalidUsage, "run %s is %s, and only a READY patch is applied", record.ID, status).WithHint("%s", hint)
}

// obstacles returns the files, ignored ones too, that lie where the patch needs a
// directory, or inside a directory where it needs a file. git apply meets those
// only when it has written part of the patch. Changed is sorted.
func obstacles(top string, changed []string) (found []string) {
	note := func(name string) {
		if _, patched := slices.BinarySearch(changed, name); !patched {
			found = append(found, name)
		}
	}
	for _, name := range changed {
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			if info, err := os.Lstat(path.Join(top, dir)); err == nil && !info.IsDir() {
				note(dir)
			}
		}
		if info, err := os.Lstat(path.Join(top, name)); err == nil && info.IsDir() {
			_ = fs.WalkDir(os.DirFS(top), name, func(below string, entry fs.DirEntry, err error) error {
				if err == nil && !entry.IsDir() {
					note(below)
				}
				return nil
			})
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

// readOnlyDir returns a directory in which git apply would fail halfway, or "".
func readOnlyDir(top string, changed []string) string {
	for _, name := range changed {
		dir := nearestExisting(path.Dir(path.Join(top, name)))
		if info, err := os.Lstat(dir); err == nil && info.IsDir() && unix.Access(dir, unix.W_OK) != nil {
			return dir
		}
	}
	return ""
}

// overlap returns the dirty paths that are, hold or lie below a changed one.
func overlap(dirty, changed []string) []string {
	const itself, above = 1, 2
	role := map[string]int{}
	for _, name := range changed {
		role[name] = itself
		for dir := path.Dir(name); dir != "." && role[dir] == 0; dir = path.Dir(dir) {
			role[dir] = above
		}
	}
	return slices.DeleteFunc(dirty, func(name string) bool {
		if role[name] != 0 {
			return false
		}
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			if role[dir] == itself {
				return false
			}
		}
		return true
	})
}
