// Package fault owns the reasons for which a run stops, their exit codes, and
// the one error type that carries a reason together with its mend.
package fault

import (
	"errors"
	"fmt"
	"syscall"
	"time"
)

// Reason is the "reason" of a result.
type Reason string

// The reasons. Scripts depend on their spelling.
const (
	NoChanges           Reason = "NO_CHANGES"
	ScopeViolation      Reason = "SCOPE_VIOLATION"
	VerifyFailed        Reason = "VERIFY_FAILED"
	VerifyMutated       Reason = "VERIFY_MUTATED"
	TokenBudgetExceeded Reason = "TOKEN_BUDGET_EXCEEDED"
	UsageUnreported     Reason = "USAGE_UNREPORTED"
	RuntimeExceeded     Reason = "RUNTIME_EXCEEDED"
	TurnFailed          Reason = "TURN_FAILED"
	Cancelled           Reason = "CANCELLED"
	RunUncertain        Reason = "RUN_UNCERTAIN"
	WorkspaceChanged    Reason = "WORKSPACE_CHANGED"
	BaselineMismatch    Reason = "BASELINE_MISMATCH"
	LimitExceeded       Reason = "LIMIT_EXCEEDED"

	InvalidUsage Reason = "INVALID_USAGE"
	InvalidTask  Reason = "INVALID_TASK"

	RepoUnusable       Reason = "REPO_UNUSABLE"
	BaseNotFound       Reason = "BASE_NOT_FOUND"
	StateUnusable      Reason = "STATE_UNUSABLE"
	CodexUnavailable   Reason = "CODEX_UNAVAILABLE"
	NotLoggedIn        Reason = "NOT_LOGGED_IN"
	ModelUnavailable   Reason = "MODEL_UNAVAILABLE"
	SandboxUnavailable Reason = "SANDBOX_UNAVAILABLE"
	CommandNotFound    Reason = "COMMAND_NOT_FOUND"
	SetupFailed        Reason = "SETUP_FAILED"

	QuotaExceeded       Reason = "QUOTA_EXCEEDED"
	QuotaUnknown        Reason = "QUOTA_UNKNOWN"
	ProviderUnavailable Reason = "PROVIDER_UNAVAILABLE"
	RunBusy             Reason = "RUN_BUSY"
	SourceChanged       Reason = "SOURCE_CHANGED"
)

// The exit codes of a run that is not READY. A signal adds its number to 128.
const (
	ExitStopped = 1
	ExitUsage   = 2
	ExitMachine = 3
	ExitLater   = 75
)

// ExitCode is the exit code for the reason.
func (r Reason) ExitCode() int {
	switch r {
	case InvalidUsage, InvalidTask:
		return ExitUsage
	case RepoUnusable, BaseNotFound, StateUnusable, CodexUnavailable, NotLoggedIn,
		ModelUnavailable, SandboxUnavailable, CommandNotFound, SetupFailed:
		return ExitMachine
	case QuotaExceeded, QuotaUnknown, ProviderUnavailable, RunBusy, SourceChanged:
		return ExitLater
	default:
		return ExitStopped
	}
}

// Error is a stop: why, what happened, and what to do next.
type Error struct {
	Reason  Reason `json:"reason"`
	Message string `json:"message"`
	Hint    string `json:"hint,omitempty"`
	// Retryable means that the same command can go on later.
	Retryable bool       `json:"retryable,omitempty"`
	RetryAt   *time.Time `json:"retry_at,omitempty"`
	// Signal decides the exit code of the invocation that received it. It is
	// not stored: a later invocation reports a cancelled run with exit 1.
	Signal syscall.Signal `json:"-"`
}

// New returns a stop that is retryable if its reason's exit code says so.
func New(reason Reason, format string, args ...any) *Error {
	code := reason.ExitCode()
	return &Error{
		Reason:    reason,
		Message:   fmt.Sprintf(format, args...),
		Retryable: code == ExitMachine || code == ExitLater,
	}
}

// WithHint sets what the user should do next.
func (e *Error) WithHint(format string, args ...any) *Error {
	e.Hint = fmt.Sprintf(format, args...)
	return e
}

func (e *Error) Error() string { return e.Message }

// ExitCode is the exit code of the invocation that met the stop.
func (e *Error) ExitCode() int {
	if e.Signal != 0 {
		return 128 + int(e.Signal)
	}
	return e.Reason.ExitCode()
}

// From returns the stop inside err. An error without one comes from reading or
// writing litectrl's own files, which is never a verdict on the task.
func From(err error) *Error {
	if stop, ok := errors.AsType[*Error](err); ok {
		return stop
	}
	return New(StateUnusable, "%v", err).
		WithHint("check that the state directory and the workspace root are writable and have free space, then run the same command")
}

// Is reports whether err carries the reason.
func Is(err error, reason Reason) bool {
	stop, ok := errors.AsType[*Error](err)
	return ok && stop.Reason == reason
}

// Or returns err if it carries a reason already, and otherwise the given stop.
func Or(err error, stop *Error) error {
	if _, ok := errors.AsType[*Error](err); ok {
		return err
	}
	return stop
}
