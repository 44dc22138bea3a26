// Package history owns the commands on stored runs and on the machine: list, show, apply, gc and doctor.
package history

import (
	"context"
	"time"

	"litectrl/controller"
	"litectrl/internal/disk"
	"litectrl/internal/fault"
	"litectrl/internal/git"
	"litectrl/state"
	"litectrl/taskspec"
)

// The statuses of a run that has no verdict. Only readers of the history see them.
const (
	// Running means that a litectrl holds the run's lock.
	Running = "RUNNING"
	// Waiting means that an invocation stopped in order, and a later one can go on.
	Waiting = "WAITING"
	// Crashed means that the last invocation died.
	Crashed = "CRASHED"
)

// History reads stored runs. It takes no lock, so it works beside live ones.
type History struct {
	path string
	// repo is a directory in the repository at hand, whose runs a task id means first.
	repo string
	// store is nil when there is no state file: reading does not create one.
	store *state.Store
}

// Open opens the state file at path, if there is one.
func Open(path, repo string) (history *History, err error) {
	history = &History{path: path, repo: repo}
	if disk.Exists(path) {
		history.store, err = state.Open(path)
	}
	return history, err
}

// Close closes the state file.
func (h *History) Close() {
	if h.store != nil {
		_ = h.store.Close()
	}
}

// Entry is one run in a list.
type Entry struct {
	RunID        string              `json:"run_id"`
	TaskID       string              `json:"task_id"`
	Status       string              `json:"status"`
	State        state.State         `json:"state"`
	Reason       controller.Optional `json:"reason"`
	BaseSHA      string              `json:"base_sha"`
	Turns        int                 `json:"turns"`
	TotalTokens  int64               `json:"total_tokens"`
	ChangedCount int                 `json:"changed_count"`
	Repo         string              `json:"repo"`
	Check        bool                `json:"check"`
	Created      time.Time           `json:"created_at"`
	Updated      time.Time           `json:"updated_at"`
}

// List returns every run, newest first.
func (h *History) List() ([]Entry, error) {
	if h.store == nil {
		return []Entry{}, nil
	}
	runs, err := h.store.List()
	entries := make([]Entry, len(runs))
	for i, run := range runs {
		status := string(run.State)
		if !run.State.Final() {
			var record *state.Run
			if record, status, err = h.status(run.ID); err != nil {
				return nil, err
			}
			run.State, run.Reason = record.State, ""
			if record.Stop != nil && status != Running {
				run.Reason = record.Stop.Reason
			}
		}
		entries[i] = Entry{run.ID, run.TaskID, status, run.State, controller.Optional(run.Reason), run.BaseSHA, run.Turns, run.Tokens, run.Changed, run.Repo, run.Check, run.Created, run.Updated}
	}
	return entries, err
}

// status returns a run's record and status. The lock is looked at on both
// sides of the read, so that a run that ends or starts meanwhile is not taken for crashed.
func (h *History) status(runID string) (*state.Run, string, error) {
	live := h.store.Live(runID)
	record, err := h.store.Load(runID)
	switch {
	case err != nil:
		return nil, "", err
	case record == nil:
		return nil, "", state.NoSuchRun(runID, h.path)
	case record.State.Final():
		return record, string(record.State), nil
	case live || h.store.Live(runID):
		return record, Running, nil
	case record.Stop != nil && record.Check:
		return record, string(state.Stopped), nil // nothing resumes a check
	case record.Stop != nil:
		return record, Waiting, nil
	default:
		return record, Crashed, nil
	}
}

func (h *History) find(ctx context.Context, name string) (*state.Run, string, error) {
	if h.store == nil {
		return nil, "", state.NoSuchRun(name, h.path)
	}
	runID, err := h.store.Find(name, func() string {
		if repo, err := git.Open(ctx, h.repo); err == nil {
			return repo.Common
		}
		return ""
	})
	if err != nil {
		return nil, "", err
	}
	return h.status(runID)
}

// Stored is a run as it stands.
type Stored struct {
	*controller.Result
	Task             *taskspec.Task
	Created, Updated time.Time
}

// Show returns a run by its id, a prefix of that, or its task's id.
func (h *History) Show(ctx context.Context, name string) (*Stored, error) {
	record, status, err := h.find(ctx, name)
	if err != nil {
		return nil, err
	}
	task, err := taskspec.Decode(record.Task)
	if err != nil {
		return nil, err
	}
	task.Sandbox = record.Sandbox
	stored := &Stored{Task: task, Created: record.Created, Updated: record.Updated}
	switch status {
	case Running:
		stored.Result = controller.NewResult(h.store, record, fault.New(fault.RunBusy, "the run is under way").
			WithHint("`litectrl events --follow %s` shows what it does", record.ID))
	case Crashed:
		hint := "run the same command to go on"
		if record.Check {
			hint = "run the check again"
		} else if record.State == state.CodexRunning && !record.Attempt.Completed {
			hint = "run the same command to save the turn's work as a patch; the turn is not repeated"
		}
		stored.Result = controller.NewResult(h.store, record, &fault.Error{Message: "litectrl died in " + string(record.State), Hint: hint, Retryable: true})
	default:
		stored.Result = controller.StoredResult(h.store, record)
	}
	if status == Running || status == Crashed {
		stored.Status, stored.Reason = status, ""
	}
	return stored, nil
}

// Events passes each of a run's events to see, in order. With follow it goes
// on for as long as the run is live.
func (h *History) Events(ctx context.Context, name string, follow bool, see func(state.Event) error) error {
	record, _, err := h.find(ctx, name)
	if err != nil {
		return err
	}
	for seen := 0; ; {
		live := follow && h.store.Live(record.ID)
		events, err := h.store.Events(record.ID, seen)
		for i := 0; err == nil && i < len(events); i++ {
			seen, err = events[i].Seq, see(events[i])
		}
		if err != nil || !live {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// Patch returns the path of a run's patch, once its digest is checked.
func (h *History) Patch(ctx context.Context, name string) (string, error) {
	record, status, err := h.find(ctx, name)
	if err != nil {
		return "", err
	}
	attempt := record.LastPatch()
	if attempt.Patch == "" {
		return "", fault.New(fault.NoChanges, "run %s is %s and has no patch", record.ID, status).WithHint("`litectrl show %s` says why", record.ID)
	}
	return h.store.PatchFile(record.ID, attempt.Patch, attempt.PatchSHA256)
}

// Check judges a stored run's patch with its stored task. Without a repository in the
// request, it uses the one at hand if that has the run's base, and else the run's own.
func (h *History) Check(ctx context.Context, name string, request controller.Request) *controller.Result {
	record, _, err := h.find(ctx, name)
	if err != nil {
		return controller.Refusal(ctx, err)
	}
	if request.Repo == "" {
		request.Repo = record.Repo
		if h.hasCommit(ctx, record.BaseSHA) {
			request.Repo = h.repo
		}
	}
	return controller.Recheck(ctx, request, h.store, record)
}

func (h *History) hasCommit(ctx context.Context, commit string) bool {
	repo, err := git.Open(ctx, h.repo)
	if err == nil {
		_, err = repo.Resolve(ctx, commit)
	}
	return err == nil
}
