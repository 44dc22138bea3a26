package render

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mattn/go-runewidth"

	"litectrl/controller"
	"litectrl/controller/history"
	"litectrl/internal/disk"
	"litectrl/internal/git"
	"litectrl/internal/proc"
	"litectrl/internal/text"
	"litectrl/state"
	"litectrl/verify"
)

// maxListed bounds each list of paths in a summary.
const maxListed = 20

// digest is a result as the summary, the Markdown and the page show it.
type digest struct {
	*controller.Result
	Verdict  string
	Files    []git.Stat
	Diffstat string
	Checks   []check
	// Output is the end of the failed command's log.
	Output string
}

type check struct {
	state.Command
	Phase string
}

func (c check) Line() string { return proc.Quote(c.Argv...) }

func (c check) Outcome() string {
	took := time.Duration(c.DurationMS) * time.Millisecond
	switch c.ExitCode {
	case 0:
		return fmt.Sprintf("passed in %v", took)
	case -1:
		return fmt.Sprintf("cut short after %v", took)
	default:
		return fmt.Sprintf("exit %d after %v", c.ExitCode, took)
	}
}

func newDigest(ctx context.Context, result *controller.Result) digest {
	d := digest{Result: result, Verdict: verdict(result.Status, result.Reason)}
	// A patch that is no longer the recorded one is not shown as the run's.
	if sum, _ := disk.Digest(string(result.Patch)); sum != "" && sum == string(result.PatchSHA256) {
		stats, _ := git.PatchStats(ctx, string(result.Patch))
		added, removed := 0, 0
		for _, stat := range stats {
			added, removed = added+stat.Added, removed+stat.Removed
		}
		d.Files = stats
		if len(stats) > 0 {
			d.Diffstat = fmt.Sprintf("%s, +%d -%d", text.Count(len(stats), "file"), added, removed)
		}
	}
	add := func(phase string, commands []state.Command) {
		for _, command := range commands {
			if !slices.ContainsFunc(d.Checks, func(c check) bool { return c.Log == command.Log }) {
				d.Checks = append(d.Checks, check{command, phase})
			}
		}
	}
	add("baseline", result.Baseline)
	add("setup", result.Setup)
	add("before_turn", result.BeforeTurn)
	add("after_turn", result.AfterTurn)
	add("verify", result.Verification)
	add("regression", result.Regression)
	if failed := result.Failed(); failed != nil {
		rows := strings.Split(verify.Excerpt(failed.Log, 2000), "\n")
		d.Output = strings.Join(rows[max(0, len(rows)-15):], "\n")
	}
	return d
}

// Spent says what the run cost.
func (d digest) Spent() string {
	parts := commas(d.Usage.CachedInput) + " cached"
	if d.Usage.Estimated > 0 {
		parts += ", " + commas(d.Usage.Estimated) + " estimated"
	}
	return fmt.Sprintf("%s (%s) in %s", commas(d.Usage.Total), parts, text.Count(d.Turns, "turn"))
}

func verdict(status string, reason controller.Optional) string {
	return strings.TrimSpace(status + " " + string(reason))
}

func verdictStyle(status string, final bool) style {
	switch {
	case status == string(state.Ready):
		return green
	case status == history.Running:
		return cyan
	case final:
		return red
	default:
		return yellow
	}
}

func change(stat git.Stat) string {
	if stat.Binary {
		return "binary"
	}
	return fmt.Sprintf("+%d -%d", stat.Added, stat.Removed)
}

// listed words the first items of a list, and says how many it leaves out.
func listed[T any](items []T, word func(T) string) (rows []string) {
	for _, item := range items[:min(maxListed, len(items))] {
		rows = append(rows, word(item))
	}
	if len(items) > maxListed {
		rows = append(rows, fmt.Sprintf("and %d more", len(items)-maxListed))
	}
	return rows
}

func verbatim(text string) string { return text }

// Summary prints a result for a person.
func (s *Screen) Summary(ctx context.Context, result *controller.Result) {
	d := newDigest(ctx, result)
	s.headline(s.paint(bold+";"+verdictStyle(d.Status, !d.Retryable), d.Verdict)+" ", d.Message)
	if d.State != "" {
		s.Printf("\n")
		s.field("run", "%s of task %s at %.12s", d.RunID, d.TaskID, d.BaseSHA)
		if d.StartedFrom != "" {
			s.field("from", "the patch of run %s", d.StartedFrom)
		}
		s.field("tokens", "%s", d.Spent())
	}
	if d.ExternalSandbox {
		s.field("sandbox", "external: litectrl confined nothing")
	}
	if d.Diffstat != "" {
		s.field("patch", "%s (litectrl diff %.8s)", d.Diffstat, d.RunID)
	}
	for _, row := range listed(d.Files, func(file git.Stat) string { return fmt.Sprintf("%-10s %s", change(file), file.Path) }) {
		s.field("", "%s", row)
	}
	for _, row := range listed(d.Violations, func(v controller.Violation) string { return v.Path + ": " + v.Why }) {
		s.field("violation", "%s", row)
	}
	for _, row := range listed(d.DiscardedPaths, verbatim) {
		s.field("discarded", "%s", row)
	}
	for _, check := range d.Checks {
		s.field(check.Phase, "%s: %s", check.Line(), check.Outcome())
	}
	if d.RetryAt != nil {
		s.field("retry at", "%s", d.RetryAt.Local().Format("2006-01-02 15:04 MST"))
	}
	if d.Output != "" {
		s.Printf("\n")
		s.quoted(d.Output)
	}
	if d.FinalMessage != "" {
		s.Printf("\n  %s\n", s.paint(faint, "the model says (unverified)"))
		s.quoted(strings.Join(listed(strings.Split(runewidth.Truncate(string(d.FinalMessage), 2000, "…"), "\n"), verbatim), "\n"))
	}
	if d.Hint != "" {
		s.Printf("\n%s %s\n", s.paint(bold, "Next:"), Line(string(d.Hint)))
	}
}
