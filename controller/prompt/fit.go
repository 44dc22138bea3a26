package prompt

import (
	"slices"
	"strings"

	"litectrl/internal/git"
	"litectrl/taskspec"
)

// fitPatterns holds the task's patterns against the base commit. It adds a fault
// for each that cannot mean what it says, and returns those that may be typos.
func fitPatterns(task *taskspec.Task, base *git.Commit, faults *taskspec.Faults) (unmatched []string) {
	for field, patterns := range task.Patterns() {
		for i, pattern := range patterns {
			protects := field == "protect_paths"
			switch {
			case pattern.Exact() && len(base.Under(string(pattern)+"/")) > 0:
				faults.Add(taskspec.Item(field, i), "%q is a directory; write %q for everything below it", pattern, pattern+"/**")
			case slices.ContainsFunc(base.Under(pattern.Prefix()), func(entry git.Entry) bool { return pattern.Match(entry.Path) }):
			case protects && meantForAnyDepth(task, base, pattern):
				faults.Add(taskspec.Item(field, i), "%q protects no file, since it covers only the repository's root; write %q for any depth", pattern, "**/"+pattern)
			case protects || !pattern.Exact() && field == "write_paths":
				unmatched = append(unmatched, string(pattern))
			}
		}
	}
	slices.Sort(unmatched)
	return unmatched
}

// meantForAnyDepth reports whether a pattern, read as a .gitignore line would
// be, covers a file that the task leaves open to change.
func meantForAnyDepth(task *taskspec.Task, base *git.Commit, pattern taskspec.Pattern) bool {
	deep := "**/" + pattern
	return !strings.Contains(string(pattern), "/") &&
		slices.ContainsFunc(base.Entries, func(entry git.Entry) bool { return deep.Match(entry.Path) && task.Forbids(entry.Path) == "" })
}
