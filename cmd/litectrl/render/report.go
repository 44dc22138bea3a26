package render

import (
	"bufio"
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"os"
	"strings"
	"time"

	"litectrl/controller/history"
	"litectrl/state"
	"litectrl/verify"
)

//go:embed report.html
var reportTemplate string

// The page's limits. The evidence itself holds the rest.
const (
	maxPagePatch  = 1 << 20
	maxPageLog    = 256 << 10
	maxPageEvents = 2000
)

type page struct {
	digest
	Run    *history.Stored
	Tone   string
	Steps  []step
	Plot   plot
	Diff   []diffRow
	Cut    bool
	Events []state.Event
}

// step is a bar on the time line, in percent of the whole.
type step struct {
	Name        string
	Took        time.Duration
	Left, Width float64
}

// plot is the token count over time, in a box of 1000 by 200.
type plot struct {
	Points  string
	BudgetY float64
}

type diffRow struct {
	Role role
	Text string
}

// Report writes a run as one self-contained HTML page.
func Report(ctx context.Context, w io.Writer, run *history.Stored, events []state.Event) error {
	p := page{digest: newDigest(ctx, run.Result), Run: run, Events: events[max(0, len(events)-maxPageEvents):]}
	p.Tone = map[style]string{green: "good", red: "bad"}[verdictStyle(run.Status, !run.Retryable)]
	p.Steps, p.Plot = timeLine(events, run.Task.Limits.TokenBudget)
	if p.Diffstat != "" {
		p.Diff, p.Cut = diffRows(string(run.Patch))
	}
	layout := template.Must(template.New("report").Funcs(template.FuncMap{
		"plain":  func(text any) string { return plain(fmt.Sprint(text)) },
		"commas": commas, "change": change,
		"log": func(name string) string { return verify.Excerpt(name, maxPageLog) },
	}).Parse(reportTemplate))
	out := bufio.NewWriter(w)
	if err := layout.Execute(out, p); err != nil {
		return err
	}
	return out.Flush()
}

// timeLine leaves out the time between invocations, which would dwarf the work.
func timeLine(events []state.Event, budget int64) ([]step, plot) {
	elapsed := make([]time.Duration, len(events))
	var total time.Duration
	var steps []step
	highest := budget
	for i, event := range events {
		highest = max(highest, event.Tokens)
		if i > 0 && event.Kind != state.KindResumed && !events[i-1].State.Final() && events[i-1].Kind != state.KindPaused {
			// Events of state format 1 name no step.
			took, name := event.Time.Sub(events[i-1].Time), cmp.Or(event.Step, string(events[i-1].State))
			if len(steps) == 0 || steps[len(steps)-1].Name != name {
				steps = append(steps, step{Name: name, Left: float64(total)})
			}
			steps[len(steps)-1].Took += took
			total += took
		}
		elapsed[i] = total
	}
	whole := float64(max(total, 1))
	for i := range steps {
		s := &steps[i]
		s.Left, s.Width, s.Took = 100*s.Left/whole, 100*float64(s.Took)/whole, s.Took.Round(time.Millisecond)
	}
	height := func(tokens int64) float64 { return 198 - 180*float64(tokens)/float64(highest) }
	var points strings.Builder
	var tokens int64
	for i, event := range events {
		if x := 1000 * float64(elapsed[i]) / whole; i == 0 || i == len(events)-1 || event.Tokens != tokens {
			fmt.Fprintf(&points, "%.1f,%.1f %.1f,%.1f ", x, height(tokens), x, height(event.Tokens))
			tokens = event.Tokens
		}
	}
	return steps, plot{points.String(), height(budget)}
}

func diffRows(patch string) (rows []diffRow, cut bool) {
	file, err := os.Open(patch)
	if err != nil {
		return nil, false
	}
	defer file.Close()
	content, _ := io.ReadAll(io.LimitReader(file, maxPagePatch))
	at := headerRow
	for row := range strings.Lines(string(content)) {
		at = at.next(row)
		rows = append(rows, diffRow{at, row})
	}
	return rows, len(content) == maxPagePatch
}
