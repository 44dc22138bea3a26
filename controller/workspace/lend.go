package workspace

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"litectrl/audit"
	"litectrl/controller/sandbox"
	"litectrl/internal/disk"
)

// lentFile, in a workspace's home, exists while the tree's .git is not the user's.
const lentFile = "lent"

// linkFile is where the tree's own .git waits meanwhile. Moving it back needs no room on the disk.
const linkFile = "link"

// loan is the content of that file: what Reclaim has to undo.
type loan struct {
	// Submodules lists the .git files that were added.
	Submodules []string
	// Symlinks holds the target of each symlink that was taken away.
	Symlinks map[string]string
}

// standInMark is a file by which a stand-in is told from a repository that a command made in its place.
const standInMark = "litectrl"

func standInDir(home string) string { return filepath.Join(home, "stand-in") }

// Lend lets foreign code run in the tree. Meanwhile its .git is a stand-in for the
// user's repository, which holds the patch as a commit unless ForEdits came before.
func (w *Workspace) Lend(ctx context.Context, work func() error) error { return w.lend(ctx, nil, work) }

// LendToModel is Lend for a turn. Without mounts, the symlinks that would stop Codex's sandbox are gone meanwhile.
func (w *Workspace) LendToModel(ctx context.Context, work func() error) error {
	if w.Sandbox.Backend != sandbox.Profile {
		return w.Lend(ctx, work)
	}
	return w.lend(ctx, w.Sandbox.ProtectedLinks(), work)
}

func (w *Workspace) lend(ctx context.Context, symlinks map[string]string, work func() error) error {
	if !w.hasStandIn {
		if err := w.writeStandIn(ctx, true); err != nil {
			return err
		}
	}
	w.Invalidate()
	err := w.beginLoan(symlinks)
	if err == nil {
		err = work()
	}
	if failure := Reclaim(w.Home); failure != nil {
		return failure
	}
	return err
}

func (w *Workspace) writeStandIn(ctx context.Context, committed bool) error {
	dir := standInDir(w.Home)
	err := w.WriteStandIn(ctx, dir, w.content.Paths(), committed, w.Sandbox.Visible)
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, standInMark), nil, 0o600)
	}
	w.hasStandIn = err == nil
	return err
}

func (w *Workspace) beginLoan(symlinks map[string]string) error {
	home, dotGit, links := w.Home, filepath.Join(w.Tree, ".git"), w.Base.SubmoduleLinks()
	note, err := json.Marshal(loan{slices.Collect(maps.Keys(links)), symlinks})
	if err != nil {
		return err
	}
	tree, err := os.OpenRoot(w.Tree)
	if err != nil {
		return err
	}
	defer tree.Close()
	if err := os.WriteFile(filepath.Join(home, lentFile), note, 0o600); err != nil {
		return err
	}
	if err := os.Rename(dotGit, filepath.Join(home, linkFile)); err != nil {
		return err
	}
	var errs []error
	if w.Sandbox.MountsGit() {
		errs = append(errs, os.Mkdir(dotGit, 0o777))
	} else {
		errs = append(errs, os.Rename(standInDir(home), dotGit))
	}
	for name := range symlinks {
		errs = append(errs, tree.Remove(name))
	}
	for name, link := range links {
		errs = append(errs, tree.WriteFile(name, []byte(link), 0o666))
	}
	return errors.Join(errs...)
}

// Lent reports whether the tree is lent, or was when its run died.
func (w *Workspace) Lent() bool { return disk.Exists(filepath.Join(w.Home, lentFile)) }

// Reclaim gives a lent tree its own .git back. The user's git must never run in a
// repository that commands could write. It can be repeated after a crash at any point.
func Reclaim(home string) error {
	note, err := os.ReadFile(filepath.Join(home, lentFile))
	var lent loan
	treeDir := audit.TreeIn(home)
	if err != nil || json.Unmarshal(note, &lent) != nil || !disk.Exists(treeDir) {
		return os.RemoveAll(filepath.Join(home, lentFile))
	}
	if unix.Access(treeDir, unix.R_OK|unix.W_OK|unix.X_OK) != nil {
		_ = os.Chmod(treeDir, 0o700)
	}
	tree, err := os.OpenRoot(treeDir)
	if err != nil {
		return err
	}
	defer tree.Close()
	for _, name := range lent.Submodules {
		_ = tree.RemoveAll(name) // one that stays is audited
	}
	for name, target := range lent.Symlinks {
		// Codex may have left an empty directory there. If either call fails, the audit shows it.
		_, _ = tree.Remove(name), tree.Symlink(target, name)
	}
	if err := restoreLink(home); err != nil {
		return err
	}
	return os.Remove(filepath.Join(home, lentFile))
}

func restoreLink(home string) error {
	dotGit, link := filepath.Join(audit.TreeIn(home), ".git"), filepath.Join(home, linkFile)
	if !disk.Exists(link) {
		return nil
	}
	intact := disk.Exists(standInDir(home))
	if info, err := os.Lstat(dotGit); !intact && err == nil && info.IsDir() && disk.Exists(filepath.Join(dotGit, standInMark)) {
		intact = os.Rename(dotGit, standInDir(home)) == nil
	}
	if err := disk.RemoveAll(dotGit); err != nil {
		return err
	}
	if !intact {
		return os.Remove(link) // a command has removed or replaced .git, so the audit must find it missing
	}
	return os.Rename(link, dotGit)
}
