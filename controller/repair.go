package controller

import (
	"fmt"
	"slices"
	"strings"

	"litectrl/internal/fault"
	"litectrl/state"
)

// mayRepair reports whether the task grants another turn for this failure.
func (r *run) mayRepair(failure error) bool {
	limits := r.task.Limits
	return (fault.Is(failure, fault.VerifyFailed) || fault.Is(failure, fault.ScopeViolation) && len(r.record.Attempt.Violations) > 0) &&
		r.record.Turns <= limits.MaxRepairs && r.record.Usage.Total < limits.TokenBudget && r.repeatedAttempt() == nil
}

// repeatedAttempt returns the attempt before this one if the repair changed nothing.
func (r *run) repeatedAttempt() *state.Attempt {
	if len(r.record.Earlier) == 0 {
		return nil
	}
	now, previous := &r.record.Attempt, &r.record.Earlier[len(r.record.Earlier)-1]
	if now.PatchSHA256 != previous.PatchSHA256 || !slices.Equal(now.Violations, previous.Violations) {
		return nil
	}
	return previous
}

// orderRepair commits the decision to repair, with what the next turn is told,
// so that a repair that has to wait does not verify again.
func (r *run) orderRepair(failure error) error {
	const maxViolations = 100
	attempt := &r.record.Attempt
	attempt.Failure = r.masked(fault.From(failure))
	var text strings.Builder
	text.WriteString(attempt.Failure.Message + "\n")
	for _, violation := range attempt.Violations[:min(maxViolations, len(attempt.Violations))] {
		fmt.Fprintf(&text, "%s: %s\n", violation.Path, violation.Why)
	}
	if len(attempt.Violations) > 0 {
		text.WriteString("Undo those changes. `git show HEAD:PATH` prints a file's original content.\n")
	}
	if ran := attempt.Verification; len(ran) > 0 {
		text.WriteString(r.excerpt(ran[len(ran)-1]) + "\n")
	}
	if len(attempt.DiscardedPaths) > 0 {
		fmt.Fprintf(&text, "Ignored, and so removed before verification: %s\n", some(attempt.DiscardedPaths))
	}
	attempt.Repair = r.mask(text.String())
	// What verification left is no edit by a person.
	if err := r.workspace.Unseal(); err != nil {
		return err
	}
	return r.save(state.KindStep, "a repair follows: %s", attempt.Failure.Message)
}
