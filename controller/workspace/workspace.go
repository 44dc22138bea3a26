// Package workspace owns what is in a run's tree now: the base, a patch, and what
// set-up has installed. Foreign code runs in the tree only through Lend.
package workspace

import (
	"context"
	"errors"
	"sync"

	"litectrl/audit"
	"litectrl/controller/sandbox"
	"litectrl/internal/disk"
	"litectrl/internal/fault"
	"litectrl/internal/git"
)

// Patch is a stored patch against the base. The zero value is the base itself.
type Patch struct{ File, SHA256 string }

// Workspace is a run's tree together with its sandbox.
type Workspace struct {
	*audit.Workspace
	repo    *git.Repo
	Sandbox *sandbox.Sandbox

	// patch is what was last applied, named the paths that its file names, and content the tree just after.
	patch   Patch
	named   []string
	content *audit.Diff
	// prepared is the tree that commands were given: content, or what new attributes make of it.
	prepared *audit.Diff
	// clean is set while nothing but set-up has run since the tree and the sandbox were reset.
	clean bool
	// installed is set once set-up has passed since that reset.
	installed bool
	// hasStandIn is set while the repository that commands get fits the content.
	hasStandIn bool
	// includers lists the base's cgo files, and its assembly that includes from another directory. It is nil until they are looked for.
	includers *[]string
}

// Find returns the workspace that an earlier invocation left in home, to look at only.
func Find(home string) *Workspace {
	w := &Workspace{Workspace: audit.At(home)}
	w.Load()
	return w
}

// Open finds or makes the workspace in home, and reads the base commit. It changes
// no content. The caller must hold the run's lock.
func Open(ctx context.Context, home string, repo *git.Repo, base string) (*Workspace, error) {
	w := &Workspace{Workspace: audit.At(home), repo: repo}
	if err := errors.Join(Reclaim(home), w.Create()); err != nil {
		return w, err
	}
	// On a large repository each of the two takes tens of milliseconds.
	var loading sync.WaitGroup
	loading.Go(w.Load)
	defer loading.Wait()
	return w, w.Attach(ctx, repo, base)
}

// Project describes the workspace for its sandbox.
func (w *Workspace) Project() sandbox.Project {
	return sandbox.Project{Home: w.Home, Tree: w.Tree, StandIn: standInDir(w.Home), Stores: w.Stores(), Repo: w.repo, Base: w.Base}
}

// Checkout makes the tree the base commit, and a worktree of the user's repository if register is set.
func (w *Workspace) Checkout(ctx context.Context, register bool) error {
	source := w.repo.Snapshot()
	if err := w.Workspace.Checkout(ctx); err != nil {
		return err
	}
	if register {
		if err := w.Register(ctx); err != nil {
			return err
		}
	}
	if w.repo.Snapshot() != source {
		return fault.New(fault.SourceChanged, "the HEAD, index or config of %s changed while the worktree was made", w.repo.Dir()).
			WithHint("run the same command when nothing else works in that checkout")
	}
	return nil
}

// ForChecks leaves the base plus the patch in the tree and nothing else, and gives
// it a new sandbox. So checks run on what the user gets from "git apply". It returns
// the tree's changes, and the paths that the patch names. A patch that does not apply is a SCOPE_VIOLATION.
func (w *Workspace) ForChecks(ctx context.Context, patch Patch) (content *audit.Diff, named []string, err error) {
	if w.clean && w.patch == patch {
		return w.content, w.named, nil
	}
	w.RequireReset()
	if err := w.Reset(ctx); err != nil {
		return nil, nil, err
	}
	if err := w.apply(ctx, patch); err != nil {
		return nil, nil, err
	}
	goKey, err := w.goKey(ctx)
	if err != nil {
		return nil, nil, err
	}
	if err := errors.Join(w.Sandbox.Reset(ctx, goKey), w.Seal(ctx)); err != nil {
		return nil, nil, err
	}
	w.clean = true
	return w.content, w.named, nil
}

// ForSetUp is ForChecks, with each file as a clean checkout would write it under the patch's attributes.
func (w *Workspace) ForSetUp(ctx context.Context, patch Patch) error {
	content, _, err := w.ForChecks(ctx, patch)
	if err != nil {
		return err
	}
	if wrote, err := w.FollowAttributes(ctx, content.Paths()); err != nil || !wrote {
		return err
	}
	if w.prepared, err = w.Current(ctx); err != nil {
		return err
	}
	return w.Seal(ctx)
}

// ForEdits makes the tree's content the base plus the patch, for the model or a
// script. What is ignored stays, and so does the sandbox.
func (w *Workspace) ForEdits(ctx context.Context, patch Patch) error {
	now, err := w.Current(ctx)
	if err != nil {
		return err
	}
	if w.content == nil || w.patch != patch || len(now.Since(w.content)) > 0 {
		if err := w.Revert(ctx); err != nil {
			return err
		}
		if err := w.apply(ctx, patch); err != nil {
			return err
		}
	}
	w.clean, w.prepared = false, w.content
	return w.writeStandIn(ctx, false)
}

func (w *Workspace) apply(ctx context.Context, patch Patch) (err error) {
	w.patch, w.named, w.content, w.hasStandIn = patch, nil, nil, false
	if patch.File != "" {
		w.named, err = w.Apply(ctx, patch.File)
	}
	if git.Failed(err) && !disk.Full(w.Home) {
		return fault.New(fault.ScopeViolation, "the changes do not make a patch that applies to the base: %v", err).
			WithHint("read the patch; to try again, change the task or its id")
	} else if err != nil {
		return err
	}
	w.content, err = w.Current(ctx)
	w.prepared = w.content
	return err
}

// Content is how the tree differed from the base when it was last prepared.
func (w *Workspace) Content() *audit.Diff { return w.prepared }

// MarkInstalled notes that set-up has passed.
func (w *Workspace) MarkInstalled() { w.installed = true }

// Installed reports whether set-up has passed since the last reset.
func (w *Workspace) Installed() bool { return w.installed }

// Pristine reports whether the tree is the patch with this digest, on which set-up and nothing else has run.
func (w *Workspace) Pristine(digest string) bool {
	return w.installed && w.clean && w.patch.SHA256 == digest
}

// MarkChecksRan notes that checks run, so that the next ones need a reset and a set-up.
func (w *Workspace) MarkChecksRan() { w.clean = false }

// RequireReset makes whatever comes next start from a reset and a set-up.
func (w *Workspace) RequireReset() { w.clean, w.installed = false, false }

// WritePatch stores changes of the tree as a patch file.
func (w *Workspace) WritePatch(ctx context.Context, diff *audit.Diff, file string) (Patch, error) {
	if err := w.Workspace.WritePatch(ctx, diff, file); err != nil {
		return Patch{}, err
	}
	digest, err := disk.Digest(file)
	return Patch{file, digest}, err
}

// Release unregisters the workspace and gives it to the pool. What fails here is left for gc.
func (w *Workspace) Release(gitDir, pool string) {
	_ = git.Unregister(gitDir, w.Tree)
	_ = disk.RemoveAll(standInDir(w.Home))
	_ = w.Workspace.Release(pool)
}
