package controller

import (
	"context"
	"errors"
	"os"
	"slices"

	"litectrl/internal/disk"
	"litectrl/internal/fault"
	"litectrl/internal/git"
	"litectrl/state"
)

// rescuable lists the stops whose patch was never judged, and may well be good.
var rescuable = []fault.Reason{
	fault.RunUncertain, fault.TokenBudgetExceeded, fault.UsageUnreported, fault.RuntimeExceeded,
	fault.TurnFailed, fault.Cancelled, fault.WorkspaceChanged,
}

// taskEvidence is the copy of the task, with its base, that a rescue is given.
const taskEvidence = "task.json"

// finish is the one way in which an invocation ends a run or leaves it waiting.
// The outcome is nil for READY.
func (r *run) finish(ctx context.Context, outcome error) *Result {
	stop := r.explain(ctx, outcome)
	ctx, cancel := keeping(ctx)
	defer cancel()
	if !r.recorded() {
		if r.workspace != nil {
			_ = r.workspace.Release(r.pool(r.repo.Common))
			_ = git.Unregister(r.repo.Common, r.workspace.Tree)
			_ = os.RemoveAll(r.evidence(""))
		}
		return r.refuse(ctx, stop)
	}

	if stop != nil && stop.ExitCode() == fault.ExitUsage {
		return r.refuse(ctx, stop) // a bad call is no verdict on a run that exists
	}

	// A failed set-up stays unsealed: it is started afresh, whatever is tried in there meanwhile.
	if r.owned && !fault.Is(outcome, fault.SetupFailed) {
		_ = r.workspace.Seal(ctx)
	}
	if stop != nil && stop.Retryable {
		r.record.Stop = stop
		_ = r.save(state.KindPaused, "%s: %s", stop.Reason, stop.Message)
		return newResult(r.store, &r.record, stop)
	}

	release := r.Release && r.workspace != nil
	if release {
		// A workspace that a person has changed, or that has no patch to stand for it, is kept.
		edited, err := r.workspace.Edited(ctx)
		release = err == nil && !edited
	}
	if release {
		r.record.Home = ""
	}
	if err := r.conclude(stop); err != nil {
		return r.refuse(ctx, err)
	}
	if release {
		// What fails here is left for gc; the verdict stands.
		_ = git.Unregister(r.record.GitDir, r.workspace.Tree)
		_ = r.workspace.Release(r.pool(r.record.GitDir))
	}
	return newResult(r.store, &r.record, stop)
}

// conclude commits the verdict.
func (r *run) conclude(stop *fault.Error) error {
	if stop == nil {
		return r.advance(state.Ready, "READY")
	}
	if slices.Contains(rescuable, stop.Reason) {
		if err := disk.WriteBytes(r.evidence(taskEvidence), r.record.Task); err != nil {
			return err
		}
	}
	r.record.Stop = stop
	return r.advance(state.Stopped, "%s: %s", stop.Reason, stop.Message)
}

// explain turns the steps' error into the stop that the user sees.
func (r *run) explain(ctx context.Context, outcome error) *fault.Error {
	if outcome == nil {
		return nil
	}
	stop := fault.From(outcome)
	// What failed after a cancellation probably failed of it. A run stays in
	// CODEX_RUNNING, though, until its work is saved.
	if cause := context.Cause(ctx); cause != nil && stop.Retryable && r.record.State != state.CodexRunning && !errors.Is(cause, context.Canceled) {
		stop = fault.From(cause)
	}
	if stop.Reason == fault.RuntimeExceeded && (!r.recorded() || r.record.Turns == 0 && !r.record.Check) {
		stop = fault.New(fault.SetupFailed, "%s before the first turn", stop.Message).
			WithHint("run the same command again, or raise limits.max_runtime_minutes")
	}
	return r.masked(stop)
}

// masked returns a copy of the stop that is safe to store and print.
func (r *run) masked(stop *fault.Error) *fault.Error {
	const maxText = 16 << 10
	safe := *stop
	safe.Message, safe.Hint = clip(r.mask(stop.Message), maxText), clip(r.mask(stop.Hint), maxText)
	return &safe
}

// refuse reports a stop that is not recorded.
func (r *run) refuse(ctx context.Context, err error) *Result {
	record := r.saved
	if !r.recorded() {
		record = state.Run{ID: r.record.ID, TaskID: r.record.TaskID, BaseSHA: r.record.BaseSHA, CodexVersion: r.record.CodexVersion, ExternalSandbox: r.ExternalSandbox}
	}
	return newResult(r.store, &record, r.explain(ctx, err))
}
