package controller

import (
	"litectrl/state"
	"litectrl/taskspec"
)

// step is one step of a run, by the name that events and progress give it.
type step string

const (
	stepCapture    step = "capture"
	stepCheckout   step = "checkout"
	stepPreflight  step = "preflight"
	stepSetUp      step = "set-up"
	stepBaseline   step = "baseline"
	stepReuse      step = "reuse"
	stepStart      step = "start patch"
	stepBeforeTurn step = "before_turn"
	stepTurn       step = "turn"
	stepAfterTurn  step = "after_turn"
	stepAudit      step = "audit"
	stepVerify     step = "verify"
	stepRegression step = "regression"
	stepVerdict    step = "verdict"
)

// need is what set-up must provide before a step.
type need int

const (
	// dependencies are installed, whatever has run in the tree since.
	dependencies need = iota + 1
	// pristineTree holds exactly the patch, and only set-up has run in it.
	pristineTree
)

// needs lists the steps that set-up comes before. Regression does its own, on another patch.
var needs = map[step]need{
	stepBeforeTurn: dependencies, stepTurn: dependencies, stepAfterTurn: dependencies,
	stepBaseline: pristineTree, stepVerify: pristineTree,
}

// situation is what this invocation has at hand. Unlike the record, it is lost in a crash.
type situation struct {
	checkedOut bool
	// admitted is set while an app-server that has passed the preflight waits for its turn.
	admitted bool
	// installed is set once set-up has passed in the tree. Pristine means that it
	// did so on the attempt's patch, and that nothing else has run since.
	installed, pristine bool
}

func (r *run) situation() situation {
	if !r.checkedOut {
		return situation{}
	}
	return situation{true, r.admitted, r.workspace.Installed(), r.workspace.Pristine(r.journal.Record().Attempt.PatchSHA256)}
}

// next chooses the step: the work that the record lacks, or else what that work needs first.
func next(task *taskspec.Task, record state.Run, now situation) step {
	work := nextWork(task, record)
	switch {
	case record.State == state.CodexRunning:
		return stepCapture
	case !now.checkedOut:
		return stepCheckout
	case !now.admitted && turnIsComing(task, record):
		return stepPreflight
	case needs[work] == dependencies && !now.installed, needs[work] == pristineTree && !now.pristine:
		return stepSetUp
	default:
		return work
	}
}

// nextWork returns the first piece of work that the record does not show as done.
func nextWork(task *taskspec.Task, record state.Run) step {
	attempt := record.Attempt
	// A patch that is only judged gets no scripts and no turn.
	judgeOnly := record.Check || isReusing(record)
	unaudited := !attempt.Audited && (attempt.Patch != "" || record.Turns > 0 || record.Check)
	beforeTurnDue := len(task.BeforeTurn) > 0 && !record.BeforeTurnDone && !judgeOnly
	afterTurnDue := len(task.AfterTurn) > 0 && !attempt.AfterTurnDone && !judgeOnly
	// A check has a baseline only for the regression proof, which means nothing on a base that fails.
	hasBaseline := !record.Check || len(task.RegressionTests) > 0
	switch {
	case attempt.Repair != "":
		return stepTurn
	case hasBaseline && record.Turns == 0 && !baselineHolds(task, record.Baseline):
		return stepBaseline
	case record.MayReuse:
		return stepReuse
	case record.Start != nil && !record.Start.Applied:
		return stepStart
	case afterTurnDue && record.Turns > 0 && len(attempt.Violations) == 0:
		return stepAfterTurn // before the audit, which clears what the turn left
	case unaudited:
		return stepAudit
	case beforeTurnDue:
		return stepBeforeTurn
	case record.Turns == 0 && !judgeOnly && task.Turn != taskspec.IfNeeded:
		return stepTurn
	case afterTurnDue:
		return stepAfterTurn
	case !attempt.Verified:
		return stepVerify
	case len(task.RegressionTests) > 0 && !attempt.RegressionProven:
		return stepRegression
	default:
		return stepVerdict
	}
}

// turnIsComing reports whether the run needs a login, a model and quota.
func turnIsComing(task *taskspec.Task, record state.Run) bool {
	return record.Attempt.Repair != "" || record.Turns == 0 && !record.Check && task.Turn != taskspec.IfNeeded
}

// isReusing reports whether the attempt is an earlier run's READY patch.
func isReusing(record state.Run) bool { return record.Start != nil && record.Start.Reused }

func baselineHolds(task *taskspec.Task, baseline *state.Baseline) bool {
	switch {
	case task.Baseline == "":
		return true
	case baseline == nil:
		return false
	case task.Baseline == taskspec.MustFail:
		return baseline.Failure != ""
	default:
		return len(baseline.Commands) == len(task.Verify) && lastFailed(baseline.Commands) == nil
	}
}
