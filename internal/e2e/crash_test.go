package e2e

import (
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite"

	"litectrl/internal/disk"
	"litectrl/internal/fault"
	"litectrl/state"
	"litectrl/taskspec"
)

// hold is a shell command that waits for as long as the gate is shut.
const hold = "while [ -e $RIG/open/gate ]; do sleep 0.02; done"

func (r *rig) shutGate() { r.write(r.dir, files{"open/gate": ""}) }
func (r *rig) openGate() { require.NoError(r, os.Remove(r.dir+"/open/gate")) }

// awaitHold waits until a command is at the gate.
func (r *rig) awaitHold() {
	r.until("a command at the gate", func() bool { return strings.Contains(strings.Join(r.survivors(), " "), "sleep\x000.02") })
}

// holdGit makes the git commands that name a subcommand wait at the gate, after they have run.
func (r *rig) holdGit(subcommand, then string) {
	r.write(r.dir, files{"bin/git": fmt.Sprintf("#!/bin/sh\n%s \"$@\" || exit\ncase \"$*\" in *' %s '*) [ ! -e $RIG/open/gate ] || { %s; %s; };; esac\n",
		r.sh("command -v git"), subcommand, then, hold)})
	r.setenv("PATH=" + r.dir + "/bin:" + os.Getenv("PATH"))
}

// crashAtGate kills litectrl while a command waits, and returns the run as it then stands.
func (r *rig) crashAtGate(want state.State) outcome {
	r.Helper()
	r.shutGate()
	p := r.start()
	r.awaitHold()
	return r.crash(p, want)
}

func (r *rig) crash(p *process, want state.State) outcome {
	r.Helper()
	p.kill()
	r.until("all that litectrl started to die with it", func() bool { return len(r.survivors()) == 0 })
	require.NoError(r, os.RemoveAll(r.dir+"/open/gate"))
	o := r.litectrl("show", r.task.TaskID, "--json")
	require.EqualValues(r, want, o.State)
	require.Equal(r, "CRASHED", o.Status)
	return o
}

// stages bring a run to a crash in each durable state.
var stages = map[string]func(r *rig) outcome{
	"half a checkout": func(r *rig) outcome {
		r.holdGit("read-tree", "rm -r src")
		return r.crashAtGate(state.Created)
	},
	"PREPARED": func(r *rig) outcome {
		r.tap(false, rule{Match: `"exitCode"`, Drop: true})
		p := r.start()
		p.await("checked out")
		r.setenv("LITECTRL_CODEX_BIN=" + codexBin(r.version))
		return r.crash(p, state.Prepared)
	},
	"set-up": func(r *rig) outcome {
		r.task.Setup = commands("test ! -e half && touch half && " + hold + " && rm half")
		return r.crashAtGate(state.Prepared)
	},
	"half a patch": func(r *rig) outcome {
		r.holdGit("diff-index", "true")
		return r.crashAtGate(state.CodexRunning)
	},
	"CODEX_COMPLETE": func(r *rig) outcome {
		r.holdGit("checkout-index", "true")
		return r.crashAtGate(state.CodexComplete)
	},
	"VERIFY_RUNNING": func(r *rig) outcome {
		r.task.Verify = commands("test ! -e left.log && touch left.log && " + hold + " && grep fixed src/a.txt")
		return r.crashAtGate(state.VerifyRunning)
	},
}

func TestCrashInEachStateEndsReady(t *testing.T) {
	t.Parallel()
	for name, crash := range stages {
		t.Run(name, func(t *testing.T) {
			onEachCodex(t, func(r *rig) {
				crash(r)
				o := r.run().ready()
				require.Equal(r, []string{"src/a.txt"}, o.ChangedPaths)
				require.Equal(r, 1, r.model.turns())
				require.EqualValues(r, 2*stepTokens, o.Usage.Total)
			})
		})
	}
}

func TestLostWorkspaceIsRebuilt(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"PREPARED", "CODEX_COMPLETE", "VERIFY_RUNNING"} {
		t.Run(name, func(t *testing.T) {
			r := onNewest(t)
			require.NoError(t, disk.RemoveAll(string(stages[name](r).Workspace)))
			o := r.run().ready()
			require.Equal(t, 1, r.model.turns())
			require.Equal(t, "M src/a.txt", r.shIn(string(o.Workspace), "git status --porcelain"))
		})
	}
}

func TestRunMovesToANewMachine(t *testing.T) {
	r := onNewest(t)
	stages["VERIFY_RUNNING"](r)
	r.sh("git clone -q . ../clone; mkdir '../a?b #c'; mv ~/.litectrl/state.sqlite* '../a?b #c'; rm -rf ~/.litectrl ../repo")
	r.repo = r.dir + "/clone"
	o := r.run("--state-path", r.dir+"/a?b #c/state.sqlite", "--workspace-root", r.dir+"/new").ready()
	require.Equal(t, 1, r.model.turns())

	r.sh("mv '../a?b #c' ../last")
	moved := r.run("--state-path", r.dir+"/last/state.sqlite").ready()
	require.Equal(t, r.dir+"/last"+strings.TrimPrefix(string(o.Patch), r.dir+"/a?b #c"), string(moved.Patch))
	require.FileExists(t, moved.Verification[0].Log)
	r.write("/", files{string(moved.Patch): "tampered"})
	r.run("--state-path", r.dir+"/last/state.sqlite").stopped(fault.StateUnusable, 3)
}

func TestBadCallLeavesTheRunAsItWas(t *testing.T) {
	r := onNewest(t)
	stages["VERIFY_RUNNING"](r)
	r.run("--workspace-root", r.repo+"/work").stopped(fault.InvalidUsage, 2)
	r.run().ready()
}

func TestEditedWorkspaceStops(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"PREPARED", "VERIFY_RUNNING"} {
		t.Run(name, func(t *testing.T) {
			onEachCodex(t, func(r *rig) {
				workspace, turns := string(stages[name](r).Workspace), r.model.turns()
				r.write(workspace, files{"src/a.txt": "fixed by hand\n"})
				r.run("--release").stopped(fault.WorkspaceChanged, 1)
				require.Equal(r, "fixed by hand\n", r.read(workspace+"/src/a.txt"))
				require.Equal(r, turns, r.model.turns())
			})
		})
	}
}

func TestCrashInTheTurnIsUncertain(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		r.model.does(fix + "; " + hold)
		r.crashAtGate(state.CodexRunning)
		o := r.run().stopped(fault.RunUncertain, 1)
		require.Equal(r, []string{"src/a.txt"}, o.ChangedPaths)
		require.Empty(r, o.DiscardedPaths, "the sandbox's placeholders are no work of the model's")
		require.Contains(r, r.followHint(o, "litectrl check"), `"status": "READY"`)
		require.Equal(r, o.stdout, r.run().stdout)

		r.task.TaskID = "lost"
		require.NoError(r, disk.RemoveAll(string(r.crashAtGate(state.CodexRunning).Workspace)))
		require.Empty(r, r.run().stopped(fault.RunUncertain, 1).Patch)
		require.Equal(r, 2, r.model.turns())
	})
}

func TestResumeKillsWhatSurvivedTheWatchdog(t *testing.T) {
	r := onNewest(t)
	r.task.Sandbox = taskspec.Off
	r.task.Verify = commands("[ ! -e $RIG/open/gate ] || node -e \"require('child_process').spawn('sleep', ['600'], {detached: true, stdio: 'ignore'}).unref()\"; " + hold)
	r.shutGate()
	p := r.start()
	r.awaitHold()
	r.sh(fmt.Sprintf("kill -STOP %d; for child in $(cat /proc/%[1]d/task/*/children); do ! grep -q watchdog /proc/$child/cmdline || kill -9 $child; done", p.Process.Pid))
	p.kill()
	r.openGate()
	require.Contains(t, r.survivors(), "sleep\x00600\x00")
	r.run().ready()
	require.Empty(t, r.survivors())
}

func TestSignals(t *testing.T) {
	t.Parallel()
	for signal, code := range map[syscall.Signal]int{syscall.SIGHUP: 129, syscall.SIGINT: 130, syscall.SIGTERM: 143} {
		t.Run(signal.String(), func(t *testing.T) {
			onEachCodex(t, func(r *rig) {
				interrupt := func() outcome {
					r.shutGate()
					p := r.start()
					r.awaitHold()
					require.NoError(r, p.Process.Signal(signal))
					o := p.wait().stopped(fault.Cancelled, code)
					require.Empty(r, r.survivors())
					r.openGate()
					return o
				}
				r.model.does(fix + "; " + hold)
				inTurn := interrupt()
				require.False(r, inTurn.Retryable)
				require.Equal(r, "fixed\n", r.read(r.patched(inTurn)+"/src/a.txt"))
				require.Equal(r, inTurn.stdout, r.run().stopped(fault.Cancelled, 1).stdout)

				r.model.does(fix)
				r.task.Verify = commands("touch half; " + hold + "; rm half")
				require.True(r, interrupt().Retryable)
				r.run().ready()
				require.Equal(r, 2, r.model.turns())
			})
		})
	}
}

func TestClosedOutputLosesNothing(t *testing.T) {
	r := onNewest(t)
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	require.NoError(t, reader.Close())
	defer writer.Close()
	p := r.command(r.taskArgs()...)
	p.Stdout, p.Stderr = writer, writer
	require.Zero(t, p.start().wait().code)
	r.run().ready()
	require.Equal(t, 1, r.model.turns())
}

// The tests of sixteen do not run in parallel, which would starve those with a time limit.
func TestSixteenInvocationsOfOneTask(t *testing.T) {
	r := newRig(t, newest)
	r.model.does(fix + "; " + hold)
	r.shutGate()
	outcomes := make(chan outcome)
	for range 16 {
		p := r.start()
		go func() { outcomes <- p.wait() }()
	}
	for range 15 {
		(<-outcomes).stopped(fault.RunBusy, 75)
	}
	r.openGate()
	(<-outcomes).ready()
	require.Equal(t, 1, r.model.turns())
}

func TestSixteenTasksTogether(t *testing.T) {
	for _, version := range []string{oldest, newest} {
		r := newRig(t, version)
		// All share a cache, which the user keeps filling and cleaning.
		r.task.Setup = commands("mkdir -p ~/.npm/_cacache/$$ ~/.npm/_cacache/shared; echo whole > ~/.npm/_cacache/shared/entry")
		r.task.Verify = commands("grep -x whole ~/.npm/_cacache/shared/entry && " + isFixed)
		user := exec.Command("sh", "-c", "while :; do mkdir -p ~/.npm/_cacache/users; touch ~/.npm/_cacache/users/$$ out.log; sleep 0.2; rm -r ~/.npm/_cacache/*; done")
		user.Dir, user.Env = r.repo, r.env
		require.NoError(r, user.Start())
		defer func() {
			_ = user.Process.Kill()
			_ = user.Wait()
		}()
		var running []*process
		for i := range 16 {
			r.task.TaskID = fmt.Sprint("task-", i)
			running = append(running, r.start())
		}
		for _, p := range running {
			p.wait().ready()
		}
		require.Equal(r, 16, r.model.turns())
		require.Equal(r, "17", r.sh("git worktree list | wc -l"))
		r.checkIntegrity()
	}
}

func (r *rig) checkIntegrity() {
	db, err := sql.Open("sqlite", r.statePath())
	require.NoError(r, err)
	defer db.Close()
	var verdict string
	require.NoError(r, db.QueryRow("PRAGMA integrity_check").Scan(&verdict))
	require.Equal(r, "ok", verdict)
}
