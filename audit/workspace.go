// Package audit owns the workspace: checking it out, knowing exactly how it
// differs from the base commit, the patch, and putting it back.
package audit

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"litectrl/internal/disk"
	"litectrl/internal/git"
)

// The files of a workspace's home, besides its directories.
const (
	manifestFile = "manifest"
	sealFile     = "seal"
	outputFile   = "output"
)

// Workspace is a worktree together with what the audit knows of it. All of it
// lies in one directory, its home, of which commands can reach only Tree.
type Workspace struct {
	Home, Tree string
	// Base is the commit, once Attach has read it.
	Base *git.Commit

	repo *git.Repo
	git  *git.Private
	// base is nil until a checkout has been finished.
	base *manifest
	// last is the latest inspection, or nil when the tree may have changed since.
	last *Diff
	// rewritten holds the files that were restored since the checkout, whose entries in the index are stale.
	rewritten map[string]bool
	// output lists the new directories that ignore themselves and count as ignored.
	output []string
}

// TreeIn is the path of the worktree in a home.
func TreeIn(home string) string { return filepath.Join(home, "tree") }

// At returns the workspace in home, which need not exist yet.
func At(home string) *Workspace {
	w := &Workspace{Home: home, Tree: TreeIn(home)}
	w.git = &git.Private{Dir: w.path("git"), Tree: w.Tree}
	return w
}

func (w *Workspace) path(name string) string { return filepath.Join(w.Home, name) }

// Load reads what an earlier invocation left.
func (w *Workspace) Load() {
	output, _ := os.ReadFile(w.path(outputFile))
	w.base, w.output = w.loadManifest(), strings.Split(string(output), "\x00")
}

// Loaded reports whether there is a finished checkout to inspect.
func (w *Workspace) Loaded() bool { return w.base != nil }

// Create makes the directories.
func (w *Workspace) Create() error {
	if !disk.Exists(w.Tree) {
		if err := errors.Join(os.RemoveAll(w.path(manifestFile)), w.Unseal()); err != nil {
			return err
		}
	}
	return errors.Join(os.MkdirAll(w.Home, 0o700), os.MkdirAll(w.Tree, 0o777))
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

// Grep is git.Private.Grep on the base commit.
func (w *Workspace) Grep(ctx context.Context, pattern string, pathspecs ...string) ([]string, error) {
	return w.git.Grep(ctx, w.Base, pattern, pathspecs)
}

// Register makes the workspace a linked worktree of the user's repository.
func (w *Workspace) Register(ctx context.Context) error {
	return w.repo.Register(ctx, w.git, w.Base.ID)
}

// Stores lists the directories of the user's that a stand-in repository borrows from.
func (w *Workspace) Stores() []string { return w.git.Stores() }

// WriteStandIn writes at dir the repository that commands get. The changed paths
// are either committed in it or left as uncommitted changes.
func (w *Workspace) WriteStandIn(ctx context.Context, dir string, changed []string, commit bool, visible func(string) string) error {
	standIn := git.StandIn{Dir: dir, Base: w.Base, Visible: visible}
	if commit {
		standIn.Commit = changed
	}
	for name, indexed := range w.rewritten {
		if _, patched := slices.BinarySearch(changed, name); indexed && !patched {
			standIn.Refresh = append(standIn.Refresh, name)
		}
	}
	return w.git.WriteStandIn(ctx, standIn)
}

// Invalidate forgets the last inspection. It comes before anything else runs in the workspace.
func (w *Workspace) Invalidate() { w.last = nil }

// Current returns how the workspace differs from the base. It looks again
// only after Invalidate or a change of its own.
func (w *Workspace) Current(ctx context.Context) (*Diff, error) {
	if w.last == nil {
		diff, err := w.inspect(ctx)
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
