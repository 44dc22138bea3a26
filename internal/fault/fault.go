// Package fault owns the reasons for which a run stops, their exit codes, and
// the one error type that carries a reason together with its hint.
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
	TaskBlocked         Reason = "TASK_BLOCKED"
	RegressionUnproven  Reason = "REGRESSION_UNPROVEN"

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

// traits says what follows from a reason.
type traits struct {
	exitCode int
	// blamesPatch is set if the patch itself is what failed.
	blamesPatch bool
	// repairable is set if another turn may fix the failure.
	repairable bool
}

// reasons has a row for each reason. Those with exit code 3 or 75 are retryable.
var reasons = map[Reason]traits{
	NoChanges:           {exitCode: ExitStopped, blamesPatch: true},
	ScopeViolation:      {exitCode: ExitStopped, blamesPatch: true, repairable: true},
	VerifyFailed:        {exitCode: ExitStopped, blamesPatch: true, repairable: true},
	RegressionUnproven:  {exitCode: ExitStopped, blamesPatch: true, repairable: true},
	VerifyMutated:       {exitCode: ExitStopped, blamesPatch: true},
	TokenBudgetExceeded: {exitCode: ExitStopped},
	UsageUnreported:     {exitCode: ExitStopped},
	RuntimeExceeded:     {exitCode: ExitStopped},
	TurnFailed:          {exitCode: ExitStopped},
	TaskBlocked:         {exitCode: ExitStopped},
	Cancelled:           {exitCode: ExitStopped},
	RunUncertain:        {exitCode: ExitStopped},
	WorkspaceChanged:    {exitCode: ExitStopped},
	BaselineMismatch:    {exitCode: ExitStopped},
	LimitExceeded:       {exitCode: ExitStopped, blamesPatch: true},
	InvalidUsage:        {exitCode: ExitUsage},
	InvalidTask:         {exitCode: ExitUsage},
	RepoUnusable:        {exitCode: ExitMachine},
	BaseNotFound:        {exitCode: ExitMachine},
	StateUnusable:       {exitCode: ExitMachine},
	CodexUnavailable:    {exitCode: ExitMachine},
	NotLoggedIn:         {exitCode: ExitMachine},
	ModelUnavailable:    {exitCode: ExitMachine},
	SandboxUnavailable:  {exitCode: ExitMachine},
	CommandNotFound:     {exitCode: ExitMachine},
	SetupFailed:         {exitCode: ExitMachine},
	QuotaExceeded:       {exitCode: ExitLater},
	QuotaUnknown:        {exitCode: ExitLater},
	ProviderUnavailable: {exitCode: ExitLater},
	RunBusy:             {exitCode: ExitLater},
	SourceChanged:       {exitCode: ExitLater},
}

// ExitCode is the exit code for the reason. It is never 0.
func (r Reason) ExitCode() int { return max(ExitStopped, reasons[r].exitCode) }

// BlamesPatch reports whether the patch itself is what failed.
func (r Reason) BlamesPatch() bool { return reasons[r].blamesPatch }

// Repairable reports whether another turn may fix a failure with this reason.
func (r Reason) Repairable() bool { return reasons[r].repairable }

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
