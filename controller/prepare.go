package controller

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"

	"litectrl/audit"
	"litectrl/internal/disk"
	"litectrl/internal/fault"
	"litectrl/internal/git"
	"litectrl/state"
)

// ownerFile, in a workspace's home, holds "STATE PATH\nRUN ID", by which gc knows an orphan.
const ownerFile = "owner"

// prepare brings the workspace to where the record says that it is: the base
// commit, plus the stored patch if there is one.
func (r *run) prepare(ctx context.Context) error {
	if r.owned {
		return nil
	}
	if err := r.attach(ctx); err != nil {
		return err
	}
	if r.recorded() {
		if edited, err := r.workspace.Edited(ctx); err != nil {
			return err
		} else if edited {
			return fault.New(fault.WorkspaceChanged, "the workspace was changed after litectrl left it in %s", r.record.State).
				WithHint("it is kept as it is; to run again, change the task or its id")
		}
	} else if err := r.advance(state.Created, "task %s at %s", r.task.TaskID, r.task.BaseSHA[:12]); err != nil {
		return err
	}
	if err := r.checkout(ctx); err != nil {
		return err
	}
	if r.record.State == state.Created {
		return r.advance(state.Prepared, "checked out %d files", len(r.workspace.Base.Entries))
	}
	return nil
}

// attach finds or makes the workspace's home and reads the base commit. A task
// that does not fit the commit is refused here, before anything is recorded.
func (r *run) attach(ctx context.Context) error {
	if r.workspace != nil {
		return nil
	}
	if err := r.openRepo(ctx); err != nil {
		return err
	}
	if err := r.claimHome(); err != nil {
		return err
	}
	if r.wantsTurn() {
		// Codex starts and answers the preflight while git works.
		r.summonWorker(ctx)
	}
	var loading sync.WaitGroup
	loading.Go(r.workspace.Load)
	err := r.workspace.Attach(ctx, r.repo, r.task.BaseSHA)
	if loading.Wait(); err != nil {
		return err
	}
	r.material, err = readMaterial(ctx, r.task, r.workspace)
	return err
}

func (r *run) claimHome() error {
	// They must exist before a sandbox can hide them.
	for _, dir := range []string{r.homes(), r.pools(), r.cache(r.repo.Common)} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
	}
	home := r.record.Home
	switch {
	case home == "":
		home = filepath.Join(r.homes(), randomHex(10))
	case !disk.Exists(home):
		home = filepath.Join(r.homes(), filepath.Base(home))
	}
	r.workspace = audit.At(home)
	if r.record.State != state.CodexRunning {
		r.workspace.Take(r.pool(r.repo.Common))
	}
	if r.record.GitDir != "" && r.record.GitDir != r.repo.Common {
		// The run goes on in another clone.
		_ = git.Unregister(r.record.GitDir, r.workspace.Tree)
	}
	r.record.Task = r.storedTask()
	r.record.Home, r.record.Repo, r.record.GitDir = home, r.repo.Dir(), r.repo.Common
	r.record.Flags, r.record.ExternalSandbox = r.flags(), r.record.ExternalSandbox || r.ExternalSandbox
	return errors.Join(r.workspace.Create(), os.WriteFile(filepath.Join(home, ownerFile), []byte(r.StatePath+"\n"+r.record.ID), 0o600))
}

func (r *run) checkout(ctx context.Context) error {
	source := r.repo.Snapshot()
	if err := r.workspace.Checkout(ctx); err != nil {
		return err
	}
	r.owned = true
	if r.store != nil { // a dry run leaves the repository alone
		if err := r.workspace.Register(ctx); err != nil {
			return err
		}
	}
	if r.repo.Snapshot() != source {
		return fault.New(fault.SourceChanged, "the HEAD, index or config of %s changed while the worktree was made", r.repo.Dir()).
			WithHint("run the same command when nothing else works in that checkout")
	}
	if absent := r.workspace.Base.Absent; len(absent) > 0 {
		r.log(state.KindNote, "submodules that the source has not initialised stay empty: %s", some(absent))
	}
	if unmatched := r.material.unmatched; len(unmatched) > 0 {
		r.log(state.KindNote, "patterns that cover no file of the base commit: %s", some(unmatched))
	}
	if err := r.applyPatch(ctx); err != nil {
		return err
	}
	return r.workspace.Seal(ctx)
}

// restore leaves in the workspace the base commit plus the stored patch, and
// nothing else. So what is verified is what the user gets from "git apply".
func (r *run) restore(ctx context.Context) error {
	if err := r.workspace.Reset(ctx); err != nil {
		return err
	}
	return r.applyPatch(ctx)
}

func (r *run) applyPatch(ctx context.Context) error {
	if r.record.Attempt.Patch == "" {
		return nil
	}
	patch, err := intactPatch(r.store, &r.record)
	if err != nil {
		return err
	}
	if _, err = r.workspace.Apply(ctx, patch, r.record.Attempt.ChangedPaths...); git.Failed(err) && !disk.Full(r.workspace.Tree) {
		return fault.New(fault.ScopeViolation, "the changes do not make a patch that applies to the base: %v", err).
			WithHint("read the patch; to try again, change the task or its id")
	}
	return err
}

// intactPatch returns the path of a run's patch, once it has checked its digest.
func intactPatch(store *state.Store, record *state.Run) (string, error) {
	patch := store.Evidence(record.ID, record.Attempt.Patch)
	if digest, err := disk.Digest(patch); err != nil || digest != record.Attempt.PatchSHA256 {
		return "", fault.New(fault.StateUnusable, "the patch %s is missing, or is not the one that was recorded", patch).
			WithHint("restore it; the state file and %s move together", state.EvidenceDir(store.Path()))
	}
	return patch, nil
}
