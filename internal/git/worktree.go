package git

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"litectrl/internal/disk"
	"litectrl/internal/fault"
)

// A linked worktree is a few files, laid down in gitrepository-layout(5):
//
//	TREE/.git                        "gitdir: COMMON/worktrees/NAME"
//	COMMON/worktrees/NAME/HEAD       the commit
//	COMMON/worktrees/NAME/commondir  "../.."
//	COMMON/worktrees/NAME/index
//	COMMON/worktrees/NAME/gitdir     "TREE/.git"
//
// We write them ourselves. "git worktree add" runs hooks, copies sparse
// settings, can rewrite the config, and fails beside another one.
const registrationPrefix = "litectrl-"

// registration is named after the directory that holds the tree.
func registration(common, tree string) string {
	return filepath.Join(common, "worktrees", registrationPrefix+filepath.Base(filepath.Dir(tree)))
}

// Link is the content of the .git file of a worktree at tree.
func (r *Repo) Link(tree string) string { return "gitdir: " + registration(r.Common, tree) + "\n" }

// Register makes the private directory's tree a detached worktree of the
// repository, replacing an earlier registration of it.
func (r *Repo) Register(ctx context.Context, private *Private, commit string) error {
	if err := r.register(ctx, private, commit); err != nil {
		return fault.Or(err, fault.New(fault.RepoUnusable, "register the worktree: %v", err).
			WithHint("%s must be writable and have free space", r.Common))
	}
	return nil
}

func (r *Repo) register(ctx context.Context, private *Private, commit string) error {
	dir := registration(r.Common, private.Tree)
	if err := errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o777)); err != nil {
		return err
	}
	write := func(name, content string) error {
		return os.WriteFile(filepath.Join(dir, name), []byte(content), 0o666)
	}
	head := commit
	if r.reftable {
		if err := r.writeReftable(ctx, private, dir, commit); err != nil {
			return err
		}
		head = "ref: refs/heads/.invalid"
	}
	if err := errors.Join(write("HEAD", head+"\n"), write("commondir", "../..\n"), private.linkIndex(filepath.Join(dir, "index"))); err != nil {
		return err
	}
	// Git passes over a registration that has no gitdir, so this one comes last.
	return write("gitdir", filepath.Join(private.Tree, ".git")+"\n")
}

// writeReftable has git write a HEAD in the format that only it can write.
func (r *Repo) writeReftable(ctx context.Context, private *Private, dir, commit string) error {
	if err := errors.Join(r.writeSkeleton(dir, true), os.Mkdir(filepath.Join(dir, "reftable"), 0o777)); err != nil {
		return err
	}
	_, err := private.git().with("GIT_DIR="+dir, "GIT_OBJECT_DIRECTORY="+filepath.Join(r.Common, "objects")).
		run(ctx, nil, "update-ref", "--no-deref", "HEAD", commit)
	return errors.Join(err, os.Remove(filepath.Join(dir, "config")))
}

// writeSkeleton writes what, with objects, makes dir a repository of r's format.
func (r *Repo) writeSkeleton(dir string, reftable bool) error {
	config := "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = " + r.objectFormat + "\n"
	if reftable {
		config += "refstorage = reftable\n"
	}
	return errors.Join(
		os.MkdirAll(filepath.Join(dir, "refs"), 0o777),
		os.WriteFile(filepath.Join(dir, "HEAD"), []byte("ref: refs/heads/unborn\n"), 0o666),
		os.WriteFile(filepath.Join(dir, "config"), []byte(config), 0o666),
	)
}

// Unregister removes the registration of the worktree at tree, if there is one.
func Unregister(common, tree string) error { return os.RemoveAll(registration(common, tree)) }

// HeadMoved reports whether someone has committed or switched in a worktree.
func HeadMoved(ctx context.Context, tree, commit string) bool {
	head, err := caller{dir: tree}.with("GIT_DIR=.git").line(ctx, "rev-parse", "HEAD")
	return err == nil && head != commit
}

// StaleRegistrations lists our registrations whose worktree is gone.
func StaleRegistrations(common string) []string {
	entries, _ := os.ReadDir(filepath.Join(common, "worktrees"))
	var stale []string
	for _, entry := range entries {
		dir := filepath.Join(common, "worktrees", entry.Name())
		if tree := registeredTree(dir); strings.HasPrefix(entry.Name(), registrationPrefix) && tree != "" && dir == registration(common, tree) && !disk.Exists(tree) {
			stale = append(stale, dir)
		}
	}
	return stale
}

func registeredTree(registration string) string {
	content, err := os.ReadFile(filepath.Join(registration, "gitdir"))
	link := strings.TrimSpace(string(content))
	if errors.Is(err, fs.ErrNotExist) || link == "" {
		return ""
	}
	if !filepath.IsAbs(link) {
		link = filepath.Join(registration, link)
	}
	return filepath.Dir(link)
}

// CommonOf returns the git directory in which one of our worktrees is registered, or "".
func CommonOf(tree string) string {
	link, _ := os.ReadFile(filepath.Join(tree, ".git"))
	dir := strings.TrimSpace(strings.TrimPrefix(string(link), "gitdir:"))
	if common := filepath.Dir(filepath.Dir(dir)); dir == registration(common, tree) {
		return common
	}
	return ""
}
