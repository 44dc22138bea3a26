package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"litectrl/internal/fault"
	"litectrl/internal/scripted"
)

// onEachTransport runs a test on both ends of Codex, with a custom provider over
// HTTP and with the built-in one over a WebSocket. Both try a request again.
func onEachTransport(t *testing.T, test func(r *rig)) {
	t.Parallel()
	t.Run("http", func(t *testing.T) {
		onEachCodex(t, func(r *rig) {
			r.write(r.codexHome, files{"config.toml": scripted.Config(r.model.URL) + "request_max_retries = 0\nstream_max_retries = 2\n"})
			test(r)
		})
	})
	t.Run("websocket", func(t *testing.T) {
		onEachCodex(t, func(r *rig) {
			r.useBuiltInProvider()
			test(r)
		})
	})
}

// prependSetting adds a line to the top of config.toml.
func (r *rig) prependSetting(line string) {
	r.write(r.codexHome, files{"config.toml": line + "\n" + r.read(r.codexHome+"/config.toml")})
}

// answer is one response of the model.
type answer func(w http.ResponseWriter, request scripted.Request)

// answers makes the model give these in order, and the last one from then on.
func (m *model) answers(answers ...answer) {
	var asked atomic.Int32
	m.follows(func(w http.ResponseWriter, _ *http.Request, request scripted.Request, _ int) {
		answers[min(int(asked.Add(1)), len(answers))-1](w, request)
	})
}

func runs(command string, tokens int) answer {
	return func(w http.ResponseWriter, request scripted.Request) {
		scripted.Write(w, request, scripted.Reply{Code: scripted.Shell(command), Tokens: tokens})
	}
}

func finishes(tokens int) answer {
	return func(w http.ResponseWriter, request scripted.Request) {
		scripted.Write(w, request, scripted.Reply{Message: "Done.", Tokens: tokens})
	}
}

// streams starts a response, sends the events, and hangs up.
func streams(events ...string) answer {
	return func(w http.ResponseWriter, _ scripted.Request) {
		for _, event := range append([]string{`{"type":"response.created","response":{"id":"r"}}`}, events...) {
			_, _ = fmt.Fprintf(w, "data: %s\n\n", event)
		}
	}
}

func failure(code, wait string) string {
	return fmt.Sprintf(`{"type":"response.failed","response":{"error":{"code":%q,"message":"Please try again in %s."}}}`, code, wait)
}

func failsInStream(code string) answer { return streams(failure(code, "10ms")) }

func refuses(status int, body string) answer {
	return func(w http.ResponseWriter, _ scripted.Request) { http.Error(w, body, status) }
}

const thought = `{"type":"response.output_item.done","item":{"type":"reasoning","id":"rs","summary":[]}}`

var breaksOff = streams(thought)

// bill is the part of a result that says what the run cost.
type bill struct {
	Total     int `json:"total_tokens"`
	Estimated int `json:"estimated_tokens"`
}

func (o outcome) bill() bill {
	var result struct{ Usage bill }
	require.NoError(o.t, json.Unmarshal([]byte(o.stdout), &result))
	return result.Usage
}

// costNothing checks that the task was kept for later.
func (o outcome) costNothing() outcome {
	o.t.Helper()
	require.EqualValues(o.t, "PREPARED", o.State)
	require.Zero(o.t, o.Turns)
	require.Zero(o.t, o.bill())
	return o
}

func TestHiccupInMidTurnLosesNothing(t *testing.T) {
	t.Parallel()
	for name, hiccups := range map[string][]answer{
		"broken-stream": {breaksOff},
		"no-item":       {streams()},
		"twice":         {breaksOff, breaksOff},
		"server-error":  {streams(thought, failure("server_error", "300ms"))},
		"rate-limit":    {streams(thought, failure("rate_limit_exceeded", "300ms"))},
	} {
		t.Run(name, func(t *testing.T) {
			onEachTransport(t, func(r *rig) {
				r.model.answers(append(append([]answer{runs(fix, 1000)}, hiccups...), finishes(1000))...)
				o := r.run().ready()
				require.Equal(r, 1, r.model.turns())
				require.Equal(r, bill{Total: 2000 + 1000*len(hiccups), Estimated: 1000 * len(hiccups)}, o.bill())
			})
		})
	}
}

// Each response loses its socket once: after the command has run, and after the last message.
func TestSocketThatDropsInEveryResponse(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		r.useBuiltInProvider()
		var ends atomic.Int32
		r.model.answers(runs(fix, 1000), runs("true", 1000), finishes(1000))
		r.model.dropsSocket(func(event string) bool { return event == "response.completed" && ends.Add(1)%2 == 1 })
		require.Equal(r, bill{Total: 4000, Estimated: 2000}, r.run().ready().bill())
		require.Equal(r, 1, r.model.turns())
	})
}

// With an API key, Codex says nothing when a response ends without usage.
func TestSocketThatDropsWithAnAPIKey(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		r.useBuiltInProvider()
		r.write(r.codexHome, files{"auth.json": `{"auth_mode": "apikey", "OPENAI_API_KEY": "made-up-key"}`})
		r.model.answers(runs(fix, 1000), breaksOff, breaksOff, finishes(1000))
		require.Equal(r, bill{Total: 3000, Estimated: 1000}, r.run().ready().bill(), "only the second retry shows")
	})
}

func TestUnreportedUsage(t *testing.T) {
	onEachTransport(t, func(r *rig) {
		for name, answers := range map[string][]answer{
			"never":    {runs(fix, 0)},
			"no-more":  {runs(fix, 1000), runs(fix, 0)},
			"one-step": {finishes(0)},
		} {
			r.task.TaskID = name
			before := len(r.model.seen())
			r.model.answers(answers...)
			r.run().stopped(fault.UsageUnreported, 1)
			require.LessOrEqual(r, len(r.model.seen())-before, len(answers)+3, "the model would go on for ever")
		}
	})
}

func TestBrokenResponseCountsAgainstTheBudget(t *testing.T) {
	onEachTransport(t, func(r *rig) {
		r.task.Limits.TokenBudget = 50000
		r.model.answers(runs(fix, 30000), breaksOff, finishes(1000))
		require.Equal(r, 30000, r.run().stopped(fault.TokenBudgetExceeded, 1).bill().Estimated)
	})
}

func TestCompactionCountsAgainstTheBudget(t *testing.T) {
	onEachTransport(t, func(r *rig) {
		// Only a provider of this name compacts on its own side, which Codex leaves out of its total.
		r.write(r.codexHome, files{"config.toml": strings.Replace(r.read(r.codexHome+"/config.toml"), `name = "scripted"`, `name = "OpenAI"`, 1)})
		r.prependSetting("model_auto_compact_token_limit = 20000")
		compacts := streams(`{"type":"response.output_item.done","item":{"type":"compaction","encrypted_content":"x"}}`, `{"type":"response.completed","response":{"id":"r"}}`)

		r.task.Limits.TokenBudget = 61000
		r.model.answers(runs(fix, 30000), compacts, finishes(1000))
		require.Equal(r, bill{Total: 61000, Estimated: 30000}, r.run().ready().bill())
		require.Contains(r, string(r.model.seen()[1].Body), "compaction_trigger")

		r.task.Limits.TokenBudget = 50000
		r.model.answers(runs(fix, 30000), compacts, finishes(1000))
		r.run().stopped(fault.TokenBudgetExceeded, 1)
	})
}

func TestCompactionThatCodexCountsIsCountedOnce(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		r.configure("model_auto_compact_token_limit = 20000", "")
		r.model.answers(runs(fix, 30000), finishes(31000), finishes(1000))
		require.Equal(r, bill{Total: 62000}, r.run().ready().bill())
	})
}

func TestRefusedFirstRequestCostsNothing(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		answer answer
		reason fault.Reason
		code   int
		says   string
	}{
		"overloaded":   {failsInStream("server_is_overloaded"), "PROVIDER_UNAVAILABLE", 75, "at capacity"},
		"rate-limited": {failsInStream("rate_limit_exceeded"), "PROVIDER_UNAVAILABLE", 75, "Please try again in 10ms."},
		"400":          {refuses(400, `{"error": {"message": "Unsupported parameter."}}`), "MODEL_UNAVAILABLE", 3, "request: Unsupported parameter."},
		"400-as-text":  {refuses(400, "Unsupported parameter."), "MODEL_UNAVAILABLE", 3, "request: Unsupported parameter."},
		"401":          {refuses(401, "no"), "NOT_LOGGED_IN", 3, "refused the login"},
		"402":          {refuses(402, `{"error": {"message": "Add credits."}}`), "MODEL_UNAVAILABLE", 3, "Add credits."},
		"429":          {refuses(429, "no"), "PROVIDER_UNAVAILABLE", 75, "429"},
	} {
		t.Run(name, func(t *testing.T) {
			onEachTransport(t, func(r *rig) {
				r.model.refusesRefresh()
				r.model.answers(c.answer)
				require.Contains(r, r.run().stopped(c.reason, c.code).costNothing().Message, c.says)
				r.model.does(fix)
				require.Equal(r, 1, r.run().ready().Turns)
			})
		})
	}
}

func TestUnreachableProviderCostsNothing(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		r.model.answers(refuses(503, "no"))
		r.run().stopped(fault.ProviderUnavailable, 75).costNothing()

		closed := newModel(r)
		closed.Close()
		r.write(r.codexHome, files{"config.toml": scripted.Config(closed.URL) + "request_max_retries = 0\nstream_max_retries = 1\n"})
		r.run().stopped(fault.ProviderUnavailable, 75).costNothing()
	})
}

func TestUsageLimitSaysWhenToRetry(t *testing.T) {
	onEachTransport(t, func(r *rig) {
		r.setenv("TZ=Asia/Kolkata")
		retryAt := func(a answer) *time.Time {
			r.model.answers(a)
			var result struct {
				RetryAt *time.Time `json:"retry_at"`
			}
			require.NoError(r, json.Unmarshal([]byte(r.run().stopped(fault.QuotaExceeded, 75).costNothing().stdout), &result))
			return result.RetryAt
		}
		limited := refuses(429, `{"error": {"type": "usage_limit_reached", "resets_at": 2000000000}}`)
		require.Equal(r, new(time.Date(2033, 5, 18, 3, 33, 20, 0, time.UTC)), retryAt(func(w http.ResponseWriter, request scripted.Request) {
			w.Header().Set("X-Codex-Primary-Used-Percent", "100")
			w.Header().Set("X-Codex-Primary-Reset-At", "2000000000")
			limited(w, request)
		}))
		require.Equal(r, new(time.Date(2033, 5, 18, 3, 34, 0, 0, time.UTC)), retryAt(limited), "Codex's message names the minute")
		require.Nil(r, retryAt(refuses(429, `{"error": {"type": "usage_limit_reached"}}`)))
	})
}

func TestRequestThatMayHaveBeenBilledIsFinal(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		r.write(r.codexHome, files{"config.toml": scripted.Config(r.model.URL) + "request_max_retries = 0\nstream_max_retries = 1\n"})
		hangsUp := func(http.ResponseWriter, scripted.Request) { panic(http.ErrAbortHandler) }
		for name, first := range map[string]answer{"broken-stream": streams(), "hang-up": hangsUp, "gateway": refuses(504, "")} {
			r.task.TaskID = name
			r.model.answers(first, refuses(503, ""))
			r.run().stopped(fault.TurnFailed, 1)
		}
		r.configure("", "")
		r.task.TaskID = "no-retry"
		r.model.answers(hangsUp)
		r.run().stopped(fault.TurnFailed, 1)
	})
}

func TestOverloadAfterAnItemIsFinal(t *testing.T) {
	onEachTransport(t, func(r *rig) {
		r.model.answers(breaksOff, failsInStream("server_is_overloaded"))
		r.run().stopped(fault.TurnFailed, 1)
	})
}

func TestTurnIsInterruptedOverAWebSocket(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		r.useBuiltInProvider()
		r.task.Limits.TokenBudget = stepTokens - 1
		r.model.does(fix + hang)
		require.Equal(r, []string{"src/a.txt"}, r.run().stopped(fault.TokenBudgetExceeded, 1).ChangedPaths)
		require.Empty(r, r.survivors())
	})
}
