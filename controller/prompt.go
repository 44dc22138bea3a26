package controller

import (
	"fmt"
	"io"
	"os"
	"strings"

	"litectrl/internal/proc"
	"litectrl/taskspec"
)

// rules open every prompt. What is the same for all tasks comes first, and then
// what is the same for a repository, so that the provider's cache serves it.
const rules = `Make one change, unattended, to the git repository in the current directory.
- Nobody can reply: do not ask questions. There is no network.
- Change only what write_scope covers and protected does not; anything else fails the task. Ignored files are discarded.
- Do not stage or commit. Do not run the verify commands: they are run after your turn.
- A file shown below need not be read again.
- End with a short summary.
`

// leanInstructions replace the model's own under "model.instructions": "lean".
const leanInstructions = `You are a careful software engineer working alone in a sandboxed git checkout.
Read the code that you need first (rg, sed -n), several files in one call. Edit with apply_patch.
Fix causes, not symptoms. Keep the change small, complete and in the style of the code around it. Never weaken a test or check to make it pass, and leave unrelated code alone.
Obey the AGENTS.md files that cover what you touch. If the task cannot be done, change nothing and say why.
Work until the task is done; send no progress messages.`

// maxRepairDiff bounds the diff in a repair's prompt, in bytes.
const maxRepairDiff = 32 << 10

// prompt holds nothing that varies between runs of a task, such as a path or a
// time, apart from the output of a baseline or of a failed attempt. Paths are not
// masked: a password such as "postgres" must not rename a directory.
func (r *run) prompt() (string, error) {
	var text strings.Builder
	text.WriteString(rules)
	section := func(tag, attributes string, lines ...string) {
		if len(lines) > 0 {
			fmt.Fprintf(&text, "\n<%s%s>\n%s\n</%s>\n", tag, attributes, strings.TrimSuffix(strings.Join(lines, "\n"), "\n"), tag)
		}
	}
	m := r.material
	for _, file := range m.guidance {
		section("repository_instructions", fmt.Sprintf(" path=%q", file.path), r.maskProse(file.text))
	}
	if len(m.unread) > 0 {
		section("repository_instructions", "", "Before changing files beside or below them, read: "+some(m.unread))
	}
	section("goal", "", r.maskProse(r.task.Goal))
	section("write_scope", "", spell(r.task.WritePaths)...)
	section("protected", "", spell(r.task.ProtectPaths)...)
	var commands []string
	for _, argv := range r.task.Verify {
		var words []string
		for _, word := range argv {
			words = append(words, r.maskProse(word))
		}
		commands = append(commands, proc.Quote(words...))
	}
	section("verify", "", commands...)
	if m.more > 0 {
		section("files_in_scope", fmt.Sprintf(` not_listed="%d"`, m.more), m.inScope...)
	} else {
		section("files_in_scope", "", m.inScope...)
	}

	attempt := r.record.Attempt
	version := ""
	if attempt.Repair != "" {
		version = ` version="before diff_so_far"`
	}
	for _, file := range m.files {
		attributes, masked := fmt.Sprintf(" path=%q%s", file.path, version), r.maskProse(file.text)
		if masked != file.text {
			attributes += ` note="partly masked here: read it before you edit it"`
		}
		section("file", attributes, masked)
	}
	if baseline := r.record.Baseline; baseline != nil && baseline.Failure != "" && attempt.Repair == "" {
		section("verify_fails_now", "", baseline.Failure)
	}
	if attempt.Repair != "" {
		diff, err := r.diffSoFar()
		if err != nil {
			return "", err
		}
		text.WriteString("\nAn earlier attempt failed. Its changes are in the working tree. Mend them so that the goal is met.\n")
		section("diff_so_far", "", diff)
		section("failure", "", attempt.Repair)
	}
	return text.String(), nil
}

func (r *run) diffSoFar() (string, error) {
	patch, err := os.Open(r.evidence(r.record.Attempt.Patch))
	if err != nil {
		return "", err
	}
	defer patch.Close()
	// Masking comes before the cut, which could halve a secret.
	start, err := io.ReadAll(io.LimitReader(patch, 2*maxRepairDiff))
	diff := r.maskProse(strings.ToValidUTF8(string(start), "\uFFFD"))
	if len(diff) > maxRepairDiff {
		diff = clip(diff, maxRepairDiff) + "\n(cut short; `git diff` and `git status` show the rest)"
	}
	return diff, err
}

func spell(patterns []taskspec.Pattern) []string {
	lines := make([]string, len(patterns))
	for i, pattern := range patterns {
		lines[i] = string(pattern)
	}
	return lines
}
