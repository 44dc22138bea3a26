package controller

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"litectrl/controller/workspace"
	"litectrl/internal/fault"
	"litectrl/internal/git"
	"litectrl/state"
	"litectrl/taskspec"
)

// keepTimeout bounds the work that goes on after a cancellation, to keep what was paid for.
const keepTimeout = 10 * time.Minute

func keeping(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), keepTimeout)
}

// capture stores what a turn left, however it ended. Codex and all that it started are gone by now.
func (r *run) capture(ctx context.Context) error {
	ctx, cancel := keeping(ctx)
	defer cancel()
	if r.workspace == nil {
		if err := r.openWorkspace(ctx); err != nil {
			return err
		}
		if err := r.recordPlace(r.journal.Record().Start); err != nil {
			return err
		}
	}
	return captureTurn(ctx, r.journal, r.workspace, r.task)
}

func captureTurn(ctx context.Context, journal *state.Journal, w *workspace.Workspace, task *taskspec.Task) error {
	record := journal.Record()
	failure := record.Attempt.Failure
	if failure == nil && !record.Attempt.Completed {
		failure = fault.New(fault.RunUncertain, "litectrl died during turn %d, whose outcome and cost are unknown", record.Turns).WithHint(notRepeated)
	}
	if !w.Loaded() {
		return cmp.Or(failure, fault.New(fault.RunUncertain, "the workspace was lost before the work of turn %d was saved", record.Turns).WithHint(notRepeated))
	}
	attempt, err := storeChanges(ctx, journal, w, task, record.Attempt, byModel)
	if fault.Is(err, fault.LimitExceeded) {
		return cmp.Or[error](w.Pin(), cmp.Or(failure, fault.From(err)))
	}
	if err == nil {
		err = w.Seal(ctx)
	}
	if err != nil {
		return err
	}
	err = journal.Commit(state.KindStep, fmt.Sprintf("paths changed: %d", len(attempt.ChangedPaths)), func(run *state.Run) {
		run.Attempt = attempt
		if failure == nil {
			run.State = state.CodexComplete
		}
	})
	if err != nil || failure == nil {
		return err
	}
	return failure
}

// SaveAbandonedTurn stores the patch of a run that died in its turn, as the same command would.
func SaveAbandonedTurn(ctx context.Context, journal *state.Journal) error {
	record := journal.Record()
	task, err := taskspec.Decode(record.Task)
	if err != nil {
		return err
	}
	w := workspace.Find(record.Home)
	if w.Loaded() {
		repo, err := git.Open(ctx, record.Repo)
		if err != nil {
			return err
		}
		if w, err = workspace.Open(ctx, record.Home, repo, record.BaseSHA); err != nil {
			return err
		}
	}
	outcome := captureTurn(ctx, journal, w, task)
	if outcome == nil || fault.From(outcome).Retryable {
		return outcome
	}
	return conclude(journal, fault.From(outcome), func(*state.Run) {})
}

// storeChanges writes the tree's changes as a patch, and returns the attempt with
// that patch. By says who made them, and names the file.
func storeChanges(ctx context.Context, journal *state.Journal, w *workspace.Workspace, task *taskspec.Task, attempt state.Attempt, by string) (state.Attempt, error) {
	diff, err := w.Current(ctx)
	if err != nil {
		return attempt, err
	}
	attempt.Patch, attempt.PatchSHA256, attempt.Audited = "", "", false
	attempt.ChangedPaths, attempt.Violations = diff.Paths(), violations(task, diff, by)
	if by == byModel {
		attempt.DiscardedPaths = diff.Discarded
	}
	if len(diff.Changes) == 0 {
		return attempt, nil
	}
	// Each has its own file, since the record may still name the one before.
	name := "patch.diff"
	if by != byModel && by != byPatch {
		name = "patch-" + by + ".diff"
	}
	attempt.Patch = evidenceName(journal.Record(), name)
	patch, err := w.WritePatch(ctx, diff, journal.Evidence(attempt.Patch))
	attempt.PatchSHA256 = patch.SHA256
	return attempt, err
}
