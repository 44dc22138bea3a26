//go:build tools

package e2e

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"litectrl/internal/fault"
	"litectrl/state"
	"litectrl/taskspec"
)

// format1Commit is the release that wrote state format 1.
const format1Commit = "934396c"

// The release is built from this repository's history, and leaves runs in each state.
func TestToolRunsOfTheReleasedVersionGoOn(t *testing.T) {
	r := onNewest(t)
	build := exec.Command("sh", "-ec", `git archive "$0" | tar -x -C "$1"; cd "$1"; go build -o released ./cmd/litectrl`, format1Commit, t.TempDir())
	build.Dir = project
	out, err := build.CombinedOutput()
	require.NoError(t, err, "%s", out)
	r.prefix = []string{"sh", "-c", `shift; exec "$0" "$@"`, build.Args[4] + "/released"}
	r.logIn()
	// The release gave checks the network by default, and its runs keep that.
	online := "git ls-remote " + r.model.URL + " 2>&1 | grep -q 'not found' && " + loudCheck
	tasks := map[string]taskspec.Task{}
	begin := func(id, check string, turns ...string) {
		r.task.TaskID, r.task.Verify, r.task.Setup, r.task.Limits.MaxRepairs = id, commands(check), commands("touch installed.log"), 1
		tasks[id] = r.task
		r.model.does(turns...)
	}

	begin("finished", online, fix)
	finished := r.run("--release").ready()
	begin("in-turn", online, fix+"; "+hold)
	r.crashAtGate(state.CodexRunning)
	begin("verifying", hold+"; "+online, fix)
	r.crashAtGate(state.VerifyRunning)
	begin("repair", online, miss+"; "+hold)
	r.shutGate()
	p := r.start()
	r.awaitHold()
	r.model.setQuota(99, 0)
	r.openGate()
	p.wait().stopped(fault.QuotaExceeded, 75)
	begin("waiting", online, fix)
	r.run().stopped(fault.QuotaExceeded, 75)
	begin("uncommitted", "git diff --check", fix)
	r.run().stopped(fault.QuotaExceeded, 75)

	r.prefix = nil
	r.model.setQuota(0, 0)
	run := func(id string) outcome {
		r.task = tasks[id]
		return r.run()
	}
	require.Equal(t, finished.PatchSHA256, run("finished").ready().PatchSHA256)
	require.Contains(t, r.litectrl("report", "finished").stdout, "<td>guarded")
	require.Equal(t, []string{"src/a.txt"}, run("in-turn").stopped(fault.RunUncertain, 1).ChangedPaths)
	require.Equal(t, 1, run("verifying").ready().Turns)
	require.Equal(t, 2, run("repair").ready().Turns)
	require.Equal(t, 1, run("waiting").ready().Turns)
	run("uncommitted").stopped(fault.InvalidTask, 2)
	require.Equal(t, 6, r.model.turns())
	r.task.TaskID, r.task.Verify = "from-the-old-pool", commands(loudCheck)
	r.run().ready()
	require.Zero(t, r.litectrl("apply", "finished", "--repo", r.repo).code)
	require.Zero(t, r.litectrl("gc", "--older-than", "0s").code)
}
