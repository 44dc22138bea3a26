package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"litectrl/internal/fault"
	"litectrl/internal/secret"
	"litectrl/internal/text"
	"litectrl/state"
)

// finish is the one way in which an invocation ends a run or leaves it waiting.
// The outcome is nil for READY.
func (r *run) finish(ctx context.Context, outcome error) *Result {
	r.closeWorker()
	r.journal.Enter(string(stepVerdict))
	stop := r.explain(ctx, outcome)
	ctx, cancel := keeping(ctx)
	defer cancel()
	w, record := r.workspace, r.journal.Record()
	if w != nil && w.Sandbox != nil {
		_ = w.Sandbox.Clear()
	}
	if record.State == "" {
		if w != nil {
			w.Release(r.repo.Common, r.pool(r.repo.Common))
			_ = os.RemoveAll(r.journal.Evidence(""))
		}
		return r.report(stop)
	}
	if stop != nil && stop.ExitCode() == fault.ExitUsage {
		return r.report(stop) // a bad call is no verdict on a run that exists
	}

	// After a failed set-up the tree stays unsealed: it is started afresh, whatever is tried in there meanwhile.
	if r.checkedOut && !w.Lent() && !fault.Is(outcome, fault.SetupFailed) {
		_ = w.Seal(ctx)
	}
	// A check has a new id each time, so nothing would ever resume it.
	if stop != nil && stop.Retryable && !r.check {
		_ = r.journal.Commit(state.KindPaused, fmt.Sprintf("%s: %s", stop.Reason, stop.Message), func(run *state.Run) {
			run.Stop, run.CodexVersion = stop, cmp.Or(r.codexVersion, run.CodexVersion)
		})
		return r.report(stop)
	}

	release := w != nil && (r.Release || !w.Loaded())
	if release {
		// A workspace that a person has changed, or that has no patch to stand for it, is kept.
		edited, err := w.Edited(ctx)
		release = err == nil && !edited
	}
	err := conclude(r.journal, stop, func(run *state.Run) {
		run.CodexVersion = cmp.Or(r.codexVersion, run.CodexVersion)
		if mutated, ok := errors.AsType[*mutation](outcome); ok {
			run.Attempt.Violations = mutated.changes
		}
		if release {
			run.Home = ""
		}
	})
	if err != nil {
		return r.report(r.explain(ctx, err))
	}
	if release {
		w.Release(record.GitDir, r.pool(record.GitDir))
	}
	return r.report(stop)
}

// conclude commits the verdict, with a last change to the record. The stop is nil for READY.
func conclude(journal *state.Journal, stop *fault.Error, change func(*state.Run)) error {
	verdict, message := state.Ready, "READY"
	if stop != nil {
		verdict, message = state.Stopped, fmt.Sprintf("%s: %s", stop.Reason, stop.Message)
	}
	return journal.Commit(state.KindState, message, func(run *state.Run) {
		run.State, run.Stop = verdict, stop
		change(run)
	})
}

// explain turns a step's error into the stop that the user sees.
func (r *run) explain(ctx context.Context, outcome error) *fault.Error {
	if outcome == nil {
		return nil
	}
	return r.masked(stopFor(ctx, r.journal.Record(), outcome))
}

func stopFor(ctx context.Context, record state.Run, outcome error) *fault.Error {
	stop := fault.From(outcome)
	// What failed after a cancellation probably failed of it. A run stays in
	// CODEX_RUNNING, though, until its work is saved.
	if cause := context.Cause(ctx); cause != nil && stop.Retryable && record.State != state.CodexRunning && !errors.Is(cause, context.Canceled) {
		stop = fault.From(cause)
	}
	if stop.Reason == fault.RuntimeExceeded && (record.State == "" || record.Turns == 0 && !record.Check) {
		stop = fault.New(fault.SetupFailed, "%s before the first turn", stop.Message).
			WithHint("run the same command again, or raise limits.max_runtime_minutes")
	}
	return stop
}

func (j *job) masked(stop *fault.Error) *fault.Error { return masked(stop, j.secrets()) }

// masked returns a copy of the stop that is safe to store and print.
func masked(stop *fault.Error, secrets *secret.Set) *fault.Error {
	const maxText = 16 << 10
	safe := *stop
	safe.Message, safe.Hint = text.Clip(secrets.Mask(stop.Message), maxText), text.Clip(secrets.Mask(stop.Hint), maxText)
	return &safe
}

// Masked returns the stop inside err, safe to print.
func Masked(err error) *fault.Error { return masked(fault.From(err), findSecrets()) }

// report is the result of the record as it is stored.
func (r *run) report(stop *fault.Error) *Result {
	record := r.journal.Record()
	return NewResult(r.store, &record, stop)
}

// Refusal is the result of a call that never reached a task.
func Refusal(ctx context.Context, err error) *Result {
	return NewResult(nil, &state.Run{}, Masked(stopFor(ctx, state.Run{}, err)))
}

// refusal is the result of a job that could not take up its run. The store may be nil.
func (j *job) refusal(ctx context.Context, store *state.Store, err error) *Result {
	record := j.blankRecord()
	if store != nil {
		if stored, _ := store.Load(j.runID); stored != nil {
			record = *stored
		}
	}
	return NewResult(store, &record, j.masked(stopFor(ctx, record, err)))
}
