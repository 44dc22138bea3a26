package history

import (
	"context"
	"errors"
	"slices"
	"strings"

	"litectrl/internal/apply"
	"litectrl/internal/fault"
	"litectrl/internal/git"
	"litectrl/internal/text"
	"litectrl/state"
)

// Applied is a patch that is now in the user's working tree.
type Applied struct {
	RunID, Dir string
	Paths      []string
	// OtherBase is the commit that the patch was verified on, if HEAD is another.
	OtherBase string
}

// Apply puts a READY run's patch into the working tree at hand, all or nothing.
// With keepConflicts it applies one that conflicts, and returns an error all the same.
func (h *History) Apply(ctx context.Context, name string, keepConflicts bool) (*Applied, error) {
	record, status, err := h.find(ctx, name)
	if err != nil {
		return nil, err
	}
	if record.State != state.Ready {
		return nil, h.notReady(record, status)
	}
	patch, err := h.store.PatchFile(record.ID, record.Attempt.Patch, record.Attempt.PatchSHA256)
	if err != nil {
		return nil, err
	}
	repo, err := git.Open(ctx, h.repo)
	if err != nil {
		return nil, err
	}
	if repo.Top == "" {
		return nil, fault.New(fault.RepoUnusable, "%s has no working tree", repo.Dir()).WithHint("give --repo a checkout")
	}
	if _, err := repo.Resolve(ctx, record.BaseSHA); fault.Is(err, fault.BaseNotFound) {
		return nil, fault.New(fault.BaseNotFound, "%s lacks the run's base commit %s, so it may be another project", repo.Top, record.BaseSHA).
			WithHint("the run was made in %s; name a clone of that with --repo", record.Repo)
	}
	head, err := repo.Resolve(ctx, "HEAD")
	if err != nil {
		return nil, err
	}
	outcome, err := apply.Patch(ctx, repo, apply.Request{Patch: patch, Base: record.BaseSHA, Head: head, KeepConflicts: keepConflicts})
	if err != nil {
		return nil, applyFailure(err)
	}
	if err := applyRefusal(outcome, keepConflicts); err != nil {
		return nil, err
	}
	applied := &Applied{RunID: record.ID, Dir: repo.Top, Paths: outcome.Changed}
	if head != record.BaseSHA {
		applied.OtherBase = record.BaseSHA
	}
	return applied, nil
}

func applyFailure(err error) error {
	if undo, ok := errors.AsType[*apply.UndoError](err); ok {
		return fault.New(fault.RepoUnusable, "the patch is partly applied: %v", err).WithHint("the files that it replaced are in %s", undo.Originals)
	}
	return fault.Or(err, fault.New(fault.RepoUnusable, "nothing was applied: %v", err).
		WithHint("check that the working tree is writable and has free space, and that `git status` works there"))
}

// applyRefusal says why an outcome is not a cleanly applied patch, or returns nil.
func applyRefusal(outcome apply.Outcome, keepConflicts bool) error {
	conflicts := slices.Concat(outcome.Marked, outcome.Unmarked)
	switch {
	case len(outcome.Uncommitted) > 0:
		return fault.New(fault.WorkspaceChanged, "uncommitted changes would be overwritten, so nothing was applied: %s", text.Some(outcome.Uncommitted)).
			WithHint("commit, stash or move them first")
	case len(conflicts) > 0 && !keepConflicts:
		return fault.New(fault.WorkspaceChanged, "the patch conflicts with HEAD, so nothing was applied: %s", text.Some(conflicts)).
			WithHint("use apply --3way to get conflict markers, or run the task again with --base HEAD")
	case len(conflicts) > 0:
		message := "the patch is applied with conflicts"
		if len(outcome.Marked) > 0 {
			message += "; conflict markers are in " + strings.Join(outcome.Marked, ", ")
		}
		if len(outcome.Unmarked) > 0 {
			message += "; these cannot be marked and are left as in HEAD: " + strings.Join(outcome.Unmarked, ", ")
		}
		return fault.New(fault.WorkspaceChanged, "%s", message).WithHint("resolve them, then run your checks; `litectrl diff` prints the patch")
	case len(outcome.Changed) == 0:
		return fault.New(fault.WorkspaceChanged, "the patch is already applied").WithHint("`git status` shows whether it is committed")
	}
	return nil
}

func (h *History) notReady(record *state.Run, status string) error {
	hint := "`litectrl show " + record.ID + "` says what to do"
	runs, _ := h.store.List()
	if i := slices.IndexFunc(runs, func(run state.Summary) bool {
		return run.TaskID == record.TaskID && run.State == state.Ready && run.Repo == record.Repo
	}); i >= 0 {
		hint += "; the task's newest READY run is " + runs[i].ID
	}
	return fault.New(fault.InvalidUsage, "run %s is %s, and only a READY patch is applied", record.ID, status).WithHint("%s", hint)
}
