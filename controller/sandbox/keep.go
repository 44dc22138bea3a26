package sandbox

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"litectrl/internal/disk"
	"litectrl/internal/proc"
)

// KeepCaches adds what commands have put into the caches to those that litectrl
// keeps for the repository. It is only for commands that ran on the untouched
// base, so that code which the model wrote can poison nothing.
func (s *Sandbox) KeepCaches(ctx context.Context) error {
	if !s.ConfinesTask() {
		return nil
	}
	for i := range s.caches {
		c := &s.caches[i]
		if from := s.root + c.path; !disk.Exists(from) || disk.Resolve(from) != from {
			continue
		}
		s.moveToKept(c, ".")
		if s.Backend == Profile {
			if err := s.copyKept(ctx, c); err != nil {
				return err
			}
		}
	}
	return nil
}

// moveToKept moves an entry of the root's cache. Each rename is atomic, so other
// runs see whole entries. An entry that cannot move stays where commands find it.
func (s *Sandbox) moveToKept(c *cache, name string) {
	from, to := filepath.Join(s.root, c.path, name), filepath.Join(c.kept, name)
	info, err := os.Lstat(from)
	omitted := slices.ContainsFunc(c.omit, func(pattern string) bool {
		matches, _ := path.Match(pattern, name)
		return matches
	})
	isOwn := c.name == goBuild && (name == "testexpire.txt" || name == "trim.txt")
	if err != nil || omitted || isOwn || info.Mode()&(fs.ModeDevice|fs.ModeNamedPipe|fs.ModeSocket) != 0 {
		return
	}
	usersHas := s.Backend == Mounts && exists(filepath.Join(c.path, name))
	if !info.IsDir() {
		if !usersHas && os.MkdirAll(filepath.Dir(to), 0o755) == nil {
			_ = os.Rename(from, to)
		}
		return
	}
	// The overlay shows nothing below a directory that a command has removed and made again.
	if _, err := unix.Lgetxattr(from, "user.overlay.opaque", nil); err == nil && usersHas {
		return
	}
	// Go's modules are read-only, and a directory must be writable to move.
	_ = os.Chmod(from, info.Mode()|0o700)
	holdsOmitted := slices.ContainsFunc(c.omit, func(pattern string) bool { return strings.HasPrefix(pattern, name+"/") })
	if name != "." && !usersHas && !holdsOmitted && os.MkdirAll(filepath.Dir(to), 0o755) == nil && os.Rename(from, to) == nil {
		return
	}
	entries, _ := os.ReadDir(from)
	for _, entry := range entries {
		s.moveToKept(c, path.Join(name, entry.Name()))
	}
}

// copyKept copies a kept cache into the root, as a clone where the file system has them.
func (s *Sandbox) copyKept(ctx context.Context, c *cache) error {
	if !disk.Exists(c.kept) {
		return nil
	}
	clone := "--reflink=auto"
	if runtime.GOOS == "darwin" {
		clone = "-c"
	}
	if err := os.MkdirAll(s.root+c.path, 0o755); err != nil {
		return err
	}
	stderr := &proc.Tail{Max: 1024}
	if err := proc.Run(ctx, proc.Spec{Argv: []string{"/bin/cp", "-RPpf", clone, c.kept + "/.", s.root + c.path}, Stderr: stderr, Tame: true}); err != nil {
		return fmt.Errorf("copy the cache %s: %w: %s", c.kept, err, stderr)
	}
	return nil
}
