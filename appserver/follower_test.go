package appserver

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"litectrl/internal/fault"
)

// notices names what Codex sends, so that a turn can be written as a line of words.
var notices = map[string]struct{ method, members string }{
	"prompt":      {"item/started", `"item": {"type": "userMessage"}`},
	"think":       {"item/started", `"item": {"type": "reasoning"}`},
	"run":         {"item/started", `"item": {"type": "commandExecution", "command": "make"}`},
	"ran":         {"item/completed", `"item": {"type": "commandExecution", "command": "make", "exitCode": 2, "durationMs": 1500}`},
	"edit":        {"item/started", `"item": {"type": "fileChange", "changes": [{"path": "/tree/a.go"}, {"path": "/tree/b.go"}]}`},
	"said":        {"item/completed", `"item": {"type": "agentMessage", "text": "Done."}`},
	"compact":     {"item/started", `"item": {"type": "contextCompaction"}`},
	"compacted":   {"item/completed", `"item": {"type": "contextCompaction"}`},
	"end":         {"account/rateLimits/updated", `"rateLimits": {}`},
	"retry":       {"error", `"willRetry": true, "error": {"message": "Reconnecting", "additionalDetails": "stream disconnected before completion"}`},
	"throttled":   {"error", `"willRetry": true, "error": {"message": "Reconnecting", "additionalDetails": "rate limit exceeded"}`},
	"overloaded":  {"error", `"error": {"message": "at capacity", "codexErrorInfo": "serverOverloaded"}`},
	"completed":   {"turn/completed", `"turn": {"id": "turn", "status": "completed"}`},
	"failed":      {"turn/completed", `"turn": {"id": "turn", "status": "failed"}`},
	"interrupted": {"turn/completed", `"turn": {"id": "turn", "status": "interrupted"}`},
	"other-turn":  {"turn/completed", `"turn": {"id": "other", "status": "failed"}`},
}

// play feeds a follower a turn. A word such as 300/200 is a total and the size of the context.
func play(t *testing.T, f *follower, words string) {
	f.thread, f.id, f.workspace = "thread", "turn", "/tree"
	for word := range strings.FieldsSeq(words) {
		n := notices[word]
		if total, context, isUsage := strings.Cut(word, "/"); isUsage {
			n.method, n.members = "thread/tokenUsage/updated", fmt.Sprintf(`"tokenUsage": {"total": {"totalTokens": %s}, "last": {"totalTokens": %s}}`, total, context)
		}
		received := notice{method: n.method}
		require.NoError(t, json.Unmarshal([]byte(`{"threadId": "thread", `+n.members+`}`), &received), word)
		f.handle(received)
	}
}

func TestFollower(t *testing.T) {
	const budget = 1000
	for name, c := range map[string]struct {
		turn             string
		reason           fault.Reason
		refused          bool
		total, estimated int64
	}{
		"plain":                            {turn: "prompt run 100/100 end said 300/200 end completed", total: 300},
		"another turn's end":               {turn: "other-turn said 100/100 end completed", total: 100},
		"a total that falls":               {turn: "run 100/100 end 5/0 completed", total: 100},
		"a hidden retry":                   {turn: "run 100/100 end think 100/100 end said 300/200 end completed", total: 400, estimated: 100},
		"a hidden retry with no item":      {turn: "run 100/100 end 100/100 end think said 300/200 end completed", total: 400, estimated: 100},
		"a hidden retry, then a shown one": {turn: "run 100/100 end think end think end ran retry said 300/200 end completed", total: 500, estimated: 200},
		"a hidden retry in each step":      {turn: "think end run 100/100 end think end said 300/200 end completed", total: 500, estimated: 200},
		"a retry with an API key":          {turn: "run 100/100 think retry said 300/200 completed", total: 400, estimated: 100},
		"a retry before any response":      {turn: "run 100/100 end retry said 300/200 end completed", total: 300},
		"rate limits are free":             {turn: "run 100/100 end end throttled end throttled said 300/200 end completed", total: 300},
		"but not a hidden one":             {turn: "run 100/100 end end end throttled said 300/200 end completed", total: 400, estimated: 100},
		"nor one after an item":            {turn: "run 100/100 end think end throttled said 300/200 end completed", total: 400, estimated: 100},
		"no usage for the last response":   {turn: "run 100/100 end said 100/100 end completed", total: 200, estimated: 100},
		"compaction":                       {turn: "run 400/400 end compact 400/50 end compacted think end said 460/60 end completed", total: 910, estimated: 450},
		"compaction that Codex counts":     {turn: "run 400/400 end compact 810/410 end 810/50 end compacted said 870/60 end completed", total: 870},

		"compaction above the budget": {turn: "run 600/600 end compact 600/50 end compacted interrupted", reason: "TOKEN_BUDGET_EXCEEDED", total: 1200, estimated: 600},
		"compaction that fails":       {turn: "run 400/400 end compact failed", reason: "TURN_FAILED", total: 800, estimated: 400},
		"a response cut short":        {turn: "run 100/100 end think interrupted", reason: "TURN_FAILED", total: 200, estimated: 100},
		"no usage at all":             {turn: "said end completed", reason: "USAGE_UNREPORTED"},
		"no usage, and more steps":    {turn: "run end run end run interrupted", reason: "USAGE_UNREPORTED"},
		"no usage, and no items":      {turn: "end end end interrupted", reason: "USAGE_UNREPORTED"},
		"usage that stops":            {turn: "run 100/100 end run end run end run interrupted", reason: "USAGE_UNREPORTED", total: 400, estimated: 300},

		"overloaded at once":           {turn: "prompt end overloaded failed", reason: "PROVIDER_UNAVAILABLE", refused: true},
		"overloaded after rate limits": {turn: "prompt end end throttled end overloaded failed", reason: "PROVIDER_UNAVAILABLE", refused: true},
		"overloaded after an item":     {turn: "prompt think end overloaded failed", reason: "TURN_FAILED"},
		"overloaded after a break":     {turn: "prompt end retry overloaded failed", reason: "TURN_FAILED"},
		"overloaded after a response":  {turn: "prompt 100/100 end end overloaded failed", reason: "TURN_FAILED", total: 100},
	} {
		t.Run(name, func(t *testing.T) {
			var usage Usage
			ignore := func(string) {}
			f := &follower{Turn: Turn{OnActivity: ignore, OnRetry: ignore, OnUsage: func(now Usage) error {
				usage = now
				if now.Total > budget {
					return fault.New(fault.TokenBudgetExceeded, "too much")
				}
				return nil
			}}}
			play(t, f, c.turn)
			require.True(t, f.done)
			var reason fault.Reason
			if f.Stop != nil {
				reason = f.Stop.Reason
			}
			require.Equal(t, c.reason, reason)
			require.Equal(t, c.refused, f.Refused)
			require.Equal(t, Usage{Total: c.total, Estimated: c.estimated}, usage)
		})
	}
}

func TestFollowerReportsAndSteersOnce(t *testing.T) {
	var log []string
	var total int64
	note := func(what string) { log = append(log, what) }
	f := &follower{send: note, Turn: Turn{
		OnActivity: note,
		OnUsage:    func(usage Usage) error { total = usage.Total; return nil },
		OnCommand: func(command Command) {
			require.Equal(t, Command{"make", 2, 1500 * time.Millisecond}, command)
			note("ended")
		},
		Steer: func() string {
			if total == 0 {
				return ""
			}
			return "wrap up at " + strconv.FormatInt(total, 10)
		},
	}}
	play(t, f, "run ran 100/100 end edit 200/100 end run 300/100 end run 400/100 end said 500/100 end completed")
	require.Equal(t, []string{"runs make", "ended", "edits a.go, b.go", "wrap up at 200", "is told: wrap up at 200", "runs make", "runs make"}, log)
	require.Equal(t, Outcome{FinalMessage: "Done."}, f.Outcome)
}
