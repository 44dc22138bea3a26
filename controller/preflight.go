package controller

import (
	"cmp"
	"context"
	"sync"

	"litectrl/appserver"
	"litectrl/controller/confine"
	"litectrl/state"
	"litectrl/taskspec"
)

// worker is an app-server for one turn. Its fields are set when ready is closed.
type worker struct {
	// threaded says, once, whether to start the thread. Its sandbox puts
	// placeholders in the workspace, which must be finished by then.
	threaded chan bool
	ready    chan struct{}
	cancel   context.CancelFunc
	err      error

	server       *appserver.Server
	account      appserver.Account
	model, quota string
}

// summonWorker starts Codex, and asks in the background all that costs no token.
func (r *run) summonWorker(ctx context.Context) {
	w := &worker{threaded: make(chan bool, 1), ready: make(chan struct{})}
	ctx, w.cancel = context.WithCancel(ctx)
	r.worker = w
	if w.err = r.locateCodex(); w.err != nil {
		close(w.ready)
		return
	}
	policy, env := r.modelPolicy(), r.site().Env
	options := appserver.Options{Workspace: r.workspace.Tree, ClientVersion: r.Version}
	if !r.ExternalSandbox {
		options.Sandbox = new(sandboxOf(policy))
	}
	thread := appserver.Thread{Inherit: names(env), Set: policy.Set}
	if r.task.Model.Instructions == taskspec.Lean {
		thread.Instructions = leanInstructions
	}
	go func() {
		defer close(w.ready)
		if w.server, w.err = r.codex.Start(ctx, options); w.err == nil {
			w.err = w.admit(ctx, r.task.Model, r.MaxQuotaPercent, thread)
		}
	}()
}

func (w *worker) admit(ctx context.Context, model taskspec.Model, maxQuota float64, thread appserver.Thread) (err error) {
	var probing sync.WaitGroup
	var probeErr error
	probing.Go(func() { probeErr = w.server.Probe(ctx, []string{"/bin/sh", "-c", "true"}) })
	defer probing.Wait()

	if w.account, err = w.server.Account(ctx); err != nil {
		return err
	}
	if w.model, err = w.server.Model(ctx, w.account, model.ID, model.Effort); err != nil {
		return err
	}
	if w.quota, err = w.server.Quota(ctx, w.account, w.model, maxQuota); err != nil {
		return err
	}
	thread.Model = w.model
	select {
	case threaded := <-w.threaded:
		if threaded {
			err = w.server.StartThread(ctx, thread)
		}
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if probing.Wait(); probeErr != nil {
		return probeErr
	}
	return err
}

// preflight makes sure that a turn would not be wasted.
func (r *run) preflight(ctx context.Context) error {
	if err := r.awaitWorker(ctx, r.furnished()); err != nil {
		return err
	}
	w := r.worker
	r.log(state.KindStep, "Codex %s is ready: %s through %s; %s", w.server.Version, w.model, w.account.Kind, w.quota)
	if err := r.findFirstProgram(); err != nil {
		return err
	}
	if len(r.task.Setup) > 0 {
		return r.findPrograms(setupPhase, r.task.Setup)
	}
	return r.findPrograms(verifyPhase, r.task.Verify)
}

// awaitWorker returns when Codex is ready, with a thread if asked, or why it is not.
func (r *run) awaitWorker(ctx context.Context, threaded bool) error {
	if r.worker == nil {
		r.summonWorker(ctx)
	}
	w := r.worker
	w.threaded <- threaded
	if <-w.ready; w.server != nil {
		r.record.CodexVersion, r.record.Model = w.server.Version, cmp.Or(w.model, r.record.Model)
		for _, request := range w.server.TakeDeclined() {
			r.declined(request)
		}
	}
	return w.err
}

func (r *run) declined(request string) {
	r.log(state.KindDeclined, "declined a request from Codex: %s", request)
}

// dismissWorker ends Codex and all that it started.
func (r *run) dismissWorker() {
	if w := r.worker; w != nil {
		w.cancel()
		if <-w.ready; w.server != nil {
			w.server.Close()
		}
		r.worker = nil
	}
}

func (r *run) locateCodex() (err error) {
	if r.codex == nil {
		r.codex, err = appserver.Locate(r.CodexBin, environ())
	}
	return err
}

func (r *run) modelPolicy() confine.Policy {
	if r.ExternalSandbox {
		return r.site().Open()
	}
	return r.site().Model(len(r.task.Setup) > 0)
}

func sandboxOf(policy confine.Policy) appserver.Sandbox {
	return appserver.Sandbox{Write: policy.Write, Hide: policy.Hide, Network: policy.Network}
}
