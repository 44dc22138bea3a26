package controller

import (
	"context"
	"io"
	"os"

	"litectrl/audit"
	"litectrl/controller/workspace"
	"litectrl/internal/disk"
	"litectrl/internal/fault"
	"litectrl/internal/git"
	"litectrl/internal/text"
	"litectrl/state"
)

// startPatch is a patch that a run is to start from, or that a check is to judge.
type startPatch struct {
	// base is the commit that it was made against.
	base string
	// content is set for a patch that the user gives. Another is a file of a stored run.
	content             io.Reader
	runID, file, sha256 string
}

// findStart finds the patch of --from.
func findStart(statePath, runID string) (*startPatch, error) {
	if !disk.Exists(statePath) {
		return nil, state.NoSuchRun(runID, statePath)
	}
	store, err := state.Open(statePath)
	if err != nil {
		return nil, err
	}
	defer store.Close()
	id, err := store.FindRun(runID)
	if fault.Is(err, fault.InvalidUsage) {
		return nil, fault.From(err).WithHint("--from takes a run id, never a task id; `litectrl list` shows them")
	} else if err != nil {
		return nil, err
	}
	record, err := store.Load(id)
	if err != nil {
		return nil, err
	}
	if !record.State.Final() {
		return nil, fault.New(fault.InvalidUsage, "run %s is not finished", id).WithHint("finish it with its own command first")
	}
	return startOf(store, record)
}

func startOf(store *state.Store, record *state.Run) (*startPatch, error) {
	attempt := record.LastPatch()
	if attempt.Patch == "" {
		return nil, fault.New(fault.InvalidUsage, "run %s has no patch", record.ID).WithHint("`litectrl show %s` says why", record.ID)
	}
	file, err := store.PatchFile(record.ID, attempt.Patch, attempt.PatchSHA256)
	return &startPatch{base: record.BaseSHA, runID: record.ID, file: file, sha256: attempt.PatchSHA256}, err
}

// write stores the patch in a file, merged three-way if it was made against another commit.
func (p *startPatch) write(ctx context.Context, repo *git.Repo, onto, scratch, file string) error {
	if p.content != nil {
		return audit.CopyPatch(file, p.content)
	}
	if p.base == onto {
		original, err := os.Open(p.file)
		if err != nil {
			return err
		}
		defer original.Close()
		return audit.CopyPatch(file, original)
	}
	if _, err := repo.Resolve(ctx, p.base); err != nil {
		return err
	}
	return disk.Write(file, func(out io.Writer) error {
		conflicts, err := repo.MovePatch(ctx, scratch, p.file, p.base, onto, out)
		if len(conflicts) > 0 {
			return fault.New(fault.InvalidUsage, "the patch of run %s conflicts with %.12s in: %s", p.runID, onto, text.Some(conflicts)).
				WithHint("use that run's own base, %s, or resolve the conflicts by hand with `litectrl apply --3way`", p.base)
		}
		if git.Failed(err) && !disk.Full(scratch) {
			return fault.New(fault.InvalidUsage, "the patch of run %s cannot be merged: %v", p.runID, err).WithHint("use that run's own base, %s", p.base)
		}
		return err
	})
}

// storeStart puts a patch into the run's evidence, as one against the run's base.
func (r *run) storeStart(ctx context.Context, patch *startPatch, name string) (*state.Start, error) {
	file := r.journal.Evidence(name)
	if err := patch.write(ctx, r.repo, r.task.BaseSHA, r.home, file); err != nil {
		return nil, err
	}
	digest, err := disk.Digest(file)
	return &state.Start{RunID: patch.runID, Patch: name, PatchSHA256: digest}, err
}

// tryGivenPatch refuses the patch of a check if it does not apply.
func (r *run) tryGivenPatch(ctx context.Context, start *state.Start) error {
	_, _, err := r.workspace.ForChecks(ctx, workspace.Patch{File: r.journal.Evidence(start.Patch), SHA256: start.PatchSHA256})
	if fault.Is(err, fault.ScopeViolation) {
		return fault.New(fault.InvalidUsage, "%v", err).WithHint("give a patch against %s, byte for byte as `git diff --binary` wrote it", r.task.BaseSHA)
	}
	return err
}

// applyStart makes the start patch the attempt's. Unless it is a check's, it is
// written anew as a turn's would be, so that equal content has an equal digest.
func (r *run) applyStart(ctx context.Context) error {
	start := *r.journal.Record().Start
	file, err := r.store.PatchFile(r.runID, start.Patch, start.PatchSHA256)
	if err != nil {
		return err
	}
	content, _, err := r.workspace.ForChecks(ctx, workspace.Patch{File: file, SHA256: start.PatchSHA256})
	if err != nil {
		return err
	}
	attempt := state.Attempt{Patch: start.Patch, PatchSHA256: start.PatchSHA256, ChangedPaths: content.Paths()}
	if !r.check {
		if attempt, err = storeChanges(ctx, r.journal, r.workspace, r.task, state.Attempt{}, byPatch); err != nil {
			return err
		}
	}
	start.Patch, start.PatchSHA256, start.Applied = attempt.Patch, attempt.PatchSHA256, true
	message := "starting from the patch of run " + start.RunID
	if start.RunID == "" {
		message = "judging the given patch"
	}
	return r.journal.Commit(state.KindStep, message, func(run *state.Run) { run.Start, run.Attempt = &start, attempt })
}
