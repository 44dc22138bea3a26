package controller

import (
	"context"
	"fmt"

	"litectrl/controller/sandbox"
	"litectrl/internal/fault"
	"litectrl/state"
)

// beforeTurn runs the task's before_turn commands, whose changes join the patch.
func (r *run) beforeTurn(ctx context.Context) error {
	script := series{name: byBeforeTurn, commands: r.task.BeforeTurn, network: sandbox.Online, save: func(run *state.Run, ran []state.Command) { run.BeforeTurn = ran }}
	return r.edit(ctx, stepBeforeTurn, script, fault.SetupFailed, func(run *state.Run) { run.BeforeTurnDone = true })
}

// afterTurn runs the task's after_turn commands on what the turn left.
func (r *run) afterTurn(ctx context.Context) error {
	script := series{name: byAfterTurn, commands: r.task.AfterTurn, network: r.workspace.Sandbox.ChecksNetwork(), save: func(run *state.Run, ran []state.Command) { run.Attempt.AfterTurn = ran }}
	return r.edit(ctx, stepAfterTurn, script, fault.VerifyFailed, func(run *state.Run) { run.Attempt.AfterTurnDone = true })
}

// edit runs a script and stores its changes. The tree is unsealed meanwhile, so a
// script that is cut short runs again from the stored patch.
func (r *run) edit(ctx context.Context, during step, script series, failure fault.Reason, done func(*state.Run)) error {
	if err := r.forEdits(ctx); err != nil {
		return err
	}
	if err := r.workspace.Unseal(); err != nil {
		return err
	}
	failed, err := r.runOrRetry(ctx, during, script)
	if err != nil {
		return err
	}
	if failed != nil {
		return fault.New(failure, "%s failed: %s", script.name, describe(failed)).WithHint("%s", r.hint(failed, script.network, "read its log"))
	}
	if _, err := r.workspace.AcceptOutput(ctx, r.workspace.Content()); err != nil {
		return err
	}
	attempt, err := storeChanges(ctx, r.journal, r.workspace, r.task, r.journal.Record().Attempt, script.name)
	if err != nil {
		return err
	}
	return r.journal.Commit(state.KindStep, fmt.Sprintf("paths changed after %s: %d", script.name, len(attempt.ChangedPaths)), func(run *state.Run) {
		run.Attempt = attempt
		done(run)
	})
}
