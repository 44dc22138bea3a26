// Package taskspec owns the task file: its schema, loading and validation, the
// identity that it gives a run, and its path patterns.
package taskspec

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"io"
	"slices"
	"time"

	"litectrl/internal/fault"
)

// MaxSize is the largest task file, in bytes.
const MaxSize = 1 << 20

// The values of "baseline", "sandbox", "turn" and "model.instructions" that code tells apart.
const (
	MustFail = "must_fail"
	MustPass = "must_pass"
	Guarded  = "guarded"
	Strict   = "strict"
	Off      = "off"
	IfNeeded = "if_needed"
	Lean     = "lean"
)

// Task is a valid task, with its defaults filled in.
type Task struct {
	Version         int        `json:"version"`
	TaskID          string     `json:"task_id"`
	Goal            string     `json:"goal"`
	BaseSHA         string     `json:"base_sha"`
	WritePaths      []Pattern  `json:"write_paths"`
	ProtectPaths    []Pattern  `json:"protect_paths,omitempty"`
	ContextPaths    []string   `json:"context_paths,omitempty"`
	Setup           [][]string `json:"setup,omitempty"`
	BeforeTurn      [][]string `json:"before_turn,omitempty"`
	Turn            string     `json:"turn,omitempty"`
	AfterTurn       [][]string `json:"after_turn,omitempty"`
	Verify          [][]string `json:"verify"`
	RegressionTests []Pattern  `json:"regression_tests,omitempty"`
	Baseline        string     `json:"baseline,omitempty"`
	Sandbox         string     `json:"sandbox,omitempty"`
	PassEnv         []string   `json:"pass_env,omitempty"`
	AllowPaths      AllowPaths `json:"allow_paths,omitzero"`
	Model           Model      `json:"model,omitzero"`
	Limits          Limits     `json:"limits"`

	// Canonical is the task as written, without defaults or "$schema", in one
	// fixed spelling. It is itself a task file, and it decides the run's id.
	Canonical []byte `json:"-"`
}

// AllowPaths lists places outside the workspace that setup and verify may use.
type AllowPaths struct {
	Read  []string `json:"read,omitempty"`
	Write []string `json:"write,omitempty"`
}

// Model chooses the model. An empty field leaves the choice to Codex.
type Model struct {
	ID           string      `json:"id,omitempty"`
	Effort       string      `json:"effort,omitempty"`
	Instructions string      `json:"instructions,omitempty"`
	ServiceTier  string      `json:"service_tier,omitempty"`
	MayVerify    bool        `json:"may_verify,omitempty"`
	Repair       RepairModel `json:"repair,omitzero"`
}

// RepairModel chooses the model of repair turns. Without an id it is the first turn's.
type RepairModel struct {
	ID     string `json:"id,omitempty"`
	Effort string `json:"effort,omitempty"`
}

// Limits bounds what a run spends.
type Limits struct {
	TokenBudget       int64   `json:"token_budget"`
	MaxRuntimeMinutes float64 `json:"max_runtime_minutes"`
	MaxRepairs        int     `json:"max_repairs"`
	// MaxTurns is only checked against MaxRepairs, which alone grants turns.
	MaxTurns int `json:"max_turns,omitempty"`
}

// DefaultLimits are the limits of a task that states none.
func DefaultLimits() Limits { return Limits{TokenBudget: 1_000_000, MaxRuntimeMinutes: 30} }

// Runtime is the time that one invocation may take.
func (l Limits) Runtime() time.Duration {
	return time.Duration(l.MaxRuntimeMinutes * float64(time.Minute))
}

// RunID is the id of the task's run. StartDigest is the digest of the patch that
// the run starts from, or "".
func (t *Task) RunID(startDigest string) string {
	sum := sha256.Sum256(append(slices.Clip(t.Canonical), startDigest...))
	return hex.EncodeToString(sum[:8])
}

// Decode reads a task that was stored with a run. It does not validate, so a
// rule that was added since cannot make an old run unreadable.
func Decode(canonical []byte) (*Task, error) {
	task := &Task{Sandbox: Strict, Limits: DefaultLimits(), Canonical: canonical}
	err := json.Unmarshal(canonical, task)
	if len(task.RegressionTests) > 0 && task.Baseline == "" {
		task.Baseline = MustPass
	}
	return task, err
}

// Sets reports whether the task file gives a field, and does not leave it to its default.
func (t *Task) Sets(field string) bool {
	var fields map[string]json.RawMessage
	return json.Unmarshal(t.Canonical, &fields) == nil && fields[field] != nil
}

// With returns a canonical task in which a field has another text.
func With(canonical []byte, field, value string) []byte {
	var fields map[string]json.RawMessage
	if json.Unmarshal(canonical, &fields) != nil {
		return canonical
	}
	fields[field], _ = json.Marshal(value)
	changed, _ := json.Marshal(fields)
	return changed
}

// Load reads and validates a task, reporting all of its faults together. A
// base other than "" replaces base_sha.
func Load(r io.Reader, base string) (*Task, error) { return LoadWithDefault(r, base, "") }

// LoadWithDefault is Load with a commit for a task that has no base_sha and is given no base.
func LoadWithDefault(r io.Reader, base, defaultBase string) (*Task, error) {
	raw, err := io.ReadAll(io.LimitReader(r, MaxSize+1))
	if err != nil {
		return nil, fault.New(fault.InvalidUsage, "read the task: %v", err).WithHint("give --task a JSON file, or - for standard input")
	}
	if len(raw) > MaxSize {
		return nil, fault.New(fault.InvalidTask, "the task file is larger than 1 MiB").
			WithHint("shorten the goal; name long material in context_paths or leave it in the repository")
	}
	document, faults, err := parse(raw)
	if err != nil {
		return nil, err
	}
	if object, ok := document.(map[string]any); ok {
		delete(object, "$schema")
		_, pinned := object["base_sha"]
		switch {
		case base != "":
			object["base_sha"] = base
		case pinned:
		case defaultBase != "":
			object["base_sha"] = defaultBase
		default:
			faults.Add("base_sha", "is missing; put the output of `git rev-parse HEAD` here, or pass --base REV")
		}
	}
	if err := checkSchema(document, &faults); err != nil {
		return nil, err
	}

	// Maps are written in key order, and 1.0 and 1e3 as the integers they are.
	canonical, err := json.Marshal(document)
	if err != nil {
		return nil, err
	}
	// The schema has reported each value that does not fit; the rest is decoded.
	task, err := Decode(canonical)
	if err != nil && len(faults) == 0 {
		return nil, err
	}
	task.checkRules(&faults)
	if err := faults.Err(); err != nil {
		return nil, err
	}
	return task, nil
}
