package controller

import (
	"context"
	"time"

	"litectrl/audit"
	"litectrl/internal/disk"
	"litectrl/internal/fault"
	"litectrl/state"
)

// keepTimeout bounds the work that goes on after a cancellation, to keep what was paid for.
const keepTimeout = 10 * time.Minute

func keeping(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), keepTimeout)
}

// capture stores what a turn left as the attempt's patch, however the turn
// ended. Codex and all that it started are gone by now.
func (r *run) capture(ctx context.Context) error {
	ctx, cancel := keeping(ctx)
	defer cancel()
	r.owned = true
	err := r.storePatch(ctx)
	if fault.Is(err, fault.LimitExceeded) {
		r.owned = false
		if err := r.workspace.Pin(); err != nil {
			return err
		}
	}
	switch failure := r.record.Attempt.Failure; {
	case failure != nil && (err == nil || fault.Is(err, fault.LimitExceeded)):
		return failure
	case err != nil:
		return err
	}
	if err := r.workspace.Seal(ctx); err != nil {
		return err
	}
	return r.advance(state.CodexComplete, "paths changed: %d", len(r.record.Attempt.ChangedPaths))
}

func (r *run) storePatch(ctx context.Context) error {
	diff, err := r.workspace.Current(ctx)
	if err != nil {
		return err
	}
	r.noteChanges(diff)
	r.record.Attempt.DiscardedPaths = diff.Discarded
	if len(diff.Changes) == 0 {
		return nil
	}
	name := r.evidenceName("patch.diff")
	if err := r.workspace.WritePatch(ctx, diff, r.evidence(name)); err != nil {
		return err
	}
	return r.adoptPatch(name)
}

func (r *run) adoptPatch(name string) error {
	digest, err := disk.Digest(r.evidence(name))
	if err == nil {
		r.record.Attempt.Patch, r.record.Attempt.PatchSHA256 = name, digest
	}
	return err
}

// noteChanges audits the changed paths against the task's scope.
func (r *run) noteChanges(diff *audit.Diff) {
	attempt := &r.record.Attempt
	attempt.ChangedPaths, attempt.Violations = diff.Paths(), nil
	for _, change := range diff.Changes {
		why := change.Defect
		if why == "" {
			why = r.task.Forbids(change.Path)
		}
		if why != "" {
			attempt.Violations = append(attempt.Violations, state.Violation{Path: change.Path, Why: why})
		}
	}
}
