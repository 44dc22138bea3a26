package taskspec_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"litectrl/taskspec"
)

// pinned holds what JSON encoders spell in different ways: <, &, non-ASCII and fractions.
const pinned = `{
  "version": 1,
  "task_id": "pinned",
  "goal": "Keep a < b & café 🙂\n",
  "base_sha": "` + sha + `",
  "write_paths": ["src/**", "a"],
  "verify": [["make"]],
  "limits": {"token_budget": 1000, "max_runtime_minutes": 2.5}
}
`

// pinnedID must never change: every finished run would be paid for again.
const pinnedID = "1aa3282200cd241b"

func edited(t *testing.T, from, to string) string {
	t.Helper()
	require.Contains(t, pinned, from)
	return strings.ReplaceAll(pinned, from, to)
}

func TestSpellingIsNoPartOfTheIdentity(t *testing.T) {
	t.Parallel()
	utf16 := func(order unicode.Endianness) string {
		text, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(edited(t, "\n", "\r\n"))
		require.NoError(t, err)
		return text
	}
	for name, text := range map[string]string{
		"as pinned": pinned,
		"BOM":       "\ufeff" + pinned,
		"UTF-16 LE": utf16(unicode.LittleEndian),
		"UTF-16 BE": utf16(unicode.BigEndian),
		"CRLF":      edited(t, "\n", "\r\n"),
		"one line":  edited(t, "\n", "\t"),
		"key order": edited(t, "\"version\": 1,\n  \"task_id\": \"pinned\"", `"task_id": "pinned", "version": 1`),
		"$schema":   edited(t, `"version"`, `"$schema": "task.schema.json", "version"`),
		"escapes":   edited(t, "é 🙂", `\u00e9 \ud83d\ude42`),
		"1.0":       edited(t, `"version": 1`, `"version": 1.0`),
		"1e3":       edited(t, "1000", "1e3"),
		"2.50":      edited(t, "2.5", "2.50"),
	} {
		require.Equal(t, pinnedID, load(t, text).RunID(""), name)
	}
}

func TestBaseFlagGivesTheRunOfThatCommit(t *testing.T) {
	t.Parallel()
	for _, text := range []string{pinned, edited(t, `"base_sha": "`+sha+`",`, ""), edited(t, sha, strings.Repeat("f", 40))} {
		task, err := taskspec.Load(strings.NewReader(text), sha)
		require.NoError(t, err)
		require.Equal(t, sha, task.BaseSHA)
		require.Equal(t, pinnedID, task.RunID(""))
	}
}

func TestContentDecidesTheIdentity(t *testing.T) {
	t.Parallel()
	for from, to := range map[string]string{
		"pinned": "other", "Keep": "keep", sha: strings.Repeat("f", 40), "1000": "1001", `"src/**", "a"`: `"a", "src/**"`,
		`"verify"`: `"sandbox": "guarded", "verify"`,
	} {
		require.NotEqual(t, pinnedID, load(t, edited(t, from, to)).RunID(""), to)
	}
}

func TestDefaultsAreNoPartOfTheIdentity(t *testing.T) {
	t.Parallel()
	text := taskWith(nil)
	require.JSONEq(t, text, string(load(t, text).Canonical))
}
