package taskspec_test

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"litectrl/taskspec"
)

var matches = map[taskspec.Pattern]struct{ yes, no []string }{
	"a.go":              {[]string{"a.go"}, []string{"A.go", "axgo", "x/a.go", "a.go/x"}},
	"app/[id]/page.tsx": {[]string{"app/[id]/page.tsx"}, []string{"app/i/page.tsx"}},
	"app/[id]/*.tsx":    {[]string{"app/[id]/page.tsx"}, []string{"app/i/page.tsx", "app/[id]/x/page.tsx"}},
	"*/{a,b}?":          {[]string{"x/{a,b}?"}, []string{"x/a?", "x/{a,b}c"}},
	"dir/**":            {[]string{"dir/a", "dir/.a", "dir/a/b", "dir/a\nb"}, []string{"dir", "dir2/a", "x/dir/a"}},
	"*/dir/**":          {[]string{"x/dir/a"}, []string{"x/dir", "dir/a"}},
	"**":                {[]string{"a", ".a", "a/b/c"}, nil},
	"*":                 {[]string{"a", ".a"}, []string{"a/b"}},
	"**/*_test.go":      {[]string{"a_test.go", "x/y/_test.go"}, []string{"a.go", "a_test.go/x"}},
	"a/**/b":            {[]string{"a/b", "a/x/y/b"}, []string{"a/xb", "ab"}},
}

func TestMatch(t *testing.T) {
	t.Parallel()
	for pattern, paths := range matches {
		require.Empty(t, pattern.Fault())
		for _, path := range slices.Concat(paths.yes, paths.no) {
			require.Equal(t, slices.Contains(paths.yes, path), pattern.Match(path), "%q on %q", pattern, path)
		}
	}
}

func TestInvalidPatterns(t *testing.T) {
	t.Parallel()
	for pattern, remedy := range map[taskspec.Pattern]string{
		"": "name a path", ".": `write "**"`, "./": `write "**"`, "src/": `"src/**"`, "src/**/": `"src/**"`, "**/": `"**"`,
		"a\t": "white space", "/a": "absolute", "~/a": "absolute", `a\b`: "with /", "a\nb": "line break",
		"a/../b": `".."`, "./a": `"./"`, "a//b": `"//"`, ".git/**": "names .git", "a/.GIT/b": "names .git",
		"!a": "protect_paths", "src/**.go": `"src/**/*.go"`,
	} {
		require.Contains(t, pattern.Fault(), remedy, "%q", pattern)
	}
}

func TestProtectPathsWinOverWritePaths(t *testing.T) {
	t.Parallel()
	task := load(t, taskWith(fields{"protect_paths": `["**/*_test.go"]`}))
	require.Empty(t, task.Forbids("src/a.go"))
	require.Equal(t, `matches "**/*_test.go" in protect_paths`, task.Forbids("src/a_test.go"))
	require.Equal(t, "outside write_paths", task.Forbids("a.go"))
}

// asRegexp restates the meaning of a pattern, for a path with a closing slash.
func asRegexp(pattern string) *regexp.Regexp {
	expression := "^"
	segments := strings.Split(pattern, "/")
	for i, segment := range segments {
		switch {
		case segment != "**":
			expression += strings.ReplaceAll(regexp.QuoteMeta(segment), `\*`, "[^/]*") + "/"
		case i == len(segments)-1:
			expression += "([^/]+/)+"
		default:
			expression += "([^/]+/)*"
		}
	}
	return regexp.MustCompile(expression + "$")
}

func FuzzPattern(f *testing.F) {
	for pattern, paths := range matches {
		for _, path := range slices.Concat(paths.yes, paths.no) {
			f.Add(string(pattern), path)
		}
	}
	f.Fuzz(func(t *testing.T, text, path string) {
		pattern := taskspec.Pattern(text)
		matched := pattern.Match(path)
		// JSON gives only UTF-8 patterns, and git only clean paths.
		if pattern.Fault() != "" || !utf8.ValidString(text+" "+path) || !filepath.IsLocal(path) || filepath.Clean(path) != path {
			return
		}
		require.True(t, filepath.IsLocal(text))
		require.Equal(t, asRegexp(text).MatchString(path+"/"), matched)
	})
}

// Fuzzing seldom lines several wildcards up with a path that fits them.
func TestEveryShortPattern(t *testing.T) {
	t.Parallel()
	paths := joinings([]string{"a", "b", "aba"}, 4)
	for _, pattern := range joinings([]string{"a", "*", "**", "a*", "*a", "*b*"}, 3) {
		meaning := asRegexp(pattern)
		for _, path := range paths {
			if want := meaning.MatchString(path + "/"); taskspec.Pattern(pattern).Match(path) != want {
				t.Fatalf("%q on %q: want %t", pattern, path, want)
			}
		}
	}
}

// joinings lists every path of up to depth segments.
func joinings(segments []string, depth int) []string {
	paths := slices.Clone(segments)
	if depth > 1 {
		for _, rest := range joinings(segments, depth-1) {
			for _, first := range segments {
				paths = append(paths, first+"/"+rest)
			}
		}
	}
	return paths
}
