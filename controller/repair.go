package controller

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"litectrl/internal/fault"
	"litectrl/internal/text"
	"litectrl/state"
	"litectrl/taskspec"
)

// afterStep decides what follows a step, if it failed: a second try, the plain base in place
// of a reused patch, or a turn. It returns nil if the run goes on, and otherwise the failure.
func (r *run) afterStep(during step, failure error) error {
	if errors.Is(failure, errAgain) {
		r.retried = during
		r.workspace.RequireReset()
		r.journal.Log(state.KindNote, fmt.Sprintf("%s runs once more, from a clean tree: %v", during, failure))
		return nil
	}
	if during == r.retried {
		r.retried = ""
	}
	if failure == nil {
		return nil
	}
	record, stop := r.journal.Record(), fault.From(failure)
	switch {
	case isReusing(record) && stop.Reason.BlamesPatch():
		return r.dropReused(failure)
	case isReusing(record) && stop.Reason == fault.RuntimeExceeded:
		// The patch may be what hangs, so the next invocation does not try it again.
		return cmp.Or(r.dropReused(failure), failure)
	case mayRepair(r.task, record, stop.Reason):
		return r.orderRepair(r.masked(stop))
	default:
		return failure
	}
}

// mayRepair reports whether the task grants a turn for a failure.
func mayRepair(task *taskspec.Task, record state.Run, reason fault.Reason) bool {
	switch {
	case !reason.Repairable() || record.Check || record.State == "" || record.State == state.CodexRunning:
		return false
	case reason == fault.ScopeViolation && (record.Turns == 0 || len(record.Attempt.Violations) == 0):
		return false // before a turn it is the task's own fault, and without violations the patch cannot be applied
	default:
		return record.Turns <= task.Limits.MaxRepairs && record.Usage.Total < task.Limits.TokenBudget && repeatedAttempt(record) == nil
	}
}

// repeatedAttempt returns the attempt before this one if the turn changed nothing.
func repeatedAttempt(record state.Run) *state.Attempt {
	if len(record.Earlier) == 0 {
		return nil
	}
	now, previous := record.Attempt, record.Earlier[len(record.Earlier)-1]
	samePath := func(a, b state.Violation) bool { return a.Path == b.Path && a.Why == b.Why }
	if now.PatchSHA256 != previous.PatchSHA256 || !slices.EqualFunc(now.Violations, previous.Violations, samePath) {
		return nil
	}
	return &previous
}

// orderRepair commits the decision for a turn, with what it is told, so that a
// turn that has to wait does not verify again.
func (r *run) orderRepair(failure *fault.Error) error {
	const maxViolations = 100
	attempt := r.journal.Record().Attempt
	var told strings.Builder
	told.WriteString(failure.Message + "\n")
	for _, violation := range attempt.Violations[:min(maxViolations, len(attempt.Violations))] {
		fmt.Fprintf(&told, "%s: %s\n", violation.Path, violation.Why)
	}
	if len(attempt.Violations) > 0 {
		told.WriteString("Undo those changes. `git restore PATH` gives a file its original content.\n")
	}
	if r.modelsWorkDiscarded(attempt) {
		fmt.Fprintf(&told, "Ignored, and so removed before verification: %s\n", text.Some(attempt.DiscardedPaths))
	}
	// What verification left is no edit by a person.
	if err := r.workspace.Unseal(); err != nil {
		return err
	}
	return r.journal.Commit(state.KindStep, "a turn follows: "+failure.Message, func(run *state.Run) {
		run.Attempt.Failure, run.Attempt.Repair = failure, told.String()
	})
}
