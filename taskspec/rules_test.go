package taskspec_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func faultsOf(t *testing.T, text string) []string {
	t.Helper()
	return strings.Split(refusal(t, text).Message, "\n  ")[1:]
}

func TestEachMistakeGivesOneFaultWithItsFix(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ key, value, start, remedy string }{
		{"version", "", "version: is missing", "the number 1"},
		{"version", "2", "version: 2 is not allowed", "the number 1"},
		{"version", `"1"`, `version: "1" is not allowed`, "the number 1"},
		{"task_id", "", "task_id: is missing", `such as "retry-uploads"`},
		{"task_id", `"../x"`, `task_id: "../x" is not allowed`, "letters, digits"},
		{"task_id", `"` + strings.Repeat("x", 129) + `"`, `task_id: "xxx`, "up to 128"},
		{"goal", "", "goal: is missing", "in plain words"},
		{"goal", `" "`, `goal: " " is not allowed`, "in plain words"},
		{"goal", "null", "goal: got null, want string", "in plain words"},
		{"goal", `"a", "goal": "b"`, "goal: is given twice", "keep one"},
		{"base_sha", "", "base_sha: is missing", "--base REV"},
		{"base_sha", `"0123abc"`, `base_sha: "0123abc" has 7 digits`, "git rev-parse 0123abc"},
		{"base_sha", `"` + strings.ToUpper(sha) + `"`, `base_sha: "` + strings.ToUpper(sha) + `" has upper-case digits`, sha},
		{"base_sha", `"main"`, `base_sha: "main" is not a commit id`, "--base REV"},
		{"base_sha", "7", "base_sha: got the number 7, want string", "lowercase id"},
		{"write_paths", "", "write_paths: is missing", `["src/**", "README.md"]`},
		{"write_paths", "[]", "write_paths: is empty", "What may change"},
		{"write_paths", `"src/**"`, `write_paths: got the string "src/**", want array`, "a list of files"},
		{"write_paths", "[1]", "write_paths[0]: got the number 1, want string", "a list of files"},
		{"write_paths", `["a", "src/"]`, `write_paths[1]: "src/" is a directory`, `write "src/**" `},
		{"protect_paths", `["/etc"]`, `protect_paths[0]: "/etc" is absolute`, "relative to the repository's root"},
		{"context_paths", `["../a"]`, `context_paths[0]: "../a" holds ".."`, "from the repository's root"},
		{"context_paths", `[null]`, "context_paths[0]: got null", "text files"},
		{"context_paths", `["a", "a"]`, "context_paths: items at 0 and 1 are equal", "text files"},
		{"context_paths", `["1","2","3","4","5","6","7","8","9"]`, "context_paths: maxItems: got 9, want 8", "Up to 8"},
		{"verify", "", "verify: is missing", "array of words"},
		{"verify", "[]", "verify: is empty", "array of words"},
		{"verify", "[[]]", "verify[0]: is empty", "array of words"},
		{"verify", "[[1]]", "verify[0][0]: got the number 1, want string", "array of words"},
		{"verify", `"go test ./..."`, `verify: "go test ./..." is a shell string`, `[["go","test","./..."]]`},
		{"verify", `["go test ./..."]`, `verify[0]: "go test ./..." is a shell string`, `[["go","test","./..."]]`},
		{"verify", `["make && make test"]`, `verify[0]: "make && make test" is a shell string`, `[["sh","-c","make && make test"]]`},
		{"verify", `["CI=1 make"]`, `verify[0]: "CI=1 make" is a shell string`, `[["sh","-c","CI=1 make"]]`},
		{"verify", `["go", "test", "./..."]`, "verify: is one command", `[["go","test","./..."]]`},
		{"verify", `[["go test ./..."]]`, "verify[0]: the first word holds a space", "an item of its own"},
		{"verify", `[[""]]`, "verify[0]: the program's name is empty", "the first word names"},
		{"verify", `[["a", "\u0000"]]`, "verify[0]: holds a NUL", "remove it"},
		{"verify", `[["CI=1", "make"]]`, "verify[0]: starts with a variable assignment", `"env"`},
		{"verify", `[["a"], ["b", "&&", "c"]]`, `verify[1]: holds "&&"`, "each command on its own"},
		{"setup", `["npm ci"]`, `setup[0]: "npm ci" is a shell string`, `[["npm","ci"]]`},
		{"setup", `[["npm ci"]]`, "setup[0]: the first word holds a space", "an item of its own"},
		{"baseline", `"fail"`, `baseline: "fail" is not allowed`, `"must_fail" or "must_pass"`},
		{"sandbox", "false", "sandbox: false is not allowed", `"strict" (the default)`},
		{"pass_env", `["A=b"]`, `pass_env[0]: "A=b" is not allowed`, "Names of"},
		{"allow_paths", `{"read": ["cache"]}`, `allow_paths.read[0]: "cache" is not allowed`, "starting with / or ~/"},
		{"allow_paths", `{"write": ["~user"]}`, `allow_paths.write[0]: "~user" is not allowed`, "starting with / or ~/"},
		{"model", `"m"`, `model: got the string "m", want object`, `{"id": `},
		{"model", `{"id": "m "}`, `model.id: "m " is not allowed`, "no space around it"},
		{"model", `{"effort": " high "}`, `model.effort: " high " is not allowed`, "one word"},
		{"model", `{"instructions": "Be brief."}`, `model.instructions: "Be brief." is not allowed`, `"lean"`},
		{"model", `{"id": "a", "id": "b"}`, "model.id: is given twice", "keep one"},
		{"limits", `{"token_budget": 0}`, "limits.token_budget: minimum: got 0, want 1", "whole number"},
		{"limits", `{"token_budget": 1.5}`, "limits.token_budget: got the number 1.5, want integer", "whole number"},
		{"limits", `{"token_budget": "50k"}`, `limits.token_budget: got the string "50k"`, "whole number"},
		{"limits", `{"token_budget": 1e30}`, "limits.token_budget: maximum", "whole number"},
		{"limits", `{"max_runtime_minutes": 0}`, "limits.max_runtime_minutes: exclusiveMinimum", "30 by default"},
		{"limits", `{"max_runtime_minutes": 1e9}`, "limits.max_runtime_minutes: maximum", "30 by default"},
		{"limits", `{"max_repairs": -1}`, "limits.max_repairs: minimum", "0 by default"},
		{"limits", `{"max_turns": 0}`, "limits.max_turns: minimum", "never less"},
		{"limits", `{"max_turns": 2, "max_repairs": 2}`, "limits.max_turns: 2 is less than 1 + max_repairs", "raise it to 3"},
		{"limits", `{"tokenBudget": 5}`, "limits.tokenBudget: unknown key", `did you mean "token_budget"?`},
		{"protect_path", "[]", "protect_path: unknown key", `did you mean "protect_paths"?`},
		{"Goal", `"x"`, "Goal: unknown key", `did you mean "goal"?`},
		{"token_budget", "5", "token_budget: unknown key", `move it into "limits"`},
		{"remarks", `"x"`, "remarks: unknown key", "remove it; the keys here are"},
	} {
		t.Run(c.start, func(t *testing.T) {
			t.Parallel()
			faults := faultsOf(t, taskWith(fields{c.key: c.value}))
			require.Len(t, faults, 1)
			require.True(t, strings.HasPrefix(faults[0], c.start), faults[0])
			require.Contains(t, faults[0], c.remedy)
		})
	}
}

func TestAllFaultsComeTogetherInAStableOrder(t *testing.T) {
	t.Parallel()
	// taskWith writes the keys in another order each time.
	for range 20 {
		var named []string
		for _, line := range faultsOf(t, taskWith(fields{
			"base_sha": `"main"`, "goal": "", "gaol": `"x"`, "task_id": `"a", "task_id": "b"`,
			"write_paths": `["src/", "/abs"]`, "setup": `[["npm ci"]]`, "verify": `["go test"]`,
		})) {
			field, _, _ := strings.Cut(line, ":")
			named = append(named, field)
		}
		require.Equal(t, []string{"base_sha", "gaol", "goal", "setup[0]", "task_id", "verify[0]", "write_paths[0]", "write_paths[1]"}, named)
	}
}

func TestALongReportIsCut(t *testing.T) {
	t.Parallel()
	faults := faultsOf(t, taskWith(fields{"write_paths": "[" + strings.Repeat(`"/",`, 59) + `"/"]`}))
	require.Equal(t, []string{"and 10 more"}, faults[50:])
}

func TestFilesThatHoldNoTask(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ text, message, hint string }{
		"empty":           {" \n", "the task file is empty", "litectrl init"},
		"array":           {"[]", "task: must be a JSON object", "litectrl schema"},
		"null":            {"null", "task: must be a JSON object", "litectrl schema"},
		"Latin-1":         {"{\"goal\": \"caf\xe9\"}", "not UTF-8", "save the file as UTF-8"},
		"Latin-1, BOM":    {"\ufeff{\"goal\": \"caf\xe9\"}", "not UTF-8", "save the file as UTF-8"},
		"UTF-16, no BOM":  {"{\x00}\x00", "not UTF-8", "save the file as UTF-8"},
		"missing comma":   {"{\n  \"é\": 1 \"b\": 2}", "line 2, column 10", "at that place"},
		"CRLF and BOM":    {"\ufeff{\r\n  \"é\": 1 \"b\": 2}", "line 2, column 10", "at that place"},
		"trailing comma":  {"{\"a\": 1,\n}", "line 2, column 1", "no comma after the last item"},
		"comment":         {"{\n  // note\n}", "line 2, column 3", "no comments"},
		"single quotes":   {"{'a': 1}", "line 1, column 2", "double quotes"},
		"curly quotes":    {"{“a”: 1}", "line 1, column 2: invalid character U+201C", "straight double quotes"},
		"line break":      {"{\"a\": \"b\nc\"}", "line 1, column 9", `as \n`},
		"Windows path":    {`{"a": "src\main"}`, "line 1, column 12", "separate a path with /"},
		"Markdown fence":  {"```json\n{}\n```", "line 1, column 1", "Markdown fence"},
		"cut off":         {`{"a": 1`, "unexpected end", "at that place"},
		"two documents":   {"{}\n{}", "line 2, column 1", "at that place"},
		"enormous number": {`{"version": 1e999}`, "1e999", "correct that value"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			stop := refusal(t, c.text)
			require.Contains(t, stop.Message, c.message)
			require.Contains(t, stop.Hint, c.hint)
		})
	}
}
