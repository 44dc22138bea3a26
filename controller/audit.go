package controller

import (
	"cmp"
	"context"
	"slices"

	"litectrl/audit"
	"litectrl/internal/fault"
	"litectrl/internal/text"
	"litectrl/state"
	"litectrl/taskspec"
)

// Who made a change.
const (
	byModel      = "model"
	byPatch      = "patch"
	byBeforeTurn = "before_turn"
	byAfterTurn  = "after_turn"
	byVerify     = "verify"
)

// audit checks that the patch changes only allowed paths: first as it was captured, and then as
// git applies it. From here on the patch is the content, and not what the model left.
func (r *run) audit(ctx context.Context) error {
	record := r.journal.Record()
	if err := cmp.Or(r.unchangedByTurn(record), r.inScope(record)); err != nil {
		return err
	}
	content, named, err := r.forChecks(ctx)
	if err != nil {
		return err
	}
	changed, found := content.Paths(), violations(r.task, content, byPatch)
	// The user will apply all of the patch, so no part of it may escape the audit.
	for _, path := range named {
		if _, audited := slices.BinarySearch(changed, path); !audited {
			found = append(found, state.Violation{Path: path, Why: "in the patch, but ignored, a submodule or left as it was", By: byPatch})
		}
	}
	record.Attempt.ChangedPaths, record.Attempt.Violations = changed, found
	failure := r.inScope(record)
	record.Attempt.Audited = failure == nil
	err = r.journal.Commit(state.KindStep, "audited "+text.Count(len(changed), "changed path"), func(run *state.Run) { run.Attempt = record.Attempt })
	return cmp.Or(err, failure)
}

func violations(task *taskspec.Task, diff *audit.Diff, by string) (found []state.Violation) {
	for _, change := range diff.Changes {
		if why := cmp.Or(change.Defect, task.Forbids(change.Path)); why != "" {
			found = append(found, state.Violation{Path: change.Path, Why: why, By: by})
		}
	}
	return found
}

// inScope fails for a patch with violations, and for an empty one that no later step can fill.
func (r *run) inScope(record state.Run) error {
	attempt := record.Attempt
	var paths []string
	for _, violation := range attempt.Violations {
		paths = append(paths, violation.Path)
	}
	switch {
	case len(paths) > 0:
		maker := attempt.Violations[0].By
		if maker == "" || maker == byModel || maker == byPatch {
			maker = "the " + cmp.Or(maker, byModel)
		}
		return fault.New(fault.ScopeViolation, "%s made changes that the task does not allow: %s", maker, text.Some(paths)).
			WithHint("if they are wanted, widen the scope and judge the patch with `litectrl check --task FILE --patch FILE`; if not, say in the goal what to leave alone")
	case len(attempt.ChangedPaths) > 0 || record.Turns == 0 && !record.Check:
		return nil
	case record.Check:
		return fault.New(fault.NoChanges, "the patch changes nothing").WithHint("see whether the base has its changes already, or the command that wrote it failed")
	case r.modelsWorkDiscarded(attempt):
		return fault.New(fault.NoChanges, "only ignored paths or empty directories changed: %s", text.Some(attempt.DiscardedPaths)).
			WithHint("a patch cannot hold them; make the goal more specific, or stop ignoring them")
	default:
		return fault.New(fault.NoChanges, "no repository content was changed").WithHint("read final_message, and make the goal more specific")
	}
}

// unchangedByTurn fails if the turn left the patch that it was given. That one is not judged again.
func (r *run) unchangedByTurn(record state.Run) error {
	if record.Turns == 1 && record.Start != nil && record.Attempt.Patch != "" && record.Attempt.PatchSHA256 == record.Start.PatchSHA256 {
		return fault.New(fault.NoChanges, "the turn left the patch of run %s as it was", record.Start.RunID).WithHint("read final_message, and make the goal more specific")
	}
	previous := repeatedAttempt(record)
	if previous == nil || record.Attempt.Patch == "" {
		return nil
	}
	if err := r.journal.Commit(state.KindStep, "the turn changed nothing", func(run *state.Run) { run.Attempt.Verification = previous.Verification }); err != nil {
		return err
	}
	return fault.New(previous.Failure.Reason, "%s; the repair changed nothing", previous.Failure.Message).WithHint("%s", previous.Failure.Hint)
}

// modelsWorkDiscarded is false after a set-up or a baseline, whose own output is discarded too.
func (r *run) modelsWorkDiscarded(attempt state.Attempt) bool {
	return len(attempt.DiscardedPaths) > 0 && len(r.task.Setup) == 0 && r.task.Baseline == ""
}
