package controller

import (
	"context"

	"litectrl/internal/fault"
	"litectrl/state"
)

// setup installs the dependencies in a workspace that holds nothing ignored.
// Its own failure is SETUP_FAILED. The workspace stays unsealed, so that a
// later invocation starts afresh.
func (r *run) setup(ctx context.Context, when phase, ran *[]state.Command) error {
	if len(r.task.Setup) == 0 {
		return nil
	}
	before, err := r.workspace.Current(ctx)
	if err != nil {
		return err
	}
	if err := r.workspace.Unseal(); err != nil {
		return err
	}
	failed, err := r.runCommands(ctx, when, r.task.Setup, ran, nil)
	if err != nil {
		return err
	}
	if failed != nil {
		return fault.New(fault.SetupFailed, "set-up failed: %s", describe(failed)).
			WithHint("%s", r.mend(failed, "read its log, mend the cause and run the same command"))
	}

	const notIgnored = "add what set-up installs to the repository's .gitignore"
	after, err := r.workspace.Current(ctx)
	if fault.Is(err, fault.LimitExceeded) {
		return fault.New(fault.SetupFailed, "set-up installed files that the repository does not ignore: %v", err).WithHint(notIgnored)
	} else if err != nil {
		return err
	}
	var modified, installed []string
	for _, path := range after.Since(before) {
		if r.workspace.Base.Has(path) {
			modified = append(modified, path)
		} else {
			installed = append(installed, path)
		}
	}
	switch {
	case len(modified) > 0:
		return fault.New(fault.SetupFailed, "set-up changed repository content: %s", some(modified)).
			WithHint("use a command that leaves tracked files alone, such as `npm ci` in place of `npm install`")
	case len(installed) > 0:
		return fault.New(fault.SetupFailed, "set-up installed files that the repository does not ignore: %s", some(installed)).WithHint(notIgnored)
	}
	return nil
}

// setupBase makes the workspace the base commit with its dependencies installed.
func (r *run) setupBase(ctx context.Context) error {
	if err := r.workspace.Reset(ctx); err != nil {
		return err
	}
	if r.record.Turns == 0 && !r.record.Check {
		return r.setup(ctx, setupPhase, &r.record.Attempt.Setup)
	}
	// The attempt keeps the set-up that ran on its patch, unless this one fails.
	var ran []state.Command
	err := r.setup(ctx, baseSetupPhase, &ran)
	if err != nil {
		r.record.Attempt.Setup = ran
	}
	return err
}

// setupPatched installs the dependencies of the patched workspace. A failure
// that the base does not share is the patch's, and so a failed verification.
func (r *run) setupPatched(ctx context.Context) error {
	attempt := &r.record.Attempt
	failure := r.setup(ctx, setupPhase, &attempt.Setup)
	if !fault.Is(failure, fault.SetupFailed) {
		return failure
	}
	if err := r.setupBase(ctx); err != nil {
		return err
	}
	if err := r.restore(ctx); err != nil {
		return err
	}
	attempt.Verification = attempt.Setup
	return fault.New(fault.VerifyFailed, "%v; it succeeds without the patch", failure).WithHint("read its log and the patch")
}
