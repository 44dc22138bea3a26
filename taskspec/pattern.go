package taskspec

import (
	"fmt"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Pattern is a repository-relative path in which only * and ** are wildcards.
type Pattern string

// literals escapes what doublestar would read as further wildcards.
var literals = strings.NewReplacer(`\`, `\\`, "?", `\?`, "[", `\[`, "]", `\]`, "{", `\{`, "}", `\}`)

// Exact reports whether the pattern names a single path.
func (p Pattern) Exact() bool { return !strings.Contains(string(p), "*") }

// Prefix is the text before the first wildcard. Every match starts with it.
func (p Pattern) Prefix() string {
	prefix, _, _ := strings.Cut(string(p), "*")
	return prefix
}

// Match reports whether the pattern covers a file.
func (p Pattern) Match(path string) bool {
	if p.Exact() {
		return string(p) == path
	}
	if !strings.HasPrefix(path, p.Prefix()) {
		return false
	}
	glob := literals.Replace(string(p))
	if strings.HasSuffix(glob, "/**") {
		glob += "/*" // below the directory, not a file of its name
	}
	return doublestar.MatchUnvalidated(glob, path)
}

// Fault says why the pattern is invalid and how to fix it, or returns "".
func (p Pattern) Fault() string {
	text := string(p)
	if dir := strings.TrimRight(text, "/"); dir != text && pathFault(dir) == "" {
		if dir != "**" {
			dir = strings.TrimSuffix(dir, "/**") + "/**"
		}
		return fmt.Sprintf("is a directory; write %q for everything below it", dir)
	}
	if why := pathFault(text); why != "" {
		return why
	}
	if strings.HasPrefix(text, "!") {
		return "looks like an exclusion, which patterns do not have; list what must not change in protect_paths"
	}
	for segment := range strings.SplitSeq(text, "/") {
		if segment != "**" && strings.Contains(segment, "**") {
			return `has ** inside a name; give it a place of its own, as in "src/**/*.go"`
		}
	}
	return ""
}

func pathFault(path string) string {
	segments := strings.Split(path, "/")
	switch {
	case path == "":
		return "is empty; name a path inside the repository"
	case path == "." || path == "./":
		return `is the repository itself; write "**" for everything`
	case path != strings.TrimSpace(path):
		return "starts or ends with white space; remove it"
	case strings.HasPrefix(path, "/") || strings.HasPrefix(path, "~/"):
		return "is absolute; write it relative to the repository's root"
	case strings.Contains(path, `\`):
		return "holds a backslash; separate directories with /"
	case strings.ContainsAny(path, "\x00\n\r"):
		return "holds a line break or NUL; remove it"
	case slices.Contains(segments, ".."):
		return `holds ".."; write it from the repository's root down`
	case slices.Contains(segments, ".") || slices.Contains(segments, ""):
		return `holds "./", "//" or a closing "/"; remove that part`
	case slices.ContainsFunc(segments, func(name string) bool { return strings.EqualFold(name, ".git") }):
		return "names .git, which is never part of a task; remove it"
	}
	return ""
}

// Forbids says why the task may not change path, or returns "".
func (t *Task) Forbids(path string) string {
	covers := func(pattern Pattern) bool { return pattern.Match(path) }
	if i := slices.IndexFunc(t.ProtectPaths, covers); i >= 0 {
		return fmt.Sprintf("matches %q in protect_paths", t.ProtectPaths[i])
	}
	if !slices.ContainsFunc(t.WritePaths, covers) {
		return "outside write_paths"
	}
	return ""
}
