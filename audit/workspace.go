// Package audit owns the workspace: checking it out, knowing exactly how it
// differs from the base commit, the patch, and putting it back.
package audit

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"litectrl/internal/disk"
	"litectrl/internal/fault"
	"litectrl/internal/git"
)

// The files of a workspace's home, besides its directories.
const (
	manifestFile = "manifest"
	sealFile     = "seal"
)

// Workspace is a worktree together with what the audit knows of it. All of it
// lies in one directory, its home, of which commands can reach only Tree and Temp.
type Workspace struct {
	Home, Tree, Temp string
	// Base is the commit, once Attach has read it.
	Base *git.Commit

	repo *git.Repo
	git  *git.Private
	// base is nil until a checkout has been finished.
	base *manifest
	// last is the latest inspection, or nil when the tree may have changed since.
	last *Diff
}

// TreeIn is the path of the worktree in a home.
func TreeIn(home string) string { return filepath.Join(home, "tree") }

// At returns the workspace in home, which need not exist yet.
func At(home string) *Workspace {
	w := &Workspace{Home: home, Tree: TreeIn(home), Temp: filepath.Join(home, "tmp")}
	w.git = &git.Private{Dir: w.path("git"), Tree: w.Tree}
	return w
}

func (w *Workspace) path(name string) string { return filepath.Join(w.Home, name) }

// Load reads what an earlier invocation left.
func (w *Workspace) Load() { w.base = w.loadManifest() }

// Loaded reports whether there is a finished checkout to inspect.
func (w *Workspace) Loaded() bool { return w.base != nil }

// Create makes the directories, so that Codex can start while the files are written.
func (w *Workspace) Create() error {
	if !disk.Exists(w.Tree) {
		if err := errors.Join(os.RemoveAll(w.path(manifestFile)), w.Unseal()); err != nil {
			return err
		}
	}
	return errors.Join(os.MkdirAll(w.Home, 0o700), os.MkdirAll(w.Tree, 0o777), disk.Empty(w.Temp))
}

// Attach ties the workspace to a commit of a repository, and changes no file in the tree.
func (w *Workspace) Attach(ctx context.Context, repo *git.Repo, commit string) (err error) {
	w.repo = repo
	if err := w.git.Init(repo); err != nil {
		return err
	}
	w.Base, err = w.git.ReadCommit(ctx, commit)
	return err
}

// Sizes returns the sizes of files of the base commit.
func (w *Workspace) Sizes(ctx context.Context, files []git.Entry) ([]int, error) {
	return w.git.Sizes(ctx, w.Base, files)
}

// Contents returns the contents of files of the base commit.
func (w *Workspace) Contents(ctx context.Context, files []git.Entry) ([]string, error) {
	return w.git.Contents(ctx, w.Base, files)
}

// Register makes the workspace a linked worktree of the user's repository.
func (w *Workspace) Register(ctx context.Context) error {
	return w.repo.Register(ctx, w.git, w.Base.ID)
}

// Seal notes the content in which litectrl leaves the workspace, so that a later
// change shows. A workspace without a seal holds nothing worth keeping, except
// during a turn.
func (w *Workspace) Seal(ctx context.Context) error {
	diff, err := w.Current(ctx)
	if err != nil {
		return errors.Join(err, w.Unseal())
	}
	return w.writeSeal(fingerprint(diff))
}

// Pin makes the workspace count as edited, for it holds work that no patch does.
func (w *Workspace) Pin() error { return w.writeSeal("pinned") }

func (w *Workspace) writeSeal(seal string) error {
	name := w.path(sealFile)
	if err := os.WriteFile(name+".new", []byte(seal), 0o600); err != nil {
		return err
	}
	return os.Rename(name+".new", name)
}

// Unseal comes before litectrl, or what it starts, changes the workspace.
func (w *Workspace) Unseal() error { return os.RemoveAll(w.path(sealFile)) }

// Edited reports whether a sealed workspace has changed since.
func (w *Workspace) Edited(ctx context.Context) (bool, error) {
	seal, _ := os.ReadFile(w.path(sealFile))
	if len(seal) == 0 || w.base == nil {
		return false, nil
	}
	diff, err := w.Current(ctx)
	if err != nil {
		if fault.Is(err, fault.LimitExceeded) {
			return true, nil
		}
		return false, err
	}
	return fingerprint(diff) != string(seal), nil
}

// Expose comes before anything else runs in the workspace: it voids the last inspection.
func (w *Workspace) Expose() { w.last = nil }

// Current returns how the workspace differs from the base. It looks only if
// the workspace was exposed since it last did.
func (w *Workspace) Current(ctx context.Context) (*Diff, error) {
	if w.last == nil {
		diff, err := w.inspect(ctx, nil)
		if err != nil {
			return nil, err
		}
		w.last = diff
	}
	return w.last, nil
}

// Remove deletes the workspace. The manifest goes first, so that one removed
// halfway counts as gone.
func (w *Workspace) Remove() error {
	if err := os.RemoveAll(w.path(manifestFile)); err != nil {
		return err
	}
	return disk.RemoveAll(w.Home)
}
