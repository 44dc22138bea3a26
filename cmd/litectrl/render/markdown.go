package render

import (
	"context"
	"fmt"
	"strings"

	"litectrl/controller"
	"litectrl/controller/history"
	"litectrl/internal/git"
)

// Markdown renders a run for a pull request or a job summary. All foreign text
// is inside code, where neither markup, links nor mentions are read.
func Markdown(ctx context.Context, run *history.Stored) string {
	d := newDigest(ctx, run.Result)
	var text strings.Builder
	fmt.Fprintf(&text, "## %s: %s\n\n%s\n", d.Verdict, codeSpan(string(d.TaskID)), codeBlock(d.Message))
	fmt.Fprintf(&text, "- Run %s at %s\n- Tokens: %s, of a budget of %s\n", codeSpan(string(d.RunID)), codeSpan(string(d.BaseSHA)), d.Spent(), commas(run.Task.Limits.TokenBudget))
	if d.ExternalSandbox {
		text.WriteString("- Sandbox: external, so litectrl confined nothing\n")
	}
	fmt.Fprintf(&text, "\n### Goal\n\n%s", codeBlock(run.Task.Goal))
	if d.Diffstat != "" {
		fmt.Fprintf(&text, "\n### Changes: %s\n\n", d.Diffstat)
	}
	for _, row := range listed(d.Files, func(file git.Stat) string { return codeSpan(file.Path) + " " + change(file) }) {
		fmt.Fprintf(&text, "- %s\n", row)
	}
	if len(d.Violations) > 0 {
		fmt.Fprintf(&text, "\n### Violations: %d\n\n", len(d.Violations))
	}
	for _, row := range listed(d.Violations, func(v controller.Violation) string { return codeSpan(v.Path + ": " + v.Why) }) {
		fmt.Fprintf(&text, "- %s\n", row)
	}
	if len(d.Checks) > 0 {
		text.WriteString("\n### Checks\n\n")
	}
	for _, check := range d.Checks {
		fmt.Fprintf(&text, "- %s %s: %s\n", check.Phase, codeSpan(check.Line()), check.Outcome())
	}
	if d.Output != "" {
		fmt.Fprintf(&text, "\n%s", codeBlock(d.Output))
	}
	if d.FinalMessage != "" {
		fmt.Fprintf(&text, "\n### What the model says (unverified)\n\n%s", codeBlock(string(d.FinalMessage)))
	}
	return text.String()
}

// fence returns a run of backticks that is longer than any in text.
func fence(text string, shortest int) string {
	run := 0
	for _, r := range text {
		run++
		if r != '`' {
			run = 0
		}
		shortest = max(shortest, run+1)
	}
	return strings.Repeat("`", shortest)
}

func codeSpan(text string) string {
	ticks := fence(text, 1)
	if len(ticks) > 1 {
		text = " " + text + " "
	}
	return ticks + Line(text) + ticks
}

func codeBlock(text string) string {
	ticks := fence(text, 3)
	return ticks + "text\n" + strings.TrimRight(plain(text), "\n") + "\n" + ticks + "\n"
}
