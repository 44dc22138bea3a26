package controller

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"litectrl/audit"
	"litectrl/controller/sandbox"
	"litectrl/controller/workspace"
	"litectrl/internal/fault"
	"litectrl/internal/text"
	"litectrl/state"
)

// setUp resets the tree to the base plus the patch, and installs its dependencies.
// If that fails twice and works on the base, the failure is the patch's.
func (r *run) setUp(ctx context.Context) error {
	record := r.journal.Record()
	patch, err := r.patch()
	if err != nil {
		return err
	}
	// A patch that is out of scope is not run. Its repair gets the base's dependencies.
	if len(record.Attempt.Violations) > 0 {
		patch = workspace.Patch{}
	}
	inAttempt := func(run *state.Run, ran []state.Command) { run.Attempt.Setup = ran }
	failure := r.install(ctx, patch, "setup", inAttempt)
	if !fault.Is(failure, fault.SetupFailed) || patch == (workspace.Patch{}) {
		return failure
	}
	r.journal.Log(state.KindNote, "set-up runs once more, from a clean tree")
	failure = r.install(ctx, patch, "setup", inAttempt)
	if !fault.Is(failure, fault.SetupFailed) {
		return failure
	}

	err = r.install(ctx, workspace.Patch{}, "base-setup", func(run *state.Run, ran []state.Command) {
		if lastFailed(ran) != nil {
			run.Attempt.Setup = ran
		}
	})
	if err := cmp.Or(err, r.workspace.Unseal()); err != nil || needs[nextWork(r.task, record)] != pristineTree {
		return err // edits go on with the base's dependencies
	}
	if err := r.forEdits(ctx); err != nil {
		return err
	}
	if err := r.journal.Commit(state.KindStep, "set-up fails only with the patch", func(run *state.Run) { run.Attempt.Verification = run.Attempt.Setup }); err != nil {
		return err
	}
	return fault.New(fault.VerifyFailed, "%v; it succeeds without the patch", failure).WithHint("read its log and the patch")
}

// install runs set-up once, in a tree that holds the patch and nothing ignored. Its own
// failure is SETUP_FAILED, and leaves the tree unsealed, so that the next try starts afresh.
func (r *run) install(ctx context.Context, patch workspace.Patch, name string, record func(*state.Run, []state.Command)) error {
	w := r.workspace
	if w.Installed() {
		w.RequireReset()
	}
	err := w.ForSetUp(ctx, patch)
	if err != nil {
		return err
	}
	if len(r.task.Setup) > 0 {
		began := time.Now()
		if err := r.runSetUp(ctx, w.Content(), series{name: name, commands: r.task.Setup, network: sandbox.Online, save: record}); err != nil {
			w.RequireReset()
			return err
		}
		if patch == (workspace.Patch{}) {
			err = w.Sandbox.KeepCaches(ctx)
		}
		if err := cmp.Or(err, w.Seal(ctx)); err != nil {
			return err
		}
		r.journal.Log(state.KindStep, fmt.Sprintf("set-up took %v", time.Since(began).Round(time.Millisecond)))
	}
	w.MarkInstalled()
	return nil
}

func (r *run) runSetUp(ctx context.Context, before *audit.Diff, s series) error {
	if err := cmp.Or(findPrograms(r.workspace, r.task, s.commands[:1]), r.workspace.Unseal()); err != nil {
		return err
	}
	failed, err := r.runSeries(ctx, s)
	if err != nil {
		return err
	}
	if failed != nil {
		return fault.New(fault.SetupFailed, "set-up failed: %s", describe(failed)).
			WithHint("%s", r.hint(failed, s.network, "read its log, fix the cause and run the same command"))
	}

	const notIgnored = "add what set-up installs to the repository's .gitignore"
	after, err := r.workspace.AcceptOutput(ctx, before)
	if fault.Is(err, fault.LimitExceeded) {
		return fault.New(fault.SetupFailed, "set-up installed files that the repository does not ignore: %v", err).WithHint(notIgnored)
	} else if err != nil {
		return err
	}
	changed := after.Since(before)
	if tracked := slices.DeleteFunc(slices.Clone(changed), func(path string) bool { return !r.workspace.Base.Has(path) }); len(tracked) > 0 {
		return fault.New(fault.SetupFailed, "set-up changed repository content: %s", text.Some(tracked)).
			WithHint("use a command that leaves tracked files alone, such as `npm ci` in place of `npm install`, or move it to before_turn")
	}
	if len(changed) > 0 {
		return fault.New(fault.SetupFailed, "set-up installed files that the repository does not ignore: %s", text.Some(changed)).WithHint(notIgnored)
	}
	return nil
}
