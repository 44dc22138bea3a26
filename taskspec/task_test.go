package taskspec_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/require"

	"litectrl/internal/fault"
	"litectrl/taskspec"
)

const sha = "0123456789abcdef0123456789abcdef01234567"

// fields maps a task's keys to their JSON text. An empty text removes the key.
type fields map[string]string

// taskWith returns the smallest valid task, with the given fields replaced.
func taskWith(changes fields) string {
	task := fields{"version": "1", "task_id": `"t"`, "goal": `"Do it."`, "base_sha": `"` + sha + `"`, "write_paths": `["src/**"]`, "verify": `[["true"]]`}
	maps.Copy(task, changes)
	var members []string
	for key, value := range task {
		if value != "" {
			members = append(members, `"`+key+`": `+value)
		}
	}
	return "{" + strings.Join(members, ",\n") + "}"
}

func load(t *testing.T, text string) *taskspec.Task {
	t.Helper()
	task, err := taskspec.Load(strings.NewReader(text), "")
	require.NoError(t, err)
	return task
}

func refusal(t *testing.T, text string) *fault.Error {
	t.Helper()
	_, err := taskspec.Load(strings.NewReader(text), "")
	require.Error(t, err)
	stop := fault.From(err)
	require.Equal(t, fault.InvalidTask, stop.Reason, stop.Message)
	require.NotEmpty(t, stop.Hint)
	return stop
}

var everyField = fields{
	"base_sha":      `"` + strings.Repeat("a", 64) + `"`,
	"protect_paths": `["**/*_test.go"]`, "context_paths": `["go.mod"]`, "setup": `[["./my tools/a=b", ""]]`,
	"baseline": `"must_fail"`, "sandbox": `"strict"`, "pass_env": `["NPM_TOKEN"]`,
	"allow_paths": `{"read": ["~/.npmrc"], "write": ["/opt/cache"]}`,
	"model":       `{"id": "m", "effort": "high", "instructions": "lean"}`,
	"limits":      `{"token_budget": 1e3, "max_runtime_minutes": 0.5, "max_repairs": 1.0, "max_turns": 2}`,
}

func TestEveryFieldIsRead(t *testing.T) {
	t.Parallel()
	task := load(t, taskWith(everyField))
	require.Equal(t, &taskspec.Task{
		Version: 1, TaskID: "t", Goal: "Do it.", BaseSHA: strings.Repeat("a", 64),
		WritePaths: []taskspec.Pattern{"src/**"}, ProtectPaths: []taskspec.Pattern{"**/*_test.go"}, ContextPaths: []string{"go.mod"},
		Setup: [][]string{{"./my tools/a=b", ""}}, Verify: [][]string{{"true"}},
		Baseline: taskspec.MustFail, Sandbox: taskspec.Strict, PassEnv: []string{"NPM_TOKEN"},
		AllowPaths: taskspec.AllowPaths{Read: []string{"~/.npmrc"}, Write: []string{"/opt/cache"}},
		Model:      taskspec.Model{ID: "m", Effort: "high", Instructions: taskspec.Lean},
		Limits:     taskspec.Limits{TokenBudget: 1000, MaxRuntimeMinutes: 0.5, MaxRepairs: 1, MaxTurns: 2},
		Canonical:  task.Canonical,
	}, task)
	require.Equal(t, 30*time.Second, task.Limits.Runtime())
}

func TestDefaults(t *testing.T) {
	t.Parallel()
	for _, limits := range []string{"", "{}", `{"max_repairs": 0}`} {
		task := load(t, taskWith(fields{"limits": limits}))
		require.Equal(t, taskspec.Limits{TokenBudget: 1_000_000, MaxRuntimeMinutes: 30}, task.Limits)
		require.Equal(t, "strict", task.Sandbox)
	}
}

func TestSizeLimit(t *testing.T) {
	t.Parallel()
	text := taskWith(nil)
	text += strings.Repeat(" ", taskspec.MaxSize-len(text))
	require.Equal(t, "t", load(t, text).TaskID)
	require.Equal(t, "the task file is larger than 1 MiB", refusal(t, text+" ").Message)
}

func TestUnreadableFileIsABadCall(t *testing.T) {
	t.Parallel()
	_, err := taskspec.Load(iotest.ErrReader(errors.New("is a directory")), "")
	require.ErrorContains(t, err, "is a directory")
	require.Equal(t, fault.InvalidUsage, fault.From(err).Reason)
}

func FuzzLoad(f *testing.F) {
	for _, seed := range []string{
		taskWith(nil), taskWith(everyField), taskWith(fields{"verify": `["go", "test"]`, "limit": "null"}),
		"", "[]", `{"a":1,"a":[{}]}`, "\xff\xfe{\x00}\x00", `{"version":1e999}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		task, err := taskspec.Load(bytes.NewReader(raw), "")
		if err != nil {
			require.Equal(t, err.Error(), refusal(t, string(raw)).Message)
			return
		}
		require.True(t, json.Valid(task.Canonical))
		require.Equal(t, task, load(t, string(task.Canonical)))
		require.NotEmpty(t, task.WritePaths)
		require.NotEmpty(t, task.Verify[0][0])
	})
}
