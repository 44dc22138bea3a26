package controller

import (
	"cmp"
	"context"
	"io"
	"path/filepath"
	"sync"

	"litectrl/controller/prompt"
	"litectrl/controller/workspace"
	"litectrl/internal/disk"
	"litectrl/internal/fault"
	"litectrl/internal/git"
	"litectrl/internal/secret"
	"litectrl/state"
	"litectrl/taskspec"
)

// Request is one invocation's task and place.
type Request struct {
	Machine
	Task io.Reader
	Repo string
	// Base is a revision that stands in for the task's base_sha, or "".
	Base string
	// From is the id of a run whose patch this one starts from, or "".
	From string
	// Release gives the workspace up once the run has its verdict.
	Release bool
	// Observe, if set, is told each event with the token budget, one at a time.
	Observe func(event state.Event, budget int64)
}

// job is a request whose task has been read. It has touched no state or workspace yet.
type job struct {
	Request
	runID string
	task  *taskspec.Task
	check bool
	// start is the patch of --from or of a check, or nil.
	start *startPatch
	// secrets and repo are found when first needed: a stored result needs neither.
	secrets func() *secret.Set
	repo    *git.Repo
}

func loadJob(ctx context.Context, request Request) (*job, error) {
	j := &job{Request: request}
	base, err := j.resolveBase(ctx)
	if err != nil {
		return nil, err
	}
	from := &startPatch{}
	if j.From != "" {
		if from, err = findStart(j.StatePath, j.From); err != nil {
			return nil, err
		}
		j.start = from
	}
	task, err := taskspec.LoadWithDefault(j.Task, base, from.base)
	if err != nil {
		return nil, err
	}
	j.setTask(task)
	j.runID = task.RunID(from.sha256)
	return j, nil
}

// storedJob is the check of a stored run's patch with its stored task.
func storedJob(ctx context.Context, request Request, store *state.Store, record *state.Run) (*job, error) {
	j := &job{Request: request}
	start, err := startOf(store, record)
	if err != nil {
		return nil, err
	}
	base, err := j.resolveBase(ctx)
	if err != nil {
		return nil, err
	}
	task, err := taskspec.Decode(taskspec.With(record.Task, "base_sha", cmp.Or(base, record.BaseSHA)))
	if err != nil {
		return nil, err
	}
	task.Sandbox = record.Sandbox
	j.setTask(task)
	j.makeCheck(start)
	return j, nil
}

func (j *job) setTask(task *taskspec.Task) {
	j.task, j.secrets = task, sync.OnceValue(func() *secret.Set { return findSecrets(task.PassEnv...) })
}

func (j *job) makeCheck(patch *startPatch) {
	j.runID, j.check, j.start = RandomHex(16), true, patch
	j.task.ContextPaths = nil // a check has no prompt, so its base need not have them
}

// resolveBase returns the commit that --base names, or "".
func (j *job) resolveBase(ctx context.Context) (string, error) {
	if j.Base == "" {
		return "", nil
	}
	if err := j.openRepo(ctx); err != nil {
		return "", err
	}
	return j.repo.Resolve(ctx, j.Base)
}

func (j *job) openRepo(ctx context.Context) error {
	if j.repo != nil {
		return nil
	}
	repo, err := git.Open(ctx, j.Repo)
	if err != nil {
		return err
	}
	for _, checkout := range append(repo.Checkouts(), repo.Common) {
		if disk.Within(j.WorkspaceRoot, checkout) {
			return fault.New(fault.InvalidUsage, "the workspace root %s lies inside the source checkout %s", j.WorkspaceRoot, checkout).
				WithHint("give --workspace-root a directory outside it")
		}
	}
	j.repo = repo
	return nil
}

// blankRecord is the record of a run that has not begun.
func (j *job) blankRecord() state.Run {
	return state.Run{
		ID: j.runID, TaskID: j.task.TaskID, BaseSHA: j.task.BaseSHA, Check: j.check, Sandbox: j.task.Sandbox, ExternalSandbox: j.ExternalSandbox,
		MayReuse: j.Base != "" && j.task.Baseline == taskspec.MustFail && j.start == nil,
	}
}

// storedTask is the task as it is recorded. Its goal is masked, since reports
// show it. Its commands must stay as they are, for a later check.
func (j *job) storedTask() []byte {
	return taskspec.With(j.task.Canonical, "goal", j.secrets().MaskProse(j.task.Goal))
}

// homeFor returns the directory for a run's workspace: the one that it has, or else a new one.
func (j *job) homeFor(record state.Run) string {
	switch {
	case record.Home == "":
		return filepath.Join(j.Homes(), RandomHex(10))
	case disk.Exists(record.Home):
		return record.Home
	default:
		return filepath.Join(j.Homes(), filepath.Base(record.Home))
	}
}

// attach gives an opened workspace its sandbox, and reads the prompt's sources. A
// task that does not fit the base commit is refused here.
func (j *job) attach(ctx context.Context, w *workspace.Workspace) (*prompt.Sources, error) {
	sources, err := prompt.Read(ctx, j.task, w.Workspace)
	if err == nil {
		w.Sandbox, err = j.NewSandbox(ctx, j.task, w.Project())
	}
	return sources, err
}

func (j *job) withTimeLimit(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, j.task.Limits.Runtime(),
		fault.New(fault.RuntimeExceeded, "the limit of %g minutes ran out", j.task.Limits.MaxRuntimeMinutes).
			WithHint("raise limits.max_runtime_minutes, or narrow the task"))
}

func (j *job) maskCommands(commands [][]string) [][]string {
	masked := make([][]string, len(commands))
	for i, argv := range commands {
		for _, word := range argv {
			masked[i] = append(masked[i], j.secrets().Mask(word))
		}
	}
	return masked
}
