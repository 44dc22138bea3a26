package e2e

import (
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"litectrl/appserver"
	"litectrl/internal/fault"
	"litectrl/internal/scripted"
	"litectrl/taskspec"
	"litectrl/verify"
)

const (
	// started matches the turn's start, with its thread as $1 and its id as $2.
	started   = `"turn/started".*?"threadId":"([^"]+)".*?"id":"([^"]+)"`
	completed = `"turn/completed"`
)

func TestCodexThatMisbehavesHarmlessly(t *testing.T) {
	t.Parallel()
	for name, rules := range map[string][]rule{
		"banners and noise":                 {{Match: `"userAgent"|` + started, Before: "Welcome!\n\n[]\n{\"level\":\"ERROR\"}\n{broken", Stderr: 1 << 20}},
		"a line of 12 MB":                   {{Match: `"agentMessage"`, Pad: 12 << 20}},
		"completion before the reply":       {{Match: `"result":\{"turn":`, Hold: true}},
		"completion just before the end":    {{Match: completed, Exit: "bye"}},
		"an error that is retried":          {{Match: started, After: `{"method":"error","params":{"threadId":"$1","turnId":"$2","willRetry":true,"error":{"message":"Reconnecting"}}}`}},
		"the completion of something else":  {{Match: started, After: `{"method":"turn/completed","params":{"threadId":"other","turn":{"id":"$2","status":"failed"}}}` + "\n" + `{"method":"turn/completed","params":{"threadId":"$1","turn":{"id":"other","status":"failed"}}}`}},
		"a total that falls":                {{Match: `"turn/completed".*?"threadId":"([^"]+)"`, Before: `{"method":"thread/tokenUsage/updated","params":{"threadId":"$1","tokenUsage":{"total":{"totalTokens":5}}}}`}},
		"a list of models in several pages": {{Inbound: true, Match: `"includeHidden":true`, Replace: new(`$0,"limit":1`)}},
	} {
		t.Run(name, func(t *testing.T) {
			r := onNewest(t)
			r.logIn()
			r.tap(false, rules...)
			require.EqualValues(t, 2*stepTokens, r.run().ready().Usage.Total)
		})
	}
}

func TestCodexThatRuinsTheTurn(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		rule   rule
		reason fault.Reason
		says   string
	}{
		"dies":               {rule{Match: `"thread/tokenUsage/updated"`, Exit: "panicked at the disco"}, fault.TurnFailed, "panicked at the disco"},
		"says that it fails": {rule{Match: `("turn/completed".*)"status":"completed"`, Replace: new(`$1"status":"failed"`)}, fault.TurnFailed, "ended as failed"},
		"never completes":    {rule{Match: completed, Drop: true}, fault.RuntimeExceeded, "minutes"},
		"sends too much":     {rule{Match: `"agentMessage"`, Pad: appserver.MaxLine}, fault.LimitExceeded, "64 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			r := onNewest(t)
			if c.reason == fault.RuntimeExceeded {
				r.task.Limits.MaxRuntimeMinutes = 0.2
			}
			r.tap(false, c.rule)
			o := r.run().stopped(c.reason, 1)
			require.Contains(t, o.Message, c.says)
			require.Equal(t, []string{"src/a.txt"}, o.ChangedPaths)
			require.Empty(t, r.survivors())
		})
	}
}

func TestIgnoredInterruptEndsInAKill(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		r.tap(true, rule{Inbound: true, Match: `"turn/interrupt"`, Drop: true})
		r.task.Limits.TokenBudget = 1
		r.model.does(fix + hang)
		r.run().stopped(fault.TokenBudgetExceeded, 1)
		require.Empty(r, r.survivors())
	})
}

func TestCodexThatNeverAnswers(t *testing.T) {
	r := onNewest(t)
	r.tap(true, rule{Match: `"userAgent"`, Drop: true})
	require.Contains(t, r.run().stopped(fault.CodexUnavailable, 3).Message, "no answer to initialize")
	r.task.Limits.MaxRuntimeMinutes = 0.02
	require.Contains(t, r.run().stopped(fault.SetupFailed, 3).Message, "before the first turn")
	require.Empty(t, r.survivors())
}

func TestBackgroundCommandsEndWithTheTurn(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		r.model.follows(func(w http.ResponseWriter, _ *http.Request, request scripted.Request, _ int) {
			reply := scripted.Reply{Tokens: stepTokens}
			if len(request.Outputs) == 0 {
				reply.Code = scripted.Shell(fix) + `; text(await tools.exec_command({cmd: "while :; do date +%N >> src/busy; sleep 0.01; done", yield_time_ms: 250}))`
			}
			scripted.Write(w, request, reply)
		})
		r.task.Verify = commands("sleep 0.2")
		r.run().ready()
		require.Empty(r, r.survivors())
	})
}

func TestVerificationThatMisbehaves(t *testing.T) {
	t.Parallel()
	for _, level := range []string{taskspec.Guarded, taskspec.Off} {
		t.Run(level, func(t *testing.T) {
			r := onNewest(t)
			r.task.Sandbox = level
			r.task.Verify = commands("cat", "node -e \"require('child_process').spawn('sleep', ['600'], {detached: true, stdio: 'inherit'}).unref()\"; env -i RIG=$RIG sleep 600 &",
				"echo first; head -c 20000000 /dev/zero; echo last")
			p := r.command(r.taskArgs()...)
			_, err := p.StdinPipe()
			require.NoError(t, err)
			log := r.read(p.start().wait().ready().Verification[2].Log)
			require.True(t, strings.HasPrefix(log, "first\n") && strings.HasSuffix(log, "last\n"))
			require.InDelta(t, 2*verify.Keep, len(log), 100)
			require.Empty(t, r.survivors())

			r.task.Verify, r.task.Limits.MaxRuntimeMinutes = commands("trap '' TERM; echo hanging; sleep 600"), 0.2
			o := r.run().stopped(fault.RuntimeExceeded, 1)
			require.Equal(t, "hanging\n", r.read(o.Verification[0].Log))
			require.Empty(t, r.survivors())
		})
	}
}

func TestMachineThatBreaksBeforeAResumeGivesNoVerdict(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		r.write(r.dir, files{"bin/acme-test": "#!/bin/sh\n" + hold})
		r.setenv("PATH=" + r.dir + "/bin:" + os.Getenv("PATH"))
		r.task.Verify = [][]string{{"acme-test"}}
		r.crashAtGate("VERIFY_RUNNING")
		r.sh("mv ../bin/acme-test ..")
		r.run().stopped(fault.CommandNotFound, 3)
		r.sh("mv ../acme-test ../bin")
		r.breakSandbox()
		r.run().stopped(fault.SandboxUnavailable, 3)
		r.sh("rm ../bin/bwrap")
		r.run().ready()
		require.Equal(r, 1, r.model.turns())
	})
}

func TestUnusableStateIsLeftUntouched(t *testing.T) {
	r := onNewest(t)
	r.run().ready()
	good := r.read(r.statePath())
	for name, content := range map[string]string{"corrupt": strings.Repeat("not a database ", 500), "newer": good[:63] + "\x63" + good[64:], "cut": good[:5000]} {
		r.write(r.dir, files{name: content})
		r.run("--state-path", r.dir+"/"+name).stopped(fault.StateUnusable, 3)
		require.Equal(t, content, r.read(r.dir+"/"+name))
	}
	r.run("--state-path", r.dir+"/corrupt/state.sqlite").stopped(fault.StateUnusable, 3)
	require.Equal(t, 1, r.model.turns())
}

// The small disk is a tmpfs in a mount namespace of the test's own.
func TestFullDisk(t *testing.T) {
	r := onNewest(t)
	r.task.Sandbox = taskspec.Off
	r.task.Verify = commands("[ -e $RIG/roomy ] || cat /dev/zero > $RIG/small/filler")
	script := `mkdir small; mount -t tmpfs -o size=120m tmpfs small; cat /dev/zero > small/filler
		"$@"; echo "full at the start: $?"; rm small/filler
		"$@"; echo "full in verification: $?"; rm small/filler; touch roomy
		"$@"; echo "fixed: $?"
		mount -o remount,bind,ro small; "$@"; echo "read-only: $?"`
	cmd := exec.Command("unshare", slices.Concat([]string{"-rm", "sh", "-c", script, "sh", binary},
		r.taskArgs("--external-sandbox", "--state-path", "small/state.sqlite", "--workspace-root", "small/work"))...)
	cmd.Dir, cmd.Env = r.dir, r.env
	out, _ := cmd.CombinedOutput()
	require.Regexp(t, `(?s)STATE_UNUSABLE.*full at the start: 3.*STATE_UNUSABLE.*full in verification: 3.*fixed: 0.*STATE_UNUSABLE.*read-only: 3`, string(out))
	require.Equal(t, 1, r.model.turns())
}

func TestCronsEnvironment(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		// Node is not on this PATH, though npm's codex is a Node script.
		r.sh("mkdir ../bin; for name in git sh grep; do ln -s $(command -v $name) ../bin; done")
		p := r.command(r.taskArgs("--state-path", "a?b #c%41/state.sqlite", "--workspace-root", "work", "--codex-bin", codexBin(r.version))...)
		p.Env = []string{"PATH=" + r.dir + "/bin", "CODEX_HOME=" + r.codexHome, "GORACE=atexit_sleep_ms=0"}
		p.start().wait().ready()
		require.FileExists(r, r.dir+"/a?b #c%41/state.sqlite")
	})
}
