package controller

import (
	"cmp"
	"context"

	"litectrl/appserver"
	"litectrl/controller/prompt"
	"litectrl/controller/sandbox"
	"litectrl/taskspec"
)

// Worker is an app-server for one turn, in its sandbox.
type Worker struct {
	// These are set once Wait has returned. Server is nil if Codex did not start.
	Codex     *appserver.Codex
	Server    *appserver.Server
	Admission appserver.Admission

	sandbox *sandbox.Model
	admit   func(context.Context) error
	ready   chan struct{}
	cancel  context.CancelFunc
	err     error
}

// StartWorker starts Codex, and checks login, model and quota in the background.
// Later holds the models of later turns.
func (m Machine) StartWorker(ctx context.Context, box *sandbox.Sandbox, choice appserver.Choice, later ...appserver.Choice) *Worker {
	w := &Worker{ready: make(chan struct{})}
	ctx, w.cancel = context.WithCancel(ctx)
	w.admit = func(ctx context.Context) (err error) {
		w.Admission, err = w.Server.Admit(ctx, m.MaxQuotaPercent, choice, later...)
		return err
	}
	var options appserver.Options
	w.sandbox, options, w.err = box.ForModel()
	options.ClientVersion = m.Version
	w.Codex = box.Codex
	if w.err == nil && w.Codex == nil {
		w.Codex, w.err = m.locateCodex()
	}
	go func() {
		defer close(w.ready)
		if w.err == nil {
			w.Server, w.err = w.Codex.Start(ctx, options)
		}
		if w.err == nil {
			w.err = w.admit(ctx)
		}
	}()
	return w
}

// Wait returns nil once a turn is admitted, or why none is.
func (w *Worker) Wait() error {
	<-w.ready
	return w.err
}

// Probe proves that a command runs in the sandbox of the turn, on the tree as it now stands.
func (w *Worker) Probe(ctx context.Context) error {
	if err := w.sandbox.Enter(); err != nil {
		return err
	}
	return w.Server.Probe(ctx, w.sandbox.Probe())
}

// startThread is the last thing before a turn that costs nothing. It returns
// the sources of the user's own instructions to the model.
func (w *Worker) startThread(ctx context.Context, task *taskspec.Task) ([]string, error) {
	if err := w.sandbox.Enter(); err != nil {
		return nil, err
	}
	// Each of the two starts a sandbox, which takes about 25 ms.
	probed := make(chan error, 1)
	go func() { probed <- w.Server.Probe(ctx, w.sandbox.Probe()) }()
	thread := w.sandbox.Thread()
	thread.Model, thread.ServiceTier = w.Admission.Model, w.Admission.ServiceTier
	if task.Model.Instructions == taskspec.Lean {
		thread.Instructions = prompt.LeanInstructions
	}
	instructions, err := w.Server.StartThread(ctx, thread)
	return instructions, cmp.Or(<-probed, err)
}

// Close ends Codex and all that it started. It may be called more than once.
func (w *Worker) Close() {
	w.cancel()
	<-w.ready
	if w.Server != nil {
		w.Server.Close()
	}
	w.sandbox.Close()
}

// modelChoices returns the model of the turn that follows those taken, and that of the repairs after it.
func modelChoices(task *taskspec.Task, turnsTaken int) (choice appserver.Choice, later []appserver.Choice) {
	first := appserver.Choice{ID: task.Model.ID, Effort: task.Model.Effort, ServiceTier: task.Model.ServiceTier}
	repair := first
	if other := task.Model.Repair; other.ID != "" {
		repair.ID, repair.Effort = other.ID, other.Effort
	} else {
		repair.Effort = cmp.Or(other.Effort, first.Effort)
	}
	switch {
	case turnsTaken > 0:
		return repair, nil
	case repair != first:
		return first, []appserver.Choice{repair}
	default:
		return first, nil
	}
}
