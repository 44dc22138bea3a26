package controller

import (
	"testing"

	"github.com/stretchr/testify/require"

	"litectrl/internal/fault"
	"litectrl/state"
	"litectrl/taskspec"
)

func TestNext(t *testing.T) {
	t.Parallel()
	script := [][]string{{"true"}}
	var (
		plain      = taskspec.Task{Verify: script}
		mustFail   = taskspec.Task{Verify: script, Baseline: "must_fail"}
		mustPass   = taskspec.Task{Verify: [][]string{{"a"}, {"b"}}, Baseline: "must_pass"}
		scripted   = taskspec.Task{Verify: script, BeforeTurn: script, AfterTurn: script}
		ifNeeded   = taskspec.Task{Verify: script, BeforeTurn: script, AfterTurn: script, Turn: "if_needed"}
		regression = taskspec.Task{Verify: script, RegressionTests: []taskspec.Pattern{"t"}}

		fresh     = situation{checkedOut: true}
		admitted  = situation{checkedOut: true, admitted: true}
		used      = situation{checkedOut: true, admitted: true, installed: true}
		pristine  = situation{checkedOut: true, admitted: true, installed: true, pristine: true}
		noLogin   = situation{checkedOut: true, installed: true, pristine: true}
		red       = &state.Baseline{Failure: "it failed"}
		captured  = state.Attempt{Patch: "p"}
		audited   = state.Attempt{Patch: "p", Audited: true}
		verified  = state.Attempt{Patch: "p", Audited: true, Verified: true}
		toRepair  = state.Attempt{Patch: "p", Audited: true, Repair: "it failed"}
		violating = state.Attempt{Patch: "p", Violations: []state.Violation{{Path: "x"}}}
	)
	for name, c := range map[string]struct {
		task   taskspec.Task
		record state.Run
		now    situation
		want   step
	}{
		"a new run":                          {plain, state.Run{}, situation{}, "checkout"},
		"a turn that is on record":           {plain, state.Run{State: "CODEX_RUNNING", Turns: 1}, situation{}, "capture"},
		"the login comes before set-up":      {mustFail, state.Run{}, fresh, "preflight"},
		"set-up comes before the baseline":   {mustFail, state.Run{}, admitted, "set-up"},
		"the baseline":                       {mustFail, state.Run{}, pristine, "baseline"},
		"a baseline that was cut short":      {mustPass, state.Run{Baseline: &state.Baseline{Commands: []state.Command{{}}}}, pristine, "baseline"},
		"a baseline that did not fail":       {mustFail, state.Run{Baseline: &state.Baseline{Commands: []state.Command{{}}}}, pristine, "baseline"},
		"the turn shares that set-up":        {mustFail, state.Run{Baseline: red}, used, "turn"},
		"an earlier patch comes first":       {mustFail, state.Run{Baseline: red, MayReuse: true}, used, "reuse"},
		"a patch to start from":              {plain, state.Run{Start: &state.Start{}}, admitted, "start patch"},
		"a reused patch is only judged":      {scripted, state.Run{Start: &state.Start{Applied: true, Reused: true}, Attempt: audited}, pristine, "verify"},
		"a start patch is audited first":     {scripted, state.Run{Start: &state.Start{Applied: true}, Attempt: captured}, pristine, "audit"},
		"before_turn":                        {scripted, state.Run{}, used, "before_turn"},
		"a turn that is always due":          {scripted, state.Run{BeforeTurnDone: true, Attempt: audited}, used, "turn"},
		"no login unless a turn is needed":   {ifNeeded, state.Run{}, noLogin, "before_turn"},
		"after_turn without a turn":          {ifNeeded, state.Run{BeforeTurnDone: true, Attempt: audited}, noLogin, "after_turn"},
		"a turn is needed":                   {ifNeeded, state.Run{BeforeTurnDone: true, Attempt: toRepair}, noLogin, "preflight"},
		"after_turn comes before the audit":  {scripted, state.Run{Turns: 1, BeforeTurnDone: true, Attempt: captured}, used, "after_turn"},
		"no script on a patch out of scope":  {scripted, state.Run{Turns: 1, BeforeTurnDone: true, Attempt: violating}, used, "audit"},
		"an empty patch is audited too":      {plain, state.Run{Turns: 1}, used, "audit"},
		"checks never run in a used tree":    {plain, state.Run{Turns: 1, Attempt: audited}, used, "set-up"},
		"verify":                             {plain, state.Run{Turns: 1, Attempt: audited}, noLogin, "verify"},
		"a repair goes on in the same tree":  {plain, state.Run{Turns: 1, Attempt: toRepair}, used, "turn"},
		"a resumed repair needs set-up":      {plain, state.Run{Turns: 1, Attempt: toRepair}, admitted, "set-up"},
		"a check has no baseline or scripts": {taskspec.Task{Baseline: "must_fail", BeforeTurn: script, AfterTurn: script}, state.Run{Check: true, Attempt: audited}, noLogin, "verify"},
		"a baseline for a check's proof":     {taskspec.Task{Baseline: "must_pass", RegressionTests: []taskspec.Pattern{"t"}}, state.Run{Check: true}, noLogin, "baseline"},
		"regression":                         {regression, state.Run{Turns: 1, Attempt: verified}, used, "regression"},
		"done":                               {plain, state.Run{Turns: 1, Attempt: verified}, fresh, "verdict"},
	} {
		require.Equal(t, c.want, next(&c.task, c.record, c.now), name)
	}
}

func TestMayRepair(t *testing.T) {
	t.Parallel()
	task := &taskspec.Task{Limits: taskspec.Limits{TokenBudget: 10, MaxRepairs: 1}}
	violating := state.Attempt{Violations: []state.Violation{{Path: "x"}}}
	for name, c := range map[string]struct {
		record state.Run
		reason fault.Reason
		want   bool
	}{
		"a failed check":                  {state.Run{Turns: 1}, "VERIFY_FAILED", true},
		"a failed check before any turn":  {state.Run{}, "VERIFY_FAILED", true},
		"an unproven test":                {state.Run{Turns: 1}, "REGRESSION_UNPROVEN", true},
		"the model's violation":           {state.Run{Turns: 1, Attempt: violating}, "SCOPE_VIOLATION", true},
		"a script's violation":            {state.Run{Attempt: violating}, "SCOPE_VIOLATION", false},
		"a patch that does not apply":     {state.Run{Turns: 1}, "SCOPE_VIOLATION", false},
		"a model that gave up":            {state.Run{Turns: 1}, "TASK_BLOCKED", false},
		"no repairs left":                 {state.Run{Turns: 2}, "VERIFY_FAILED", false},
		"no tokens left":                  {state.Run{Turns: 1, Usage: state.Usage{Total: 10}}, "VERIFY_FAILED", false},
		"a turn that changed nothing":     {state.Run{Turns: 1, Earlier: []state.Attempt{{}}}, "VERIFY_FAILED", false},
		"a check, which never has a turn": {state.Run{Check: true}, "VERIFY_FAILED", false},
	} {
		c.record.State = state.VerifyRunning
		require.Equal(t, c.want, mayRepair(task, c.record, c.reason), name)
	}
}
