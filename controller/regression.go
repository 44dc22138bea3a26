package controller

import (
	"cmp"
	"context"
	"slices"

	"litectrl/controller/workspace"
	"litectrl/internal/fault"
	"litectrl/state"
	"litectrl/taskspec"
)

// regression proves that the patch's tests fail without the rest of it.
func (r *run) regression(ctx context.Context) error {
	content, _, err := r.forChecks(ctx)
	if err != nil {
		return err
	}
	tests := content.Only(func(path string) bool {
		return slices.ContainsFunc(r.task.RegressionTests, func(pattern taskspec.Pattern) bool { return pattern.Match(path) })
	})
	if len(tests.Changes) == 0 {
		return unproven("the patch changes no file that regression_tests covers")
	}
	onlyTests, err := r.workspace.WritePatch(ctx, tests, r.journal.Evidence(r.evidenceName("regression.diff")))
	if err != nil {
		return err
	}
	failure := r.failsWith(ctx, onlyTests)
	r.workspace.RequireReset()
	if _, _, err := r.forChecks(ctx); err != nil || failure != nil {
		return cmp.Or(err, failure)
	}
	return r.journal.Commit(state.KindStep, "the regression tests fail without the fix", func(run *state.Run) { run.Attempt.RegressionProven = true })
}

func (r *run) failsWith(ctx context.Context, onlyTests workspace.Patch) error {
	record := func(run *state.Run, ran []state.Command) { run.Attempt.Regression = ran }
	err := r.install(ctx, onlyTests, "regression-setup", record)
	switch {
	case fault.Is(err, fault.SetupFailed) && r.retried != stepRegression:
		return errAgain
	case fault.Is(err, fault.SetupFailed), fault.Is(err, fault.ScopeViolation):
		return unproven("the tests cannot be run without the rest of the patch: %v", err)
	case err != nil:
		return err
	}
	if err := r.workspace.Unseal(); err != nil {
		return err
	}
	failed, err := r.runOrRetry(ctx, stepRegression, r.checks("regression", record))
	switch {
	case err != nil:
		return err
	case failed == nil:
		return unproven("verify passes with the new tests and without the fix")
	case r.killed(failed) || didNotStart(failed):
		return unproven("without the fix %s, which is not a failing test", describe(failed))
	}
	return nil
}

func unproven(format string, args ...any) error {
	return fault.New(fault.RegressionUnproven, format, args...).WithHint("the patch needs a test, in a file that regression_tests covers, that fails without the fix")
}
