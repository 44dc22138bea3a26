package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"litectrl/internal/scripted"
)

// wrapUps counts, for each request, how often the model has been told to wrap up.
func (m *model) wrapUps() (counts []int) {
	for _, request := range m.seen() {
		counts = append(counts, strings.Count(string(request.Body), "Wrap up now"))
	}
	return counts
}

func TestModelIsSteeredOnceAtThreeQuartersOfTheTokens(t *testing.T) {
	onEachTransport(t, func(r *rig) {
		// A real response ends a moment after its command has started.
		endsLate := func(w http.ResponseWriter, _ scripted.Request) {
			_, _ = fmt.Fprintf(w, `data: {"type":"response.output_item.done","item":{"type":"custom_tool_call","call_id":"late","name":"exec","input":%q}}`+"\n\n",
				scripted.Shell("sleep 2; "+fix))
			_ = http.NewResponseController(w).Flush()
			time.Sleep(time.Second)
			_, _ = fmt.Fprint(w, `data: {"type":"response.completed","response":{"id":"r","usage":{"input_tokens":100,"output_tokens":0,"total_tokens":100}}}`+"\n\n")
		}
		r.task.Limits.TokenBudget = 10000
		r.model.answers(runs("true", 7499), runs("sleep 0.5", 1), endsLate, runs("sleep 0.5", 100), finishes(100))
		o := r.run().ready()
		require.Equal(r, []int{0, 0, 0, 1, 1}, r.model.wrapUps())
		require.Contains(r, r.model.seen()[3].Prompt, "2500 tokens")
		require.Equal(r, bill{Total: 7800}, o.bill())
		require.Contains(r, o.stderr, "the model is told: Wrap up now")
	})
}

func TestModelIsSteeredAtThreeQuartersOfTheTime(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		r.useBuiltInProvider()
		r.task.Limits.MaxRuntimeMinutes = 0.7
		begun := time.Now()
		thinksLong := func(w http.ResponseWriter, request scripted.Request) {
			time.Sleep(time.Until(begun.Add(33 * time.Second)))
			runs("sleep 1", 1000)(w, request)
		}
		r.model.answers(runs(fix+"; sleep 0.5", 1000), thinksLong, finishes(1000))
		r.run().ready()
		require.Equal(r, []int{0, 0, 1}, r.model.wrapUps())
	})
}

func TestEventsGiveEachCommandOfTheModelItsExitCodeAndDuration(t *testing.T) {
	onEachTransport(t, func(r *rig) {
		r.model.answers(runs("sleep 1; exit 3", 1000), runs(fix, 1000), finishes(1000))
		r.run().ready()
		type event struct {
			Kind, Message string
			ExitCode      *int   `json:"exit_code"`
			DurationMS    *int64 `json:"duration_ms"`
		}
		var ended []event
		for line := range strings.Lines(r.litectrl("events", "task").stdout) {
			var e event
			require.NoError(r, json.Unmarshal([]byte(line), &e))
			if e.Kind == "model" && e.ExitCode != nil {
				ended = append(ended, e)
			}
		}
		require.Len(r, ended, 2)
		require.Contains(r, ended[0].Message, "sleep 1; exit 3")
		require.Equal(r, []int{3, 0}, []int{*ended[0].ExitCode, *ended[1].ExitCode})
		require.Greater(r, *ended[0].DurationMS, int64(500))
		require.NotNil(r, ended[1].DurationMS)
	})
}
