// Package controller owns the run: a linear state machine with a file for each
// step, the prompt and the result. It also answers for stored runs.
package controller

import (
	"context"
	"io"
	"sync"
	"syscall"

	"litectrl/appserver"
	"litectrl/audit"
	"litectrl/internal/fault"
	"litectrl/internal/git"
	"litectrl/internal/proc"
	"litectrl/internal/secret"
	"litectrl/state"
	"litectrl/taskspec"
)

// Request is one invocation's task and place.
type Request struct {
	Machine
	Task io.Reader
	Repo string
	// Base is a revision that stands in for the task's base_sha, or "".
	Base string
	// Release gives the workspace up once the run has its verdict.
	Release bool
	// Observe, if set, is told each event with the token budget, one at a time.
	Observe func(event state.Event, budget int64)
}

// run is one invocation's work on one run.
type run struct {
	Request
	task *taskspec.Task

	repo *git.Repo

	findSecrets sync.Once
	secrets     *secret.Set

	// store is nil in a dry run.
	store *state.Store
	// record runs ahead of saved, the copy that the store holds.
	record, saved state.Run

	workspace *audit.Workspace
	// owned is set once the workspace is known to hold only what we put there.
	owned    bool
	material *material
	codex    *appserver.Codex
	worker   *worker
}

// Run runs a task, continues its run, or returns its stored result.
func Run(ctx context.Context, request Request) *Result {
	r := &run{Request: request}
	defer r.close()
	if err := r.load(ctx); err != nil {
		return r.refuse(ctx, err)
	}
	if err := r.begin(r.task.RunID()); err != nil {
		return r.refuse(ctx, err)
	}
	if r.record.State.Final() {
		return storedResult(r.store, &r.record)
	}
	return r.execute(ctx, r.drive)
}

// drive is the run from top to bottom. It returns nil for READY. A resumed run
// enters at the top too: each step asks the record what is left to do.
func (r *run) drive(ctx context.Context) error {
	if r.record.State == state.CodexRunning {
		if err := r.recoverTurn(ctx); err != nil {
			return err
		}
	}
	if err := r.prepare(ctx); err != nil {
		return err
	}
	for {
		if r.wantsTurn() {
			if err := r.preflight(ctx); err != nil {
				return err
			}
			if err := r.baseline(ctx); err != nil {
				return err
			}
			if err := r.turn(ctx); err != nil {
				return err
			}
		}
		failure := r.judge(ctx)
		if !r.mayRepair(failure) {
			return failure
		}
		if err := r.orderRepair(failure); err != nil {
			return err
		}
	}
}

// wantsTurn reports whether a turn is the run's next step.
func (r *run) wantsTurn() bool {
	first := !r.recorded() || r.record.State == state.Created || r.record.State == state.Prepared
	return !r.record.Check && (first || r.record.Attempt.Repair != "")
}

// execute runs the steps under the time limit and the watchdog, and records how they ended.
func (r *run) execute(ctx context.Context, steps func(context.Context) error) *Result {
	ctx, cancel := r.withTimeLimit(ctx)
	defer cancel()

	owner := r.owner()
	if r.recorded() {
		if err := proc.Reap(owner + "/"); err != nil {
			return r.refuse(ctx, err)
		}
		r.record.Stop = nil
		if err := r.save(state.KindResumed, "going on from %s", r.record.State); err != nil {
			return r.refuse(ctx, err)
		}
	}
	guarded, release, err := proc.Guard(ctx, owner)
	if err != nil {
		return r.refuse(ctx, err)
	}
	defer release()
	err = steps(guarded)
	r.dismissWorker()
	return r.finish(guarded, err)
}

func (r *run) withTimeLimit(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, r.task.Limits.Runtime(),
		fault.New(fault.RuntimeExceeded, "the limit of %g minutes ran out", r.task.Limits.MaxRuntimeMinutes).
			WithHint("raise limits.max_runtime_minutes, or narrow the task"))
}

// Interrupted is the cause with which a signal cancels a run's context.
func Interrupted(signal syscall.Signal) error {
	stop := fault.New(fault.Cancelled, "stopped by a signal (%v)", signal).WithHint("run the same command to go on")
	stop.Retryable, stop.Signal = true, signal
	return stop
}
