package e2e

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"litectrl/controller"
	"litectrl/internal/fault"
	"litectrl/state"
	"litectrl/taskspec"
)

// setUps counts the runs of set-up that a result's progress shows.
func (o outcome) setUps() int { return strings.Count(o.stderr, " set-up took ") }

func TestSetUpRunsOnceBeforeTheFirstTurnAndOnceAfterEach(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		sent := r.tap(false)
		r.task.Setup, r.task.Baseline = commands("mkdir ignored; cp src/a.txt ignored/dependency"), taskspec.MustFail
		require.Equal(r, 2, r.run().ready().setUps())
		require.Equal(r, 1, strings.Count(r.read(sent), `"initialize"`))

		r.task.TaskID = "repaired"
		r.allowRepairs(1, "", miss, "cat ignored/*; git status --porcelain; "+fix)
		r.task.Verify = commands("echo built > ignored/output; touch stray; echo x >> README.md; " + loudCheck + "; rm stray; git restore README.md")
		o := r.run().ready()
		require.Equal(r, 3, o.setUps())
		require.Equal(r, 3, strings.Count(r.read(sent), `"initialize"`), "one app-server for each turn")
		require.Contains(r, r.model.printed(), `"almost`+"\nbuilt\n M src/a.txt\n\"", "the repair goes on in the tree that was verified")

		require.Len(r, regexp.MustCompile(`"step":"set-up","message":"setup: exit 0[^\n]*"duration_ms":\d+`).FindAllString(r.litectrl("events", "repaired").stdout, -1), 3)
		require.Equal(r, 3, strings.Count(r.litectrl("report", "repaired").stdout, "<th>set-up<"))
	})
}

func TestScriptedEditNeedsNoTurnAndNoLogin(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		r.configure("", "requires_openai_auth = true\n")
		r.task.Turn, r.task.BeforeTurn, r.task.AfterTurn = "if_needed", commands("echo FIXED > src/a.txt"), commands("sed -i s/FIXED/fixed/ src/a.txt")
		o := r.run().ready()
		require.Equal(r, "fixed\n", r.read(r.patched(o)+"/src/a.txt"))
		require.Len(r, o.BeforeTurn, 1)
		require.Len(r, o.AfterTurn, 1)
		require.Zero(r, o.Turns)
		require.Zero(r, r.run("--dry-run").code)

		r.task.BeforeTurn, r.task.Verify = commands("true"), commands("true")
		r.run().stopped(fault.NoChanges, 1)
		r.task.Verify = commands("false")
		r.run().stopped(fault.NotLoggedIn, 3)
		r.task.Turn, r.task.Verify = "always", commands("true")
		r.run().stopped(fault.NotLoggedIn, 3)
		require.Empty(r, r.model.seen())
	})
}

func TestModelFixesWhatAScriptBroke(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		r.commit(files{"src/lock": "v1\n"})
		r.task.Turn, r.task.Setup, r.task.BeforeTurn = "if_needed", commands("mkdir ignored; cp src/lock ignored/installed"), commands("echo v2 > src/lock")
		r.task.Verify = commands(loudCheck)
		r.model.does("grep v2 ignored/installed && " + fix)
		o := r.run().ready()
		require.Equal(r, []string{"src/a.txt", "src/lock"}, o.ChangedPaths)
		require.Equal(r, 1, o.Turns)
		require.Regexp(r, `(?s)<diff_so_far>.*\+v2.*<failure>.*got broken`, r.model.prompts()[0])

		r.task.Turn = "always"
		r.run().ready()
		require.NotContains(r, r.model.prompts()[1], "<failure>")

		// Without set-up the checks lack what the script downloaded, and no turn could help.
		r.task.Turn, r.task.Setup, r.task.Verify = "if_needed", nil, commands("echo 'dial tcp: lookup example.invalid: no such host'; exit 1")
		require.Contains(r, r.run().stopped(fault.SetupFailed, 3).Hint, "add a setup command")
		require.Equal(r, 2, r.model.turns())
	})
}

func TestScriptsAreAuditedLikeTheModel(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		const stray = "echo x >> README.md"
		r.task.BeforeTurn, r.task.Limits.MaxRepairs = commands(stray), 1
		o := r.run().stopped(fault.ScopeViolation, 1)
		require.Equal(r, []controller.Violation{{Path: "README.md", Why: "outside write_paths", By: "before_turn"}}, o.Violations)
		require.Contains(r, o.Message, "before_turn made changes")
		r.task.BeforeTurn = commands("exit 4")
		require.Equal(r, 4, r.run().stopped(fault.SetupFailed, 3).BeforeTurn[0].ExitCode)
		require.Empty(r, r.model.seen())

		r.task.BeforeTurn, r.task.AfterTurn, r.task.Limits.MaxRepairs = nil, commands(stray), 0
		require.EqualValues(r, "after_turn", r.run().stopped(fault.ScopeViolation, 1).Violations[0].By)
		r.task.AfterTurn = commands("true")
		r.model.does(stray)
		require.EqualValues(r, "model", r.run().stopped(fault.ScopeViolation, 1).Violations[0].By)
	})
}

func TestAfterTurnSavesARepairAndCanBeRepaired(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		r.task.AfterTurn = commands(`test -e model.log && ! grep 'syntax error' src/a.txt && sed -i 's/ *$//' src/a.txt`)
		r.task.Verify, r.task.Limits.MaxRepairs = commands("grep -x fixed src/a.txt"), 1
		r.model.does("touch model.log; echo 'fixed  ' > src/a.txt")
		require.Equal(r, 1, r.run().ready().Turns)

		r.task.Goal = "Again."
		r.model.does("", "touch model.log; echo syntax error > src/a.txt", "echo 'fixed  ' > src/a.txt")
		o := r.run().ready()
		require.EqualValues(r, "VERIFY_FAILED", o.Earlier[0].Reason)
		require.Regexp(r, `(?s)<failure>\nafter_turn failed.*\nsyntax error\n`, r.model.prompts()[2])
	})
}

func TestKilledScriptRunsAgainFromTheStoredPatch(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		script := commands("echo line >> src/log; " + hold)
		r.task.BeforeTurn = script
		r.crashAtGate(state.Prepared)
		require.Equal(r, "line\n", r.read(r.patched(r.run().ready())+"/src/log"))
		r.task.TaskID, r.task.BeforeTurn, r.task.AfterTurn = "after", nil, script
		r.crashAtGate(state.CodexComplete)
		require.Equal(r, "line\n", r.read(r.patched(r.run().ready())+"/src/log"))
		require.Equal(r, 2, r.model.turns())
	})
}

func TestRegressionTests(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		r.commit(files{"src/tests/old": "true\n"})
		r.task.RegressionTests, r.task.Setup = []taskspec.Pattern{"src/tests/**"}, commands("cp src/a.txt built.log")
		r.task.Verify = commands("for test in src/tests/*; do sh $test || exit; done")
		const realTest = "; echo 'grep fixed built.log' > src/tests/new"
		r.model.does(fix + realTest)
		o := r.run().ready()
		require.Len(r, o.Baseline, 1, "must_pass is implied")
		require.Equal(r, 1, o.Regression[0].ExitCode)
		require.Equal(r, "fixed\n", r.read(string(o.Workspace)+"/src/a.txt"))

		for test, says := range map[string]string{
			"": "changes no file",
			"; echo 'grep fixed built.log || ! echo compile: signal: killed' > src/tests/new": "code 1, which is not",
			"; echo true > src/tests/new":                                        "passes with the new tests",
			"; touch src/tool; chmod +x src/tool; echo src/tool > src/tests/new": "code 127",
			"; echo 'grep fixed built.log || kill -9 $$' > src/tests/new":        "code 137",
		} {
			r.task.Goal += "!"
			r.model.does(fix + test)
			require.Contains(r, r.run().stopped(fault.RegressionUnproven, 1).Message, says)
		}
		r.task.Limits.MaxRepairs = 1
		r.model.does("if grep fixed src/a.txt; then true" + realTest + "; else " + fix + "; fi")
		require.Equal(r, 2, r.run().ready().Turns)
		r.task.Baseline = taskspec.MustFail
		r.run().stopped(fault.InvalidTask, 2)
	})
}

func TestFailingBaseIsNoRegressionProofInACheck(t *testing.T) {
	r := onNewest(t)
	r.commit(files{"src/tests/old": "true\n"})
	r.task.RegressionTests, r.task.Verify = []taskspec.Pattern{"src/tests/**"}, commands("for test in src/tests/*; do sh $test || exit; done")
	r.model.does(fix + "; echo 'grep fixed src/a.txt' > src/tests/new")
	r.run().ready()
	require.Equal(r, 1, r.litectrl("check", "task").ready().Regression[0].ExitCode)
	r.commit(files{"src/tests/other": "grep fixed src/a.txt\n"})
	r.litectrl("check", "task", "--base", "main").stopped(fault.BaselineMismatch, 1)
}

func TestTurnAfterAScriptIsToldTheBaselinesFailure(t *testing.T) {
	r := onNewest(t)
	r.task.Baseline, r.task.Verify, r.task.BeforeTurn = taskspec.MustFail, commands("echo got $(cat src/a.txt); "+isFixed), commands("echo x > src/b")
	r.run().ready()
	require.Regexp(r, `<failure>\nWithout the diff so far, .*\ngot broken\n`, r.model.prompts()[0])
}
