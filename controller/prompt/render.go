// Package prompt owns what the model is told. Read takes the sources from the base
// commit, and Render makes the prompt with no I/O.
package prompt

import (
	"fmt"
	"slices"
	"strings"

	"litectrl/internal/proc"
	"litectrl/internal/text"
	"litectrl/taskspec"
)

// rules open every prompt. What is the same for all tasks comes first, and then
// what is the same for a repository, so that the provider's cache serves it.
const rules = `Make one change, unattended, to the git repository in the current directory.
- Nobody can reply: do not ask questions.
- Change only what write_scope covers and protected does not; anything else fails the task. Ignored files are discarded.
- Do not stage or commit. %s
- A file shown below need not be read again.
- End with a short summary. If the goal cannot be met honestly, do not game the checks: start your last message with "` + Blocked + `" and say why.
`

// Blocked starts the last message of a model that gives up.
const Blocked = "BLOCKED:"

// LeanInstructions replace the model's own under "model.instructions": "lean".
const LeanInstructions = `You are a careful software engineer working alone in a sandboxed git checkout.
Read the code that you need first (rg, sed -n), several files in one call. Edit with apply_patch.
Fix causes, not symptoms. Keep the change small, complete and in the style of the code around it. Never weaken a test or check to make it pass, and leave unrelated code alone.
Obey the AGENTS.md files that cover what you touch. If the task cannot be done, change nothing and say why.
Work until the task is done; send no progress messages.`

// The limits on what a prompt holds of a diff, of a failure's output and of a message, in bytes.
const (
	maxDiff    = 32 << 10
	MaxOutput  = 8 << 10
	maxMessage = 2 << 10
)

// Turn is what one prompt is made of. It holds nothing that varies between runs
// of a task, such as a time, apart from a failure's output.
type Turn struct {
	Task    *taskspec.Task
	Sources *Sources
	// Mask hides secrets. Paths are not masked: a password must not rename a directory.
	Mask func(string) string
	// Machine says what the model has to work with.
	Machine string
	// TokensLeft is what earlier turns have left of the budget.
	TokensLeft int64
	// Diff is the start of the patch that is in the tree already, or "". Changed lists its paths.
	Diff    string
	Changed []string
	// Failure says how the checks fail now, or is "". Output is what the failed
	// command printed, and OutputFile has all of that if it was cut.
	Failure, Output, OutputFile string
	// Previous is the last message of the turn before.
	Previous string
}

type builder struct{ strings.Builder }

func (b *builder) section(tag, attributes string, lines ...string) {
	if body := strings.TrimSuffix(strings.Join(lines, "\n"), "\n"); body != "" || tag == "file" {
		fmt.Fprintf(&b.Builder, "\n<%s%s>\n%s\n</%s>\n", tag, attributes, body, tag)
	}
}

// Render returns the prompt.
func Render(t Turn) string {
	var b builder
	verifyRule := "Do not run the verify commands: they are run after your turn. Focused tests and linters are fine."
	if t.Task.Model.MayVerify {
		verifyRule = "You may run the verify commands. They are run again after your turn."
	}
	fmt.Fprintf(&b.Builder, rules, verifyRule)
	b.WriteString("- " + t.Machine + "\n")
	for _, file := range t.Sources.guidance {
		b.section("repository_instructions", fmt.Sprintf(" path=%q", file.path), t.Mask(file.text))
	}
	if unread := t.Sources.unread; len(unread) > 0 {
		b.section("repository_instructions", "", "Before changing files beside or below them, read: "+text.Some(unread))
	}
	b.task(t)
	b.files(t)
	b.workSoFar(t)
	return b.String()
}

func (b *builder) task(t Turn) {
	commands := func(argvs [][]string) (lines []string) {
		for _, argv := range argvs {
			lines = append(lines, t.Mask(proc.Quote(argv...)))
		}
		return lines
	}
	b.section("goal", "", t.Mask(t.Task.Goal))
	b.section("write_scope", "", spell(t.Task.WritePaths)...)
	b.section("protected", "", spell(t.Task.ProtectPaths)...)
	b.section("run_for_you_afterwards", "", commands(t.Task.AfterTurn)...)
	b.section("verify", "", commands(t.Task.Verify)...)
	b.section("regression_tests", ` rule="add a test here that makes verify fail without your fix"`, spell(t.Task.RegressionTests)...)
	b.section("budget", "", fmt.Sprintf("%d tokens, which each step's whole context counts against, and %g minutes for the run. Past either, the task fails.",
		t.TokensLeft, t.Task.Limits.MaxRuntimeMinutes))
}

func (b *builder) files(t Turn) {
	if more := t.Sources.more; more > 0 {
		b.section("files_in_scope", fmt.Sprintf(` not_listed="%d"`, more), t.Sources.inScope...)
	} else {
		b.section("files_in_scope", "", t.Sources.inScope...)
	}
	for _, file := range t.Sources.files {
		if slices.Contains(t.Changed, file.path) {
			continue // the base's text would mislead
		}
		attributes, masked := fmt.Sprintf(" path=%q", file.path), t.Mask(file.text)
		if masked != file.text {
			attributes += ` note="partly masked here: read it before you edit it"`
		}
		b.section("file", attributes, masked)
	}
}

func (b *builder) workSoFar(t Turn) {
	tag := "verify_fails_now"
	if t.Diff != "" || t.Previous != "" {
		tag = "failure"
		b.WriteString("\nEarlier work on this task is in the working tree. Go on from it, so that the goal is met.\n")
		// Masking comes before the cut, which could halve a secret.
		diff := t.Mask(strings.ToValidUTF8(t.Diff, "\uFFFD"))
		if len(diff) > maxDiff {
			diff = text.Clip(diff, maxDiff) + "\n(cut short; `git diff` and `git status` show the rest)"
		}
		b.section("diff_so_far", "", diff)
		b.section("previous_summary", "", text.Clip(t.Previous, maxMessage))
	}
	attributes := ""
	if t.OutputFile != "" {
		attributes = fmt.Sprintf(" whole_output=%q", t.OutputFile)
	}
	b.section(tag, attributes, strings.TrimSpace(strings.TrimSpace(t.Failure)+"\n"+t.Output))
}

func spell(patterns []taskspec.Pattern) []string {
	lines := make([]string, len(patterns))
	for i, pattern := range patterns {
		lines[i] = string(pattern)
	}
	return lines
}
