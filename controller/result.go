package controller

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"litectrl/audit"
	"litectrl/internal/disk"
	"litectrl/internal/fault"
	"litectrl/internal/proc"
	"litectrl/state"
)

// Result is the public answer to a run. Every key is always there: a list is
// never null, and an absent value always is.
type Result struct {
	ResultVersion   int               `json:"result_version"`
	RunID           Optional          `json:"run_id"`
	TaskID          Optional          `json:"task_id"`
	Status          string            `json:"status"`
	State           Optional          `json:"state"`
	Reason          Optional          `json:"reason"`
	Message         string            `json:"message"`
	Hint            Optional          `json:"hint"`
	Retryable       bool              `json:"retryable"`
	RetryAt         *time.Time        `json:"retry_at"`
	BaseSHA         Optional          `json:"base_sha"`
	Workspace       Optional          `json:"workspace"`
	Patch           Optional          `json:"patch"`
	PatchSHA256     Optional          `json:"patch_sha256"`
	ChangedPaths    []string          `json:"changed_paths"`
	Violations      []state.Violation `json:"violations"`
	DiscardedPaths  []string          `json:"discarded_paths"`
	Setup           []state.Command   `json:"setup"`
	Baseline        []state.Command   `json:"baseline"`
	Verification    []state.Command   `json:"verification"`
	Turns           int               `json:"turns"`
	Usage           state.Usage       `json:"usage"`
	Earlier         []EarlierAttempt  `json:"earlier_attempts"`
	FinalMessage    Optional          `json:"final_message"`
	Model           Optional          `json:"model"`
	CodexVersion    Optional          `json:"codex_version"`
	ExternalSandbox bool              `json:"external_sandbox"`

	ExitCode int `json:"-"`
}

// EarlierAttempt is an attempt that a repair followed.
type EarlierAttempt struct {
	Reason       fault.Reason      `json:"reason"`
	Message      string            `json:"message"`
	Patch        Optional          `json:"patch"`
	Violations   []state.Violation `json:"violations"`
	Verification []state.Command   `json:"verification"`
}

// Optional is a string that is null in JSON when it is empty.
type Optional string

// MarshalJSON writes null for "".
func (o Optional) MarshalJSON() ([]byte, error) {
	if o == "" {
		return []byte("null"), nil
	}
	return json.Marshal(string(o))
}

// Ready reports whether the result is READY.
func (r *Result) Ready() bool { return r.Status == string(state.Ready) }

// Failed returns the command whose failure stopped the run, or nil.
func (r *Result) Failed() *state.Command {
	commands := r.Verification
	switch fault.Reason(r.Reason) {
	case fault.SetupFailed:
		commands = r.Setup
	case fault.BaselineMismatch:
		commands = r.Baseline
	}
	if len(commands) == 0 || commands[len(commands)-1].ExitCode == 0 {
		return nil
	}
	return &commands[len(commands)-1]
}

// Refusal is the result of a call that never reached a run.
func Refusal(err error) *Result { return newResult(nil, &state.Run{}, fault.From(err)) }

// storedResult answers for a finished run. READY is repeated only while its patch is there.
func storedResult(store *state.Store, record *state.Run) *Result {
	if record.State == state.Ready {
		if _, err := intactPatch(store, record); err != nil {
			return newResult(store, record, fault.From(err))
		}
	}
	return newResult(store, record, record.Stop)
}

// newResult is a function of the record and the state file's place alone, which
// is what makes a stored result the same bytes each time.
func newResult(store *state.Store, record *state.Run, stop *fault.Error) *Result {
	path := func(name string) string {
		if name == "" {
			return ""
		}
		return store.Evidence(record.ID, name)
	}
	commands := func(ran []state.Command) []state.Command {
		ran = list(slices.Clone(ran))
		for i := range ran {
			ran[i].Log = path(ran[i].Log)
		}
		return ran
	}
	attempt := record.Attempt
	result := &Result{
		ResultVersion: 1, RunID: Optional(record.ID), TaskID: Optional(record.TaskID), State: Optional(record.State),
		BaseSHA: Optional(record.BaseSHA), Patch: Optional(path(attempt.Patch)), PatchSHA256: Optional(attempt.PatchSHA256),
		ChangedPaths: list(attempt.ChangedPaths), Violations: list(attempt.Violations), DiscardedPaths: list(attempt.DiscardedPaths),
		Setup: commands(attempt.Setup), Baseline: commands(cmp.Or(record.Baseline, &state.Baseline{}).Commands), Verification: commands(attempt.Verification),
		Turns: record.Turns, Usage: record.Usage, Earlier: []EarlierAttempt{}, FinalMessage: Optional(attempt.FinalMessage),
		Model: Optional(record.Model), CodexVersion: Optional(record.CodexVersion), ExternalSandbox: record.ExternalSandbox,
	}
	if record.Home != "" {
		result.Workspace = Optional(audit.TreeIn(record.Home))
	}
	for _, earlier := range record.Earlier {
		result.Earlier = append(result.Earlier, EarlierAttempt{
			earlier.Failure.Reason, earlier.Failure.Message, Optional(path(earlier.Patch)), list(earlier.Violations), commands(earlier.Verification),
		})
	}

	if stop == nil && record.State == state.Ready {
		result.Status = string(state.Ready)
		result.Message = fmt.Sprintf("%s in scope, and %s passed", count(len(attempt.ChangedPaths), "changed path"), count(len(attempt.Verification), "check"))
		result.Hint = Optional("apply it: " + suggestion(store, record, "apply", record.ID))
		return result
	}
	result.Status, result.Reason, result.Message, result.Hint = string(state.Stopped), Optional(stop.Reason), stop.Message, Optional(stop.Hint)
	result.Retryable, result.RetryAt, result.ExitCode = stop.Retryable, stop.RetryAt, stop.ExitCode()
	if failed := result.Failed(); failed != nil {
		result.Hint += Optional("; the log is " + failed.Log)
	}
	// The turn that left no patch may have been a repair of one.
	patch := result.Patch
	if n := len(result.Earlier); patch == "" && n > 0 {
		patch = result.Earlier[n-1].Patch
	}
	// The same check would only run out of time again.
	futile := record.Check && stop.Reason == fault.RuntimeExceeded
	if record.State == state.Stopped && patch != "" && !futile && slices.Contains(rescuable, stop.Reason) {
		check := slices.Concat([]string{"check", "--task", path(taskEvidence), "--patch", string(patch)}, record.Flags)
		result.Hint += Optional("; to judge the patch at no cost: " + suggestion(store, record, check...))
	}
	return result
}

// suggestion spells a litectrl command that works from any directory.
func suggestion(store *state.Store, record *state.Run, args ...string) string {
	args = slices.Concat([]string{"litectrl"}, args, []string{"--repo", record.Repo})
	if store.Path() != disk.Resolve(DefaultMachine().StatePath) {
		args = append(args, "--state-path", store.Path())
	}
	return proc.Quote(args...)
}

func list[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}

func count(n int, noun string) string { return english.Plural(n, noun, "") }
