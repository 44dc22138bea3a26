package controller

import (
	"context"
	"io"
	"slices"

	"litectrl/audit"
	"litectrl/internal/disk"
	"litectrl/internal/fault"
	"litectrl/internal/git"
	"litectrl/state"
)

// Check judges a given patch as a run judges the model's, in a new run with no turn.
func Check(ctx context.Context, request Request, patch io.Reader) *Result {
	r := &run{Request: request}
	defer r.close()
	if err := r.load(ctx); err != nil {
		return r.refuse(ctx, err)
	}
	r.record.Check = true
	if err := r.begin(randomHex(16)); err != nil {
		return r.refuse(ctx, err)
	}
	return r.execute(ctx, func(ctx context.Context) error {
		if err := r.admitPatch(ctx, patch); err != nil {
			return err
		}
		return r.judge(ctx)
	})
}

// admitPatch stands in for the turn. The run is recorded only once the patch has applied.
func (r *run) admitPatch(ctx context.Context, patch io.Reader) error {
	if err := r.attach(ctx); err != nil {
		return err
	}
	name := r.evidenceName("patch.diff")
	if err := audit.CopyPatch(r.evidence(name), patch); err != nil {
		return err
	}
	if err := r.checkout(ctx); err != nil {
		return err
	}
	named, err := r.workspace.Apply(ctx, r.evidence(name))
	if git.Failed(err) && !disk.Full(r.workspace.Tree) {
		return fault.New(fault.InvalidUsage, "the patch does not apply to %s: %v", r.task.BaseSHA, err).
			WithHint("give a patch against the task's base, byte for byte as `git diff --binary` wrote it")
	} else if err != nil {
		return err
	}
	diff, err := r.workspace.Current(ctx)
	if err != nil {
		return err
	}
	if err := r.adoptPatch(name); err != nil {
		return err
	}
	r.noteChanges(diff)
	// The user will apply all of this patch, so no part of it may escape the audit.
	attempt := &r.record.Attempt
	for _, path := range named {
		if _, audited := slices.BinarySearch(attempt.ChangedPaths, path); !audited {
			attempt.Violations = append(attempt.Violations, state.Violation{Path: path, Why: "in the patch, but ignored, a submodule or left as it was"})
		}
	}
	for _, step := range []state.State{state.Created, state.Prepared} {
		if err := r.advance(step, "a check of task %s at %s", r.task.TaskID, r.task.BaseSHA[:12]); err != nil {
			return err
		}
	}
	return r.advance(state.CodexComplete, "paths changed: %d", len(attempt.ChangedPaths))
}
