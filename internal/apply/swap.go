package apply

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"litectrl/internal/disk"
	"litectrl/internal/git"
)

// UndoError is a failure after which the working tree could not be put back.
type UndoError struct {
	// Originals is the directory that keeps the replaced and deleted files.
	Originals string
	Err       error
}

func (e *UndoError) Error() string { return e.Err.Error() }

// swap moves finished files from newDir into the working tree at top, and keeps
// those that they replace in oldDir. Each move is one rename, so a kill leaves
// every file whole, and undoing it needs no free space.
type swap struct {
	top, newDir, oldDir string
	undo                []func() error
}

func (s *swap) run(ctx context.Context, changes []git.Change) error {
	var deleted, written []git.Change
	for _, change := range changes {
		if change.New == (git.Entry{}) {
			deleted = append(deleted, change)
		} else {
			written = append(written, change)
		}
	}
	// Files that are synced together share one wait for the disk.
	preparing, running := errgroup.WithContext(ctx)
	preparing.SetLimit(32)
	for i := 0; i < len(written) && running.Err() == nil; i++ {
		preparing.Go(func() error { return attempt(s.prepare, written[i]) })
	}
	if err := preparing.Wait(); err != nil {
		return err
	}
	for _, phase := range []struct {
		changes []git.Change
		step    func(git.Change) error
	}{{deleted, s.setAside}, {written, s.place}} {
		for _, change := range phase.changes {
			if ctx.Err() != nil {
				return s.rollBack(context.Cause(ctx))
			}
			if err := attempt(phase.step, change); err != nil {
				return s.rollBack(err)
			}
		}
	}
	for _, change := range deleted {
		for _, dir := range slices.Backward(git.Parents(change.Path)) {
			// A parent may be a symlink by now, and what lies beyond it is not ours.
			if path := filepath.Join(s.top, dir); disk.Resolve(path) == path {
				_ = unix.Rmdir(path) // only an empty one goes
			}
		}
	}
	return nil
}

func attempt(step func(git.Change) error, change git.Change) error {
	if err := step(change); err != nil {
		return fmt.Errorf("change %s: %w", change.Path, withoutPaths(err))
	}
	return nil
}

// withoutPaths drops the scratch directory's paths from a system call's error.
func withoutPaths(err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	return err
}

func (s *swap) rollBack(cause error) error {
	var errs []error
	for _, undo := range slices.Backward(s.undo) {
		errs = append(errs, undo())
	}
	if err := errors.Join(errs...); err != nil {
		return &UndoError{s.oldDir, fmt.Errorf("%w; undo: %w", cause, err)}
	}
	return cause
}

// prepare makes a new file durable, with the owner and permissions of the one that it replaces.
func (s *swap) prepare(change git.Change) error {
	if !change.New.Regular() {
		return nil
	}
	file, err := os.Open(filepath.Join(s.newDir, change.Path))
	if err != nil {
		return err
	}
	defer file.Close()
	if old, err := os.Lstat(filepath.Join(s.top, change.Path)); err == nil && old.Mode().IsRegular() && change.Old.Mode != "" {
		owner := old.Sys().(*syscall.Stat_t)
		if file.Chown(int(owner.Uid), int(owner.Gid)) != nil {
			_ = file.Chown(-1, int(owner.Gid)) // only root gives a file away
		}
		// A file system that has no permissions refuses to set them.
		if err := file.Chmod(permissions(old.Mode().Perm(), change)); err != nil && !errors.Is(err, fs.ErrPermission) && !errors.Is(err, errors.ErrUnsupported) {
			return err
		}
	}
	return file.Sync()
}

// permissions changes only the executable bits, and only if the patch does.
func permissions(old fs.FileMode, change git.Change) fs.FileMode {
	switch change.New.Mode {
	case change.Old.Mode:
		return old
	case "100755":
		return old | old&0o444>>2
	default:
		return old &^ 0o111
	}
}

func (s *swap) setAside(change git.Change) error { return s.keep(change.Path, s.oldDir, os.Rename) }

// keep moves or links what is at a path into dir, from where undoing renames it back.
func (s *swap) keep(name, dir string, move func(from, to string) error) error {
	target, kept := filepath.Join(s.top, name), filepath.Join(dir, name)
	if err := os.MkdirAll(filepath.Dir(kept), 0o700); err != nil {
		return err
	}
	if err := move(target, kept); err != nil {
		return err
	}
	s.undo = append(s.undo, func() error { return os.Rename(kept, target) })
	return nil
}

func (s *swap) place(change git.Change) error {
	for _, dir := range git.Parents(change.Path) {
		dir = filepath.Join(s.top, dir)
		if err := os.Mkdir(dir, 0o777); err == nil {
			s.undo = append(s.undo, func() error { return os.Remove(dir) })
		} else if !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	target := filepath.Join(s.top, change.Path)
	finished := filepath.Join(s.newDir, change.Path)
	switch old, err := os.Lstat(target); {
	case err != nil:
	case old.IsDir(): // it has no file left
		if err := s.keep(change.Path, s.oldDir+"-directories", os.Rename); err != nil {
			return err
		}
	default:
		if err := s.keep(change.Path, s.oldDir, linkOrRename); err != nil {
			return err
		}
		return os.Rename(finished, target)
	}
	if err := os.Rename(finished, target); err != nil {
		return err
	}
	s.undo = append(s.undo, func() error { return os.Remove(target) })
	return nil
}

// linkOrRename leaves the file in its place as well, where hard links are allowed.
func linkOrRename(from, to string) error {
	if unix.Linkat(unix.AT_FDCWD, from, unix.AT_FDCWD, to, 0) == nil {
		return nil
	}
	return os.Rename(from, to)
}
