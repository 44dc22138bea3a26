package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"time"

	"litectrl/audit"
	"litectrl/controller/prompt"
	"litectrl/controller/sandbox"
	"litectrl/controller/workspace"
	"litectrl/internal/fault"
	"litectrl/internal/git"
	"litectrl/internal/text"
	"litectrl/state"
)

// OwnerFile is in a workspace's home. It holds "STATE PATH\nRUN ID", by which gc knows an orphan.
const OwnerFile = "owner"

// checkout brings the tree to where the record says that it is: the base commit,
// plus the stored patch if there is one. It records a new run, unless its task is refused.
func (r *run) checkout(ctx context.Context) error {
	if err := r.task.CheckCommitted(); err != nil {
		return err
	}
	if err := r.openWorkspace(ctx); err != nil {
		return err
	}
	record := r.journal.Record()
	if record.State != "" {
		if err := r.requireUnchanged(ctx, record); err != nil {
			return err
		}
	} else if r.start != nil {
		start, err := r.storeStart(ctx, r.start, r.evidenceName("start.diff"))
		if err != nil {
			return err
		}
		record.Start = start
	}
	if !r.check {
		if err := r.recordPlace(record.Start); err != nil {
			return err
		}
	}
	// Codex starts and answers the preflight while git works. A profile needs the finished tree.
	if turnIsComing(r.task, record) && r.workspace.Sandbox.Backend != sandbox.Profile {
		r.startWorker(ctx)
	}

	if err := r.workspace.Checkout(ctx, true); err != nil {
		return err
	}
	r.checkedOut = true
	if r.check {
		// A check is recorded only once its patch has applied.
		if err := r.tryGivenPatch(ctx, record.Start); err != nil {
			return err
		}
		if err := r.recordPlace(record.Start); err != nil {
			return err
		}
	} else if _, _, err := r.forChecks(ctx); err != nil {
		return err
	}
	for _, note := range checkoutNotes(r.workspace, r.sources) {
		r.journal.Log(state.KindNote, note)
	}
	if r.journal.Record().State != state.Created {
		return nil
	}
	return r.journal.Commit(state.KindState, fmt.Sprintf("checked out %d files", len(r.workspace.Base.Entries)), func(run *state.Run) { run.State = state.Prepared })
}

// openWorkspace finds or makes the workspace, and changes no content in it.
func (r *run) openWorkspace(ctx context.Context) (err error) {
	if r.workspace != nil {
		return nil
	}
	if err := r.openRepo(ctx); err != nil {
		return err
	}
	// They must exist before a sandbox can hide them.
	for _, dir := range []string{r.Homes(), r.Pools(), r.Cache(r.repo.Common)} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
	}
	// By this gc knows which caches are in use.
	_ = os.Chtimes(r.Cache(r.repo.Common), time.Time{}, time.Now())
	// Another run's tree must not pass for the work of this one's turn.
	if r.journal.Record().State != state.CodexRunning {
		audit.At(r.home).Take(r.pool(r.repo.Common))
	}
	if err := errors.Join(os.MkdirAll(r.home, 0o700), os.WriteFile(filepath.Join(r.home, OwnerFile), []byte(r.StatePath+"\n"+r.runID), 0o600)); err != nil {
		return err
	}
	if r.workspace, err = workspace.Open(ctx, r.home, r.repo, r.task.BaseSHA); err != nil {
		return err
	}
	r.sources, err = r.attach(ctx, r.workspace)
	return err
}

// recordPlace records the run, or where it now goes on.
func (r *run) recordPlace(start *state.Start) error {
	if earlier := r.journal.Record().GitDir; earlier != "" && earlier != r.repo.Common {
		_ = git.Unregister(earlier, r.workspace.Tree) // the run goes on in another clone
	}
	return r.journal.Commit(state.KindStep, fmt.Sprintf("task %s at %.12s", r.task.TaskID, r.task.BaseSHA), func(run *state.Run) {
		run.State, run.Task, run.Start = cmp.Or(run.State, state.Created), r.storedTask(), start
		run.Home, run.Repo, run.GitDir = r.home, r.repo.Dir(), r.repo.Common
		run.Flags, run.ExternalSandbox = r.flags(), run.ExternalSandbox || r.ExternalSandbox
	})
}

// requireUnchanged stops the run if someone has changed the tree since litectrl left it.
// During verification, new files are taken for a killed check's, and are set aside.
func (r *run) requireUnchanged(ctx context.Context, record state.Run) error {
	edited, err := r.workspace.Edited(ctx)
	if err != nil || !edited {
		return err
	}
	if record.State == state.VerifyRunning {
		aside := filepath.Join(r.WorkspaceRoot, "set-aside", r.runID, RandomHex(8))
		moved, err := r.workspace.SetAsideAdditions(ctx, record.Attempt.ChangedPaths, aside)
		if len(moved) > 0 {
			r.journal.Log(state.KindNote, fmt.Sprintf("new files were moved from the workspace to %s: %s", aside, text.Some(moved)))
			return nil
		} else if err != nil && !fault.Is(err, fault.LimitExceeded) {
			return err
		}
	}
	return fault.New(fault.WorkspaceChanged, "the workspace was changed after litectrl left it in %s", record.State).
		WithHint("it is kept as it is; to run again, change the task or its id")
}

func checkoutNotes(w *workspace.Workspace, sources *prompt.Sources) (notes []string) {
	if absent := w.Base.Absent; len(absent) > 0 {
		notes = append(notes, "submodules that the source has not initialised stay empty: "+text.Some(absent))
	}
	if len(sources.Unmatched) > 0 {
		notes = append(notes, "patterns that cover no file of the base commit: "+text.Some(sources.Unmatched))
	}
	return notes
}

// patch returns the attempt's patch, once it has checked its digest.
func (r *run) patch() (workspace.Patch, error) {
	attempt := r.journal.Record().Attempt
	if attempt.Patch == "" {
		return workspace.Patch{}, nil
	}
	file, err := r.store.PatchFile(r.runID, attempt.Patch, attempt.PatchSHA256)
	return workspace.Patch{File: file, SHA256: attempt.PatchSHA256}, err
}

// forChecks is workspace.ForChecks with the attempt's patch.
func (r *run) forChecks(ctx context.Context) (content *audit.Diff, named []string, err error) {
	patch, err := r.patch()
	if err != nil {
		return nil, nil, err
	}
	return r.workspace.ForChecks(ctx, patch)
}

// forEdits is workspace.ForEdits with the attempt's patch.
func (r *run) forEdits(ctx context.Context) error {
	patch, err := r.patch()
	if err != nil {
		return err
	}
	return r.workspace.ForEdits(ctx, patch)
}

// evidenceName names a file of the current attempt in the run's evidence.
func evidenceName(record state.Run, file string) string {
	switch {
	case record.Check:
		return path.Join("check", file)
	case isReusing(record):
		return path.Join("reused", file)
	case record.Turns == 0:
		return path.Join("base", file)
	default:
		return path.Join(fmt.Sprintf("turn-%d", record.Turns), file)
	}
}

func (r *run) evidenceName(file string) string { return evidenceName(r.journal.Record(), file) }
