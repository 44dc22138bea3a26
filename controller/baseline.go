package controller

import (
	"context"

	"litectrl/controller/sandbox"
	"litectrl/internal/fault"
	"litectrl/state"
	"litectrl/taskspec"
)

// baseline runs verify on the untouched base.
func (r *run) baseline(ctx context.Context) error {
	// What these checks change is undone before the next step.
	if err := r.workspace.Unseal(); err != nil {
		return err
	}
	checks := r.checks("baseline", func(run *state.Run, ran []state.Command) { run.Baseline = &state.Baseline{Commands: ran} })
	failed, err := r.runOrRetry(ctx, stepBaseline, checks)
	if err != nil {
		return err
	}
	if err := r.workspace.Sandbox.KeepCaches(ctx); err != nil {
		return err
	}
	mustFail := r.task.Baseline == taskspec.MustFail
	switch {
	case failed == nil && mustFail:
		return fault.New(fault.BaselineMismatch, "verification already passes on the base, and the task says that it must fail").
			WithHint("there is nothing to fix at this commit; no tokens were spent")
	case failed == nil:
		r.journal.Log(state.KindStep, "the baseline holds: must_pass")
		return nil
	case r.killed(failed):
		return fault.New(fault.SetupFailed, "the baseline was killed twice, so it shows nothing: %s", describe(failed)).
			WithHint("see whether the machine is short of memory, then run the same command")
	case didNotStart(failed) && !namesNewFile(r.task, r.workspace.Base, failed.Argv):
		return fault.New(fault.CommandNotFound, "the baseline could not run a program: %s", describe(failed)).
			WithHint("%s", r.hint(failed, checks.network, "install what its log names, or add it to setup"))
	case mustFail && !r.task.Sets("sandbox") && sandbox.LackedInternet(checks.network, r.excerpt(*failed)):
		return fault.New(fault.SetupFailed, "the baseline fails for lack of a network, which no turn can fix: %s", describe(failed)).
			WithHint(`download in "setup", or add "sandbox": "guarded"; if this is the failure that the model is to fix, add "sandbox": "strict"`)
	case !mustFail:
		return fault.New(fault.BaselineMismatch, "verification must pass on the base, but %s", describe(failed)).
			WithHint("%s", r.hint(failed, checks.network, "fix the base first; no tokens were spent"))
	}
	return r.journal.Commit(state.KindStep, "the baseline holds: must_fail", func(run *state.Run) {
		run.Baseline = &state.Baseline{Commands: run.Baseline.Commands, Failure: describe(failed)}
	})
}

// didNotStart reports whether a shell could not find or run a program.
func didNotStart(command *state.Command) bool {
	return command.ExitCode == 126 || command.ExitCode == 127
}
