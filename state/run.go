package state

import (
	"encoding/json"
	"time"

	"litectrl/internal/fault"
)

// State is a run's durable state.
type State string

// The states, in the order in which a run passes them.
const (
	Created       State = "CREATED"
	Prepared      State = "PREPARED"
	CodexRunning  State = "CODEX_RUNNING"
	CodexComplete State = "CODEX_COMPLETE"
	VerifyRunning State = "VERIFY_RUNNING"
	Ready         State = "READY"
	Stopped       State = "STOPPED"
)

// transitions lists where a run may go from each state, besides staying.
// CODEX_RUNNING leads back when the provider refuses the first request. PREPARED
// leads to VERIFY_RUNNING when a patch is judged without a turn, and back if
// that patch is dropped.
var transitions = map[State][]State{
	Created:       {Prepared, Stopped},
	Prepared:      {CodexRunning, VerifyRunning, Stopped},
	CodexRunning:  {CodexComplete, Prepared, VerifyRunning, Stopped},
	CodexComplete: {VerifyRunning, CodexRunning, Stopped},
	VerifyRunning: {Ready, CodexRunning, Prepared, Stopped},
}

// Final reports whether the run has its verdict.
func (s State) Final() bool { return s == Ready || s == Stopped }

// Run is a run's record. Its JSON form is part of the state format. File names
// in it are relative to the run's evidence directory, so that both can move.
type Run struct {
	ID      string          `json:"id"`
	TaskID  string          `json:"task_id"`
	Task    json.RawMessage `json:"task"`
	BaseSHA string          `json:"base_sha"`
	// Check is set for a run that judges a given patch and has no turn.
	Check   bool      `json:"check,omitempty"`
	State   State     `json:"state"`
	Created time.Time `json:"created"`
	Updated time.Time `json:"updated"`

	Repo   string `json:"repo"`
	GitDir string `json:"git_dir"`
	// Home holds the workspace and what belongs to it; "" once it is given up.
	Home string `json:"home,omitempty"`
	// Flags are the machine's settings, for the commands that hints suggest.
	Flags           []string `json:"flags,omitempty"`
	ExternalSandbox bool     `json:"external_sandbox,omitempty"`
	// Sandbox is the task's sandbox level, with the default that held when the run began.
	Sandbox      string `json:"sandbox,omitempty"`
	CodexVersion string `json:"codex_version,omitempty"`
	Model        string `json:"model,omitempty"`
	Effort       string `json:"effort,omitempty"`
	ServiceTier  string `json:"service_tier,omitempty"`

	// Baseline is set once the baseline has run.
	Baseline *Baseline `json:"baseline,omitempty"`
	// MayReuse is set until the run has looked for an earlier READY patch of its task.
	MayReuse bool `json:"may_reuse,omitempty"`
	// Start is the patch that the run starts from, if any.
	Start *Start `json:"start,omitempty"`
	// BeforeTurn lists the before_turn commands that ran, and BeforeTurnDone is set once their changes are stored.
	BeforeTurn     []Command `json:"before_turn,omitempty"`
	BeforeTurnDone bool      `json:"before_turn_done,omitempty"`

	Turns int   `json:"turns"`
	Usage Usage `json:"usage"`
	// Attempt is the current attempt, and Earlier those that were repaired.
	Attempt Attempt   `json:"attempt"`
	Earlier []Attempt `json:"earlier,omitempty"`
	// Stop is why a STOPPED run ended, or why another is waiting.
	Stop *fault.Error `json:"stop,omitempty"`
}

// LastPatch returns the newest attempt that has a patch. A turn that left none
// may have been the repair of one.
func (r *Run) LastPatch() Attempt {
	if r.Attempt.Patch == "" && len(r.Earlier) > 0 {
		return r.Earlier[len(r.Earlier)-1]
	}
	return r.Attempt
}

// Start is a patch that no turn of this run made.
type Start struct {
	// RunID is the run that made it, or "" for a patch file given to a check.
	RunID string `json:"run_id,omitempty"`
	// Patch is "" if the base has all of its changes already.
	Patch       string `json:"patch,omitempty"`
	PatchSHA256 string `json:"patch_sha256,omitempty"`
	// Applied is set once it has become the attempt's patch.
	Applied bool `json:"applied,omitempty"`
	// Reused is set for an earlier READY patch, which is dropped if it fails.
	Reused bool `json:"reused,omitempty"`
}

// Attempt is one turn, or the work before the first, and its judgement.
type Attempt struct {
	// Completed is set once the turn is known to have ended well.
	Completed      bool        `json:"completed,omitempty"`
	FinalMessage   string      `json:"final_message,omitempty"`
	Patch          string      `json:"patch,omitempty"`
	PatchSHA256    string      `json:"patch_sha256,omitempty"`
	ChangedPaths   []string    `json:"changed_paths,omitempty"`
	DiscardedPaths []string    `json:"discarded_paths,omitempty"`
	Violations     []Violation `json:"violations,omitempty"`
	Setup          []Command   `json:"setup,omitempty"`
	AfterTurn      []Command   `json:"after_turn,omitempty"`
	Verification   []Command   `json:"verification,omitempty"`
	// Regression is verify on the base plus only the patch's regression tests.
	Regression []Command `json:"regression,omitempty"`
	// These are set as the steps of the judgement pass, in this order.
	AfterTurnDone    bool `json:"after_turn_done,omitempty"`
	Audited          bool `json:"audited,omitempty"`
	Verified         bool `json:"verified,omitempty"`
	RegressionProven bool `json:"regression_proven,omitempty"`
	// Failure is why the attempt did not succeed. With Repair it is the
	// decision to try again.
	Failure *fault.Error `json:"failure,omitempty"`
	// Repair is what the next turn is told about the failure.
	Repair string `json:"repair,omitempty"`
}

// Baseline is the outcome of verify on the untouched base.
type Baseline struct {
	Commands []Command `json:"commands"`
	// Failure says which command failed under "must_fail".
	Failure string `json:"failure,omitempty"`
}

// Violation is a path that may not have changed as it did.
type Violation struct {
	Path string `json:"path"`
	Why  string `json:"why"`
	// By says who made the change: "model", "before_turn", "after_turn", "verify" or "patch".
	By string `json:"by,omitempty"`
}

// Command is one of the task's commands that ran.
type Command struct {
	Argv       []string `json:"argv"`
	ExitCode   int      `json:"exit_code"`
	DurationMS int64    `json:"duration_ms"`
	Log        string   `json:"log"`
}

// Usage counts tokens.
type Usage struct {
	Total       int64 `json:"total_tokens"`
	Input       int64 `json:"input_tokens"`
	CachedInput int64 `json:"cached_input_tokens"`
	Output      int64 `json:"output_tokens"`
	// Estimated is the part of Total that the provider did not report.
	Estimated int64 `json:"estimated_tokens"`
}

// Plus returns the sum of two usages.
func (u Usage) Plus(v Usage) Usage {
	return Usage{u.Total + v.Total, u.Input + v.Input, u.CachedInput + v.CachedInput, u.Output + v.Output, u.Estimated + v.Estimated}
}

// Event is one entry of a run's append-only history.
type Event struct {
	Seq   int       `json:"seq"`
	Time  time.Time `json:"time"`
	Kind  Kind      `json:"kind"`
	State State     `json:"state"`
	// Step names the step of the run that was under way.
	Step    string `json:"step,omitempty"`
	Message string `json:"message"`
	// Tokens is the run's total at that time.
	Tokens int64 `json:"tokens"`
	// ExitCode and DurationMS are set when a command has ended.
	ExitCode   *int   `json:"exit_code,omitempty"`
	DurationMS *int64 `json:"duration_ms,omitempty"`
}

// Kind says what an event is about.
type Kind string

// The kinds of event.
const (
	KindState    Kind = "state"    // the run entered a state
	KindStep     Kind = "step"     // progress within a state
	KindCommand  Kind = "command"  // one of the task's commands ended
	KindModel    Kind = "model"    // the model ran a command or edited a file
	KindUsage    Kind = "usage"    // the token count rose
	KindDeclined Kind = "declined" // a request from Codex was declined
	KindNote     Kind = "note"     // anything else worth knowing
	KindResumed  Kind = "resumed"  // an invocation took the run up again
	KindPaused   Kind = "paused"   // the invocation stopped, and a later one can go on
)

// Summary is what a list shows of a run.
type Summary struct {
	ID      string
	TaskID  string
	BaseSHA string
	State   State
	Reason  fault.Reason
	Turns   int
	Tokens  int64
	Changed int
	Home    string
	Repo    string
	Check   bool
	Created time.Time
	Updated time.Time
}
