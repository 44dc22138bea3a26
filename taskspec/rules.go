package taskspec

import (
	"slices"
	"strings"
)

// checkRules adds the faults that the schema cannot express.
func (t *Task) checkRules(faults *Faults) {
	// A value of the wrong type was decoded as an empty one, which nobody wrote.
	mistyped := map[string]bool{}
	for _, line := range *faults {
		if item, _, ok := strings.Cut(line, "]"); ok {
			mistyped[item+"]"] = true
		}
	}
	for field, patterns := range t.Patterns() {
		for i, pattern := range patterns {
			if why := pattern.Fault(); why != "" && !mistyped[Item(field, i)] {
				faults.Add(Item(field, i), "%q %s", clip(string(pattern)), why)
			}
		}
	}
	for i, path := range t.ContextPaths {
		if why := pathFault(path); why != "" && !mistyped[Item("context_paths", i)] {
			faults.Add(Item("context_paths", i), "%q %s", clip(path), why)
		}
	}
	for field, commands := range t.Commands() {
		for i, argv := range commands {
			if why := argvFault(argv); why != "" && !mistyped[Item(field, i)] {
				faults.Add(Item(field, i), "%s", why)
			}
		}
	}
	if len(t.RegressionTests) > 0 && t.Baseline == MustFail {
		faults.Add("regression_tests", `needs a base on which verify passes; remove "baseline": "must_fail", or remove regression_tests if the failing test exists`)
	}
	if limits := t.Limits; limits.MaxTurns > 0 && limits.MaxTurns <= limits.MaxRepairs {
		faults.Add("limits.max_turns", "%d is less than 1 + max_repairs; raise it to %d or leave it out", limits.MaxTurns, limits.MaxRepairs+1)
	}
}

// Patterns returns the task's path patterns by field.
func (t *Task) Patterns() map[string][]Pattern {
	return map[string][]Pattern{"write_paths": t.WritePaths, "protect_paths": t.ProtectPaths, "regression_tests": t.RegressionTests}
}

// Commands returns the task's commands by field.
func (t *Task) Commands() map[string][][]string {
	return map[string][][]string{"setup": t.Setup, "before_turn": t.BeforeTurn, "after_turn": t.AfterTurn, "verify": t.Verify}
}

func argvFault(argv []string) string {
	switch {
	case len(argv) == 0:
		return "" // the schema reports it
	case strings.TrimSpace(argv[0]) == "":
		return "the program's name is empty; the first word names the program"
	case slices.ContainsFunc(argv, func(word string) bool { return strings.ContainsRune(word, 0) }):
		return "holds a NUL character; remove it"
	case strings.ContainsAny(strings.SplitN(argv[0], "/", 2)[0], " \t"):
		return "the first word holds a space, as a shell string does; give each word as an item of its own"
	case strings.Contains(strings.SplitN(argv[0], "/", 2)[0], "="):
		return `starts with a variable assignment, which only a shell reads; put "env" before it`
	case slices.Contains(argv, "&&") || slices.Contains(argv, "||"):
		// Passed as a plain argument, it would silently drop the second check.
		return `holds "&&" or "||", which only a shell reads; list each command on its own, or use ["sh", "-c", "…"]`
	}
	return ""
}
