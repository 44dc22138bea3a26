package e2e

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"litectrl/internal/fault"
	"litectrl/internal/scripted"
	"litectrl/taskspec"
)

// says makes each turn run a shell command and end with a message. The last pair serves all further turns.
func (m *model) says(pairs ...string) {
	m.follows(func(w http.ResponseWriter, _ *http.Request, request scripted.Request, turn int) {
		at := min(2*turn, len(pairs)-2)
		reply := scripted.Reply{Message: pairs[at+1], Tokens: stepTokens}
		if len(request.Outputs) == 0 {
			reply.Code = scripted.Shell(pairs[at])
		}
		scripted.Write(w, request, reply)
	})
}

func TestBlockedEndsTheRunWithItsPatch(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		r.task.Limits.MaxRepairs = 2
		r.model.says(fix, "BLOCKED: the test contradicts the goal.")
		o := r.run().stopped(fault.TaskBlocked, 1)
		require.Contains(r, r.model.prompts()[0], `start your last message with "BLOCKED:"`)
		require.Equal(r, 1, o.Turns)
		require.Empty(r, o.Verification)
		require.Equal(r, "fixed\n", r.read(r.patched(o)+"/src/a.txt"))

		r.task.Goal = "Again."
		r.model.says(fix, "Nothing BLOCKED: it is done.")
		r.run().ready()
	})
}

func TestRepairGetsItsOwnModelAndThePreviousMessage(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		r.allowRepairs(1)
		r.model.says(miss, "I tried almost.", fix, "Done.")
		r.task.Model = taskspec.Model{ID: "gpt-5.6-terra", Effort: "low", Repair: taskspec.RepairModel{ID: "gpt-5.6-sol", Effort: "heroic"}}
		r.run().stopped(fault.ModelUnavailable, 3)
		require.Empty(r, r.model.seen())

		r.task.Model.Repair.Effort = "high"
		o := r.run().ready()
		require.Regexp(r, `"model":"gpt-5.6-terra".*"effort":"low"`, string(r.model.seen()[0].Body))
		require.Regexp(r, `"model":"gpt-5.6-sol".*"effort":"high"`, string(r.model.seen()[2].Body))
		require.EqualValues(r, "I tried almost.", o.Earlier[0].FinalMessage)
		require.Contains(r, r.model.prompts()[0], "<budget>\n1000000 tokens")
		require.Regexp(r, `(?s)<budget>\n998000 tokens.*<previous_summary>\nI tried almost.`, r.model.prompts()[1])
	})
}

func TestShowGivesTheLastMessageBesideAFailure(t *testing.T) {
	r := onNewest(t)
	r.allowRepairs(0)
	r.model.says(miss, "I tried almost.")
	r.task.Model.MayVerify = true
	r.run().stopped(fault.VerifyFailed, 1)
	require.Regexp(r, `(?s)got almost.*I tried almost`, r.litectrl("show", "task").stdout)
	require.Contains(r, r.model.prompts()[0], "You may run the verify commands")
}

func TestLongFailureIsCutAndReadable(t *testing.T) {
	onEachSandbox(t, func(r *rig) {
		r.task.Baseline, r.task.Verify = taskspec.MustFail, commands("seq -f 'finding %g of a long list' 2000; grep -q fixed src/a.txt")
		r.model.does(fix + "; grep -c finding $TMPDIR/failure.log")
		r.run().ready()
		require.Regexp(r, `(?s)whole_output="[^"]*/tmp/failure.log">.*\nfinding 1 of.*\n\[1\d{3} lines, \d+ bytes, are cut here\]\n.*finding 2000 of a long list\n</`, r.model.prompts()[0])
		require.Contains(r, r.model.printed(), `"2000`+"\n")
	})
}

func TestDailyTokensCapTheMachine(t *testing.T) {
	r := onNewest(t)
	r.setenv("LITECTRL_MAX_DAILY_TOKENS=3000")
	began := time.Now()
	for _, r.task.TaskID = range []string{"first", "second"} {
		r.run().ready()
	}
	r.task.TaskID = "third"
	o := r.run().stopped(fault.QuotaExceeded, 75)
	require.Contains(r, o.Message, "4000 tokens")
	require.WithinRange(r, *o.RetryAt, began.Add(24*time.Hour), time.Now().Add(24*time.Hour+time.Second))
	require.Equal(r, 2, r.model.turns())
	r.run("--max-daily-tokens", "4001").ready()

	r.task.Turn, r.task.BeforeTurn = "if_needed", commands(fix)
	r.run().ready()
}
