package controller

import (
	"context"

	"litectrl/controller/sandbox"
	"litectrl/internal/fault"
	"litectrl/internal/text"
	"litectrl/state"
)

// verify passes only if every command passes on exactly the base plus the patch.
func (r *run) verify(ctx context.Context) error {
	err := r.journal.Commit(state.KindStep, "the changes are in scope", func(run *state.Run) { run.State, run.Attempt.Verification = state.VerifyRunning, nil })
	if err != nil {
		return err
	}
	checks := r.checks("verify", func(run *state.Run, ran []state.Command) { run.Attempt.Verification = ran })
	checks.passed = func(command state.Command) error { return r.requireNoMutation(ctx, command) }
	failed, err := r.runOrRetry(ctx, stepVerify, checks)
	record := r.journal.Record()
	switch {
	case err != nil:
		return err
	case failed != nil:
		return r.verifyFailure(record, failed, checks.network)
	case len(record.Attempt.ChangedPaths) == 0:
		return fault.New(fault.NoChanges, "nothing changed, and the checks pass").WithHint("there is nothing to do at this commit; no tokens were spent")
	}
	return r.journal.Commit(state.KindStep, "the checks passed", func(run *state.Run) { run.Attempt.Verified = true })
}

// mutation is a VERIFY_MUTATED with the changes. They are recorded with the verdict
// and no earlier, since a resume would take them for the patch's own violations.
type mutation struct {
	stop    *fault.Error
	changes []state.Violation
}

func (m *mutation) Error() string { return m.stop.Error() }
func (m *mutation) Unwrap() error { return m.stop }

func (r *run) requireNoMutation(ctx context.Context, command state.Command) error {
	content := r.workspace.Content()
	now, err := r.workspace.AcceptOutput(ctx, content)
	if err != nil {
		return err
	}
	paths := now.Since(content)
	if len(paths) == 0 {
		return nil
	}
	var mutated []state.Violation
	for _, path := range paths {
		mutated = append(mutated, state.Violation{Path: path, Why: "changed by verification", By: byVerify})
	}
	stop := fault.New(fault.VerifyMutated, "%s, but changed repository content: %s", describe(&command), text.Some(paths)).
		WithHint("use a command that only checks, move it to after_turn, or add its output to the repository's .gitignore")
	return &mutation{stop, mutated}
}

func (r *run) verifyFailure(record state.Run, failed *state.Command, network sandbox.Network) error {
	if record.Turns == 0 && record.BeforeTurnDone && len(r.task.Setup) == 0 && sandbox.LackedInternet(network, r.excerpt(*failed)) {
		// No turn could fix this, so none is paid for.
		return fault.New(fault.SetupFailed, "a check needs a download: %s", describe(failed)).
			WithHint("checks start from a clean tree, without what before_turn downloaded: add a setup command that downloads the dependencies")
	}
	advice := "read its log and the patch"
	if r.modelsWorkDiscarded(record.Attempt) {
		advice += "; what is in discarded_paths was removed before verification"
	}
	if !record.Check && r.task.Limits.MaxRepairs == 0 {
		advice += "; limits.max_repairs gives the model further tries"
	}
	return fault.New(fault.VerifyFailed, "%s", describe(failed)).WithHint("%s", r.hint(failed, network, advice))
}
