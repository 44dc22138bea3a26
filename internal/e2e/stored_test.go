package e2e

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"litectrl/internal/fault"
	"litectrl/state"
	"litectrl/taskspec"
)

// The golden file is the documented result. Only what differs from run to run is replaced.
func TestResultIsTheGoldenOne(t *testing.T) {
	r := onNewest(t)
	r.task.Setup, r.task.Baseline, r.task.BeforeTurn, r.task.AfterTurn = commands("true"), taskspec.MustFail, commands("true"), commands("true")
	r.task.Verify, r.task.Limits.MaxRepairs = [][]string{{"grep", "-q", "fixed", "src/a.txt"}}, 1
	r.task.Model.Effort = "high"
	r.model.does(fix+"; touch x.log stray", "rm stray")
	o := r.run().ready()
	text := strings.NewReplacer(string(o.Workspace), "WORKSPACE", r.dir, "", string(o.RunID), "RUN", r.task.BaseSHA, "BASE").Replace(o.stdout)
	require.JSONEq(r, r.read("testdata/result.json"), regexp.MustCompile(`"duration_ms": \d+`).ReplaceAllString(text, `"duration_ms": 0`))
}

func TestStoredResultDoesNotDependOnHome(t *testing.T) {
	r := onNewest(t)
	first := r.run().ready()
	r.setenv("HOME=" + r.dir)
	require.Equal(r, first.stdout, r.run("--state-path", r.statePath()).stdout)
}

// Stored, this goal takes more than the largest task file.
func TestStoredTaskIsNotValidatedAgain(t *testing.T) {
	r := onNewest(t)
	r.task.Goal = "GOAL"
	r.write(r.dir, files{"task.json": strings.Replace(r.read(r.taskFile()), "GOAL", strings.Repeat("<a>&", 60_000), 1)})
	r.litectrl("--task", "task.json", "--repo", r.repo).ready()
	for _, command := range []string{"show", "report", "check"} {
		require.Zero(r, r.litectrl(command, "task").code, command)
	}
}

func TestGCLeavesACrashedRunsRecordAsItWas(t *testing.T) {
	r := onNewest(t)
	r.model.does(fix + "; " + hold)
	workspace := string(r.crashAtGate(state.CodexRunning).Workspace)

	r.sh("mv ../repo ../moved")
	o := r.litectrl("gc", "--older-than", "0s")
	require.Zero(r, o.code, o)
	require.Contains(r, o.stdout, "no longer at "+r.repo)
	require.Equal(r, "fixed\n", r.read(workspace+"/src/a.txt"))

	r.shIn(r.dir, "mv moved repo")
	require.Zero(r, r.litectrl("gc", "--older-than", "0s", "--external-sandbox").code)
	stored := r.run().stopped(fault.RunUncertain, 1)
	require.False(r, stored.ExternalSandbox)
	require.NotContains(r, stored.Hint, "--external-sandbox")
}
