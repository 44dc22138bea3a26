// Package controller owns the run: a state machine with a file for each step, and the result.
package controller

import (
	"context"
	"io"
	"syscall"

	"litectrl/controller/prompt"
	"litectrl/controller/workspace"
	"litectrl/internal/fault"
	"litectrl/internal/proc"
	"litectrl/state"
)

// run is one invocation's work on one run.
type run struct {
	*job
	store   *state.Store
	journal *state.Journal
	// home is the directory of the workspace, which is nil until a step has opened it.
	home      string
	workspace *workspace.Workspace
	sources   *prompt.Sources
	// checkedOut is set once the tree holds only what this invocation put there.
	checkedOut bool
	// worker is the app-server of the next turn, or nil.
	worker *Worker
	// admitted is set once the worker has passed the preflight, and commandsRan if commands have run since.
	admitted, commandsRan bool
	codexVersion          string
	// programsFound is set once the programs of the checks were found before a turn.
	programsFound bool
	// retried is the step that is being given its one second try.
	retried step
}

// drive is the run, and the table by which it resumes. Each case says when next
// chooses it. New runs, resumed ones and checks all use this loop. It returns nil for READY.
func (r *run) drive(ctx context.Context) (err error) {
	for err == nil {
		step := next(r.task, r.journal.Record(), r.situation())
		r.journal.Enter(string(step))
		switch step {
		case stepCapture: // CODEX_RUNNING: to CODEX_COMPLETE if the turn ended, else RUN_UNCERTAIN
			err = r.capture(ctx)
		case stepCheckout: // any other state, once per invocation: CREATED to PREPARED, or WORKSPACE_CHANGED
			err = r.checkout(ctx)
		case stepPreflight: // a turn is coming, and has no app-server yet
			err = r.preflight(ctx)
		case stepSetUp: // the step that is due needs dependencies that the tree lacks
			err = r.setUp(ctx)
		case stepBaseline: // PREPARED, and the baseline is still due
			err = r.baseline(ctx)
		case stepReuse: // PREPARED, and an earlier READY patch may still pass
			err = r.reuse(ctx)
		case stepStart: // PREPARED, with a patch to start from
			err = r.applyStart(ctx)
		case stepBeforeTurn: // PREPARED, and its changes are not stored
			err = r.beforeTurn(ctx)
		case stepTurn: // the first turn is due, or a repair is decided: to CODEX_RUNNING
			err = r.turn(ctx)
		case stepAfterTurn: // CODEX_COMPLETE, or PREPARED with no turn, and its changes are not stored
			err = r.afterTurn(ctx)
		case stepAudit: // the patch is new
			err = r.audit(ctx)
		case stepVerify: // the patch is in scope: to VERIFY_RUNNING
			err = r.verify(ctx)
		case stepRegression: // VERIFY_RUNNING, and verify has passed
			err = r.regression(ctx)
		case stepVerdict: // nothing is left to do
			return nil
		}
		err = r.afterStep(step, err)
	}
	return err
}

// Run runs a task, continues its run, or returns its stored result.
func Run(ctx context.Context, request Request) *Result {
	j, err := loadJob(ctx, request)
	if err != nil {
		return Refusal(ctx, err)
	}
	return j.execute(ctx)
}

// Check judges a patch as a run judges the model's, in a new run with no turn.
func Check(ctx context.Context, request Request, patch io.Reader) *Result {
	j, err := loadJob(ctx, request)
	if err != nil {
		return Refusal(ctx, err)
	}
	j.makeCheck(&startPatch{content: patch, base: j.task.BaseSHA})
	return j.execute(ctx)
}

// Recheck is Check with the task and the patch of a stored run.
func Recheck(ctx context.Context, request Request, store *state.Store, record *state.Run) *Result {
	j, err := storedJob(ctx, request, store, record)
	if err != nil {
		return Refusal(ctx, err)
	}
	return j.execute(ctx)
}

// execute drives the job's run under its lock, the time limit and the watchdog.
func (j *job) execute(ctx context.Context) *Result {
	store, err := state.Open(j.StatePath)
	if err != nil {
		return j.refusal(ctx, nil, err)
	}
	defer store.Close()
	journal, err := store.Journal(j.blankRecord())
	if err != nil {
		return j.refusal(ctx, store, err)
	}
	record := journal.Record()
	if record.State.Final() {
		return StoredResult(store, &record)
	}
	journal.Mask = j.secrets().Mask
	if j.Observe != nil {
		journal.Observe = func(event state.Event) { j.Observe(event, j.task.Limits.TokenBudget) }
	}
	j.task.Sandbox = record.Sandbox

	r := &run{job: j, store: store, journal: journal, home: j.homeFor(record)}
	ctx, cancel := j.withTimeLimit(ctx)
	defer cancel()
	if err := r.markResumed(); err != nil {
		return r.report(r.explain(ctx, err))
	}
	guarded, release, err := proc.Guard(ctx, Owner(j.StatePath, record.ID), r.home)
	if err != nil {
		return r.report(r.explain(ctx, err))
	}
	defer release()
	return r.finish(guarded, r.drive(guarded))
}

// markResumed kills what an earlier invocation left running, and records that this one goes on.
func (r *run) markResumed() error {
	record := r.journal.Record()
	if record.State == "" {
		return nil
	}
	if err := proc.Reap(Owner(r.StatePath, record.ID) + "/"); err != nil {
		return err
	}
	return r.journal.Commit(state.KindResumed, "going on from "+string(record.State), func(run *state.Run) { run.Stop = nil })
}

// Owner names a run among the processes of this machine.
func Owner(statePath, runID string) string { return shortHash(statePath) + runID }

// Interrupted is the cause with which a signal cancels a run's context.
func Interrupted(signal syscall.Signal) error {
	stop := fault.New(fault.Cancelled, "stopped by a signal (%v)", signal).WithHint("run the same command to go on")
	stop.Retryable, stop.Signal = true, signal
	return stop
}
