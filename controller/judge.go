package controller

import (
	"context"

	"litectrl/internal/fault"
	"litectrl/state"
)

// judge audits and verifies the attempt's patch. It returns nil only if the
// patch is in scope and every command passed on exactly base plus patch.
func (r *run) judge(ctx context.Context) error {
	attempt := &r.record.Attempt
	attempt.Setup, attempt.Verification = nil, nil
	if previous := r.repeatedAttempt(); previous != nil {
		attempt.Verification = previous.Verification
		return fault.New(previous.Failure.Reason, "%s; the repair changed nothing", previous.Failure.Message).WithHint("%s", previous.Failure.Hint)
	}
	if err := r.inScope(); err != nil {
		return err
	}

	// The patch, and not what the model left, is the content from here on.
	if err := r.restore(ctx); err != nil {
		return err
	}
	content, err := r.workspace.Current(ctx)
	if err != nil {
		return err
	}
	r.noteChanges(content)
	if err := r.inScope(); err != nil {
		return err
	}
	if err := r.setupPatched(ctx); err != nil {
		return err
	}
	if err := r.workspace.Seal(ctx); err != nil {
		return err
	}
	if err := r.advance(state.VerifyRunning, "the changes are in scope"); err != nil {
		return err
	}

	failed, err := r.runCommands(ctx, verifyPhase, r.task.Verify, &attempt.Verification, func(passed state.Command) error {
		now, err := r.workspace.Current(ctx)
		if err != nil {
			return err
		}
		return mutation(attempt, passed, now.Since(content))
	})
	if err != nil || failed == nil {
		return err
	}
	advice := "read its log and the patch"
	if r.modelsWorkDiscarded() {
		advice += "; what is in discarded_paths was removed before verification"
	}
	if !r.record.Check && r.task.Limits.MaxRepairs == 0 {
		advice += "; limits.max_repairs gives the model further tries"
	}
	return fault.New(fault.VerifyFailed, "%s", describe(failed)).WithHint("%s", r.mend(failed, advice))
}

func (r *run) inScope() error {
	attempt := &r.record.Attempt
	var paths []string
	for _, violation := range attempt.Violations {
		paths = append(paths, violation.Path)
	}
	switch {
	case len(paths) > 0:
		return fault.New(fault.ScopeViolation, "changes that the task does not allow: %s", some(paths)).
			WithHint("if they are wanted, widen the scope and judge the patch with `litectrl check`; if not, say in the goal what to leave alone")
	case len(attempt.ChangedPaths) > 0:
		return nil
	case r.record.Check:
		return fault.New(fault.NoChanges, "the patch changes nothing").WithHint("see whether the command that wrote it failed")
	case r.modelsWorkDiscarded():
		return fault.New(fault.NoChanges, "only ignored paths or empty directories changed: %s", some(attempt.DiscardedPaths)).
			WithHint("a patch cannot hold them; make the goal more specific, or stop ignoring them")
	default:
		return fault.New(fault.NoChanges, "no repository content was changed").WithHint("read final_message, and make the goal more specific")
	}
}

// modelsWorkDiscarded is false after a set-up, whose own output is discarded too.
func (r *run) modelsWorkDiscarded() bool {
	return len(r.record.Attempt.DiscardedPaths) > 0 && len(r.task.Setup) == 0
}

func mutation(attempt *state.Attempt, command state.Command, paths []string) error {
	if len(paths) == 0 {
		return nil
	}
	for _, path := range paths {
		attempt.Violations = append(attempt.Violations, state.Violation{Path: path, Why: "changed by verification"})
	}
	return fault.New(fault.VerifyMutated, "%s, but changed repository content: %s", describe(&command), some(paths)).
		WithHint("use a command that only checks, or add its output to the repository's .gitignore")
}
