package controller

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"litectrl/audit"
	"litectrl/internal/fault"
	"litectrl/internal/proc"
	"litectrl/internal/text"
	"litectrl/state"
)

// Result is the public answer to a run. Every key is always there: a list is
// never null, and an absent value always is.
type Result struct {
	ResultVersion   int              `json:"result_version"`
	RunID           Optional         `json:"run_id"`
	TaskID          Optional         `json:"task_id"`
	Status          string           `json:"status"`
	State           Optional         `json:"state"`
	Reason          Optional         `json:"reason"`
	Message         string           `json:"message"`
	Hint            Optional         `json:"hint"`
	Retryable       bool             `json:"retryable"`
	RetryAt         *time.Time       `json:"retry_at"`
	BaseSHA         Optional         `json:"base_sha"`
	StartedFrom     Optional         `json:"started_from"`
	Workspace       Optional         `json:"workspace"`
	Patch           Optional         `json:"patch"`
	PatchSHA256     Optional         `json:"patch_sha256"`
	ChangedPaths    []string         `json:"changed_paths"`
	Violations      []Violation      `json:"violations"`
	DiscardedPaths  []string         `json:"discarded_paths"`
	Setup           []state.Command  `json:"setup"`
	Baseline        []state.Command  `json:"baseline"`
	BeforeTurn      []state.Command  `json:"before_turn"`
	AfterTurn       []state.Command  `json:"after_turn"`
	Verification    []state.Command  `json:"verification"`
	Regression      []state.Command  `json:"regression"`
	Turns           int              `json:"turns"`
	Usage           state.Usage      `json:"usage"`
	Earlier         []EarlierAttempt `json:"earlier_attempts"`
	FinalMessage    Optional         `json:"final_message"`
	Model           Optional         `json:"model"`
	Effort          Optional         `json:"effort"`
	ServiceTier     Optional         `json:"service_tier"`
	CodexVersion    Optional         `json:"codex_version"`
	ExternalSandbox bool             `json:"external_sandbox"`

	ExitCode int `json:"-"`
}

// EarlierAttempt is an attempt that a repair followed.
type EarlierAttempt struct {
	Reason       fault.Reason    `json:"reason"`
	Message      string          `json:"message"`
	Patch        Optional        `json:"patch"`
	Violations   []Violation     `json:"violations"`
	Verification []state.Command `json:"verification"`
	FinalMessage Optional        `json:"final_message"`
}

// Violation is a path that may not have changed as it did, and who changed it.
type Violation struct {
	Path string   `json:"path"`
	Why  string   `json:"why"`
	By   Optional `json:"by"`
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
	switch fault.Reason(r.Reason) {
	case fault.SetupFailed:
		return cmp.Or(lastFailed(r.Setup), lastFailed(r.BeforeTurn), lastFailed(r.Verification))
	case fault.BaselineMismatch:
		return lastFailed(r.Baseline)
	case fault.CommandNotFound:
		if failed := lastFailed(r.Baseline); r.Turns == 0 && failed != nil && didNotStart(failed) {
			return failed
		}
		return nil
	default:
		return cmp.Or(lastFailed(r.AfterTurn), lastFailed(r.Verification))
	}
}

// StoredResult answers for a run that no invocation works on. READY is repeated only while its patch is there.
func StoredResult(store *state.Store, record *state.Run) *Result {
	if record.State == state.Ready {
		if _, err := store.PatchFile(record.ID, record.Attempt.Patch, record.Attempt.PatchSHA256); err != nil {
			return NewResult(store, record, fault.From(err))
		}
	}
	return NewResult(store, record, record.Stop)
}

// NewResult is a function of the record and the state file's place alone, which
// is what makes a stored result the same bytes each time.
func NewResult(store *state.Store, record *state.Run, stop *fault.Error) *Result {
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
	violations := func(found []state.Violation) []Violation {
		shown := []Violation{}
		for _, v := range found {
			shown = append(shown, Violation{v.Path, v.Why, Optional(v.By)})
		}
		return shown
	}
	attempt := record.Attempt
	result := &Result{
		ResultVersion: 1, RunID: Optional(record.ID), TaskID: Optional(record.TaskID), State: Optional(record.State),
		BaseSHA: Optional(record.BaseSHA), Patch: Optional(path(attempt.Patch)), PatchSHA256: Optional(attempt.PatchSHA256),
		ChangedPaths: list(attempt.ChangedPaths), Violations: violations(attempt.Violations), DiscardedPaths: list(attempt.DiscardedPaths),
		Setup: commands(attempt.Setup), Baseline: commands(cmp.Or(record.Baseline, &state.Baseline{}).Commands), Verification: commands(attempt.Verification),
		Turns: record.Turns, Usage: record.Usage, Earlier: []EarlierAttempt{}, FinalMessage: Optional(attempt.FinalMessage),
		StartedFrom: Optional(cmp.Or(record.Start, &state.Start{}).RunID), BeforeTurn: commands(record.BeforeTurn), AfterTurn: commands(attempt.AfterTurn), Regression: commands(attempt.Regression),
		Model: Optional(record.Model), Effort: Optional(record.Effort), ServiceTier: Optional(record.ServiceTier), CodexVersion: Optional(record.CodexVersion), ExternalSandbox: record.ExternalSandbox,
	}
	if record.Home != "" {
		result.Workspace = Optional(audit.TreeIn(record.Home))
	}
	for _, earlier := range record.Earlier {
		result.Earlier = append(result.Earlier, EarlierAttempt{
			earlier.Failure.Reason, earlier.Failure.Message, Optional(path(earlier.Patch)), violations(earlier.Violations), commands(earlier.Verification), Optional(earlier.FinalMessage),
		})
	}

	if stop == nil && record.State == state.Ready {
		result.Status = string(state.Ready)
		result.Message = fmt.Sprintf("%s in scope, and %s passed", text.Count(len(attempt.ChangedPaths), "changed path"), text.Count(len(attempt.Verification), "check"))
		result.Hint = Optional("apply it: " + suggestion(store, record, "apply", record.ID))
		return result
	}
	result.Status, result.Reason, result.Message, result.Hint = string(state.Stopped), Optional(stop.Reason), stop.Message, Optional(stop.Hint)
	result.Retryable, result.RetryAt, result.ExitCode = stop.Retryable, stop.RetryAt, stop.ExitCode()
	if failed := result.Failed(); failed != nil {
		result.Hint += Optional("; the log is " + failed.Log)
	}
	if record.State != "" && record.LastPatch().Patch != "" && record.State != state.Ready {
		check := append([]string{"check", record.ID}, record.Flags...)
		result.Hint += Optional("; to judge the patch again at no cost: " + suggestion(store, record, check...))
	}
	return result
}

// suggestion spells a litectrl command that works from any directory, and for any HOME.
func suggestion(store *state.Store, record *state.Run, args ...string) string {
	return proc.Quote(slices.Concat([]string{"litectrl"}, args, []string{"--repo", record.Repo, "--state-path", store.Path()})...)
}

func list[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}
