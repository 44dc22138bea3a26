package controller

import (
	"context"

	"litectrl/internal/fault"
	"litectrl/state"
	"litectrl/taskspec"
)

// baseline runs verify on the untouched base, once for a run. The turn's own
// preparation clears what it leaves.
func (r *run) baseline(ctx context.Context) error {
	if r.task.Baseline == "" || r.record.Baseline != nil {
		return nil
	}
	if err := r.setupBase(ctx); err != nil {
		return err
	}
	baseline := &state.Baseline{}
	failed, err := r.runCommands(ctx, baselinePhase, r.task.Verify, &baseline.Commands, nil)
	if err != nil {
		return err
	}
	r.record.Baseline = baseline
	switch mustFail := r.task.Baseline == taskspec.MustFail; {
	case mustFail && failed == nil:
		return fault.New(fault.BaselineMismatch, "verification already passes on the base, and the task says that it must fail").
			WithHint("there is nothing to fix at this commit; no tokens were spent")
	case !mustFail && failed != nil:
		return fault.New(fault.BaselineMismatch, "verification must pass on the base, but %s", describe(failed)).
			WithHint("%s", r.mend(failed, "mend the base first; no tokens were spent"))
	case mustFail:
		baseline.Failure = describe(failed) + ":\n" + r.excerpt(*failed)
	}
	return r.save(state.KindStep, "the baseline holds: %s", r.task.Baseline)
}
