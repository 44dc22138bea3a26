package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"litectrl/controller"
	"litectrl/internal/fault"
	"litectrl/internal/scripted"
	"litectrl/state"
	"litectrl/taskspec"
)

// once returns a command that runs script the first time that the condition holds, and never again.
func (r *rig) once(condition, script string) string {
	r.task.AllowPaths.Write = []string{r.dir + "/open"}
	return fmt.Sprintf("if %s && mkdir $RIG/open/%s 2>/dev/null; then %s; fi", condition, controller.RandomHex(8), script)
}

const isFixed = "grep -q fixed src/a.txt"

func TestMachinesTroubleGetsASecondTry(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		r.task.Limits.MaxRepairs = 1
		for _, death := range []string{"kill -9 $$", "echo 'compile: signal: killed'; exit 1"} {
			r.task.Verify = commands("test ! -e half.log && touch half.log || exit 1; " + r.once("true", death))
			require.Equal(r, 1, r.run().ready().Turns)
		}
		r.task.Verify, r.task.Setup = commands(isFixed), commands("test ! -e half.log && touch half.log || exit 1; "+r.once(isFixed, "exit 1"))
		require.Equal(r, 1, r.run().ready().Turns)

		r.task.Setup, r.task.Verify, r.task.Limits.MaxRepairs = nil, commands("kill -9 $$"), 0
		require.Equal(r, 2, strings.Count(r.run().stopped(fault.VerifyFailed, 1).stderr, "verify: exit 137"))
	})
}

func TestBaselineIsRedOnlyIfTheCheckRan(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		r.task.Baseline, r.task.Verify = taskspec.MustFail, commands("kill -9 $$")
		r.run().stopped(fault.SetupFailed, 3)
		r.run().stopped(fault.SetupFailed, 3)
		r.task.Verify = commands("echo 'compile: signal: killed'; exit 1")
		r.run().stopped(fault.SetupFailed, 3)
		const download = "echo 'fatal: Could not resolve host: example.invalid'; "
		r.task.Verify = commands(download + isFixed)
		require.Contains(r, r.run().stopped(fault.SetupFailed, 3).Hint, `"sandbox": "strict"`)
		for _, check := range []string{"acme-test src/a.txt", "./README.md"} {
			r.task.Verify = commands(check)
			r.run().stopped(fault.CommandNotFound, 3)
		}
		require.Empty(r, r.model.seen())

		r.task.Verify = commands("./src/check")
		r.model.does("printf '#!/bin/sh\\n' > src/check; chmod +x src/check")
		r.run().ready()
		r.task.Sandbox, r.task.Verify = taskspec.Strict, commands(download+"src/check")
		r.run().ready()
	})
}

func TestKillWhileACheckHasATempFile(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		r.task.Verify = commands("mkdir scratch && echo half > scratch/file && " + hold + " && rm -r scratch")
		r.crashAtGate(state.VerifyRunning)
		r.run("--codex-bin", "absent").stopped(fault.CodexUnavailable, 3)
		require.Equal(r, []string{"src/a.txt"}, r.run().ready().ChangedPaths)
		require.Equal(r, "half", r.sh("cat ~/.litectrl/workspaces/set-aside/*/*/scratch/file"))

		r.task.TaskID, r.task.Verify = "missing", commands("touch scratch; rm README.md; "+hold)
		workspace := r.crashAtGate(state.VerifyRunning).Workspace
		require.Contains(r, r.run().stopped(fault.WorkspaceChanged, 1).Hint, "litectrl check ")
		require.FileExists(r, string(workspace)+"/scratch")
	})
}

func TestEveryStopWithAPatchCanBeJudgedAgain(t *testing.T) {
	r := onNewest(t)
	r.task.Verify = commands("test ! -e $RIG/open/flaky")
	r.write(r.dir, files{"open/flaky": ""})
	o := r.run().stopped(fault.VerifyFailed, 1)
	r.sh("rm ../open/flaky")
	require.Contains(r, r.followHint(o, "litectrl check"), `"status": "READY"`)
	require.Equal(r, 1, r.model.turns())
}

// smallDisk puts the state and the workspaces on a tmpfs, in a mount namespace that
// every litectrl of the rig then enters. It returns the disk's path from outside.
func (r *rig) smallDisk(options string) (outside string) {
	require.NoError(r, os.MkdirAll(r.home+"/.litectrl", 0o700))
	holder := exec.Command("unshare", "-cm", "--keep-caps", "sh", "-c", `mount -t tmpfs -o "$0" tmpfs "$1" && echo && exec cat`, options, r.home+"/.litectrl")
	_, err := holder.StdinPipe()
	require.NoError(r, err)
	mounted, err := holder.StdoutPipe()
	require.NoError(r, err)
	require.NoError(r, holder.Start())
	r.Cleanup(func() {
		_ = holder.Process.Kill()
		_ = holder.Wait()
	})
	_, err = mounted.Read(make([]byte, 1))
	require.NoError(r, err)
	r.prefix = []string{"nsenter", "-U", "-m", "--preserve-credentials", "--wd=" + r.dir, "-t", fmt.Sprint(holder.Process.Pid)}
	return fmt.Sprintf("/proc/%d/root%s/.litectrl", holder.Process.Pid, r.home)
}

// fill takes all the room that is left on a disk.
func fill(disk string) {
	if file, err := os.OpenFile(disk+"/filler", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err == nil {
		defer file.Close()
		for block := make([]byte, 1<<20); err == nil; {
			_, err = file.Write(block)
		}
	}
}

func TestNoTurnStartsOnANearlyFullDisk(t *testing.T) {
	t.Parallel()
	for _, options := range []string{"size=90m", "size=200m,nr_inodes=900"} {
		r := newRig(t, newest)
		r.smallDisk(options)
		require.Contains(r, r.run().stopped(fault.StateUnusable, 3).Message, "100 MB and 1,000 inodes")
		require.Empty(r, r.model.seen())
	}
}

func TestChecksThatFillTheDiskGiveNoVerdictAndBlockNothing(t *testing.T) {
	t.Parallel()
	for _, hog := range []string{"cat /dev/zero > /tmp/filler", "seq -f /tmp/%g 5000 | xargs touch"} {
		r := newRig(t, newest)
		r.smallDisk("size=150m,nr_inodes=4000")
		r.task.Verify = commands("[ -e $RIG/open/modest ] || " + hog)
		r.run().stopped(fault.StateUnusable, 3)
		r.write(r.dir, files{"open/modest": ""})
		r.run().ready()
		r.task.TaskID = "later"
		r.run().ready()
		require.Equal(r, 2, r.model.turns())
	}
}

func TestDiskThatIsFullWhenTheTurnEndsLosesNothing(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		disk := r.smallDisk("size=120m")
		r.model.follows(func(w http.ResponseWriter, _ *http.Request, request scripted.Request, _ int) {
			reply := scripted.Reply{Code: scripted.Shell(fix), Message: "Done.", Tokens: stepTokens}
			if len(request.Outputs) > 0 {
				fill(disk)
				reply.Code = ""
			}
			scripted.Write(w, request, reply)
		})
		r.run().stopped(fault.StateUnusable, 3)
		require.NoError(r, os.Remove(disk+"/filler"))
		require.EqualValues(r, 2*stepTokens, r.run().ready().Usage.Total)
		require.Equal(r, 1, r.model.turns())
	})
}

func TestSafeDirectoryFromTheEnvironment(t *testing.T) {
	r := onNewest(t)
	// Git's own switch for tests makes it take every repository for another user's.
	r.write(r.dir, files{"bin/git": "#!/bin/sh\nGIT_TEST_ASSUME_DIFFERENT_OWNER=1 exec " + r.sh("command -v git") + " \"$@\"\n"})
	r.setenv("PATH=" + r.dir + "/bin:" + os.Getenv("PATH"))
	require.Contains(r, r.run().stopped(fault.RepoUnusable, 3).Message, "dubious ownership")
	r.setenv("GIT_CONFIG_COUNT=2", "GIT_CONFIG_KEY_0=core.bare", "GIT_CONFIG_VALUE_0=true", "GIT_CONFIG_KEY_1=safe.directory", "GIT_CONFIG_VALUE_1="+r.repo)
	r.run().ready()
}
