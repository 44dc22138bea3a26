package audit

import (
	"context"
	"hash"
	"io"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// stamp is what lstat says of a path. No process can write a file, or change
// its mode, links or attributes, and keep its stamp: the kernel sets Changed.
type stamp struct {
	Mode     uint32
	Inode    uint64
	Size     int64
	Modified int64
	Changed  int64
}

func stampOf(stat *unix.Stat_t) stamp {
	return stamp{uint32(stat.Mode), stat.Ino, stat.Size, stat.Mtim.Nano(), stat.Ctim.Nano()} //nolint:unconvert // Mode is narrower on macOS
}

func lstat(file string) (stamp, error) {
	var stat unix.Stat_t
	err := unix.Lstat(file, &stat)
	return stampOf(&stat), err
}

func (s stamp) kind() uint32     { return s.Mode & unix.S_IFMT }
func (s stamp) isDir() bool      { return s.kind() == unix.S_IFDIR }
func (s stamp) isRegular() bool  { return s.kind() == unix.S_IFREG }
func (s stamp) isSymlink() bool  { return s.kind() == unix.S_IFLNK }
func (s stamp) executable() bool { return s.isRegular() && s.Mode&0o100 != 0 }

// sameKind compares what git records of a mode.
func (s stamp) sameKind(other stamp) bool {
	return s.kind() == other.kind() && s.executable() == other.executable()
}

// visitor is called from several goroutines at once, for a directory before
// its content. It says whether to enter a directory.
type visitor func(name string, at stamp) (enter bool, err error)

// walk visits all below the given directories of root but the known files, following
// no symlink. It reports a directory that cannot be listed to unreadable.
func walk(ctx context.Context, root string, dirs []string, known map[string]*file, visit visitor, unreadable func(dir string, err error) error) error {
	group, ctx := errgroup.WithContext(ctx)
	// With fewer, a core idles while the one that hands out directories lists one itself.
	group.SetLimit(8 * runtime.GOMAXPROCS(0))
	var list func(dir string) error
	list = func(dir string) error {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		seen, err := readDir(root, dir, known)
		if err != nil {
			return unreadable(dir, err)
		}
		for _, s := range seen {
			enter, err := visit(s.name, s.at)
			if enter && err == nil && !group.TryGo(func() error { return list(s.name) }) {
				err = list(s.name)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	for _, dir := range dirs {
		group.Go(func() error { return list(dir) })
	}
	return group.Wait()
}

func readDir(root, dir string, known map[string]*file) ([]sighting, error) {
	full := filepath.Join(root, dir)
	fd, err := unix.Open(full, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: full, Err: err}
	}
	opened := os.NewFile(uintptr(fd), full)
	defer opened.Close()
	if dir != "" {
		dir += "/"
	}
	names, err := opened.Readdirnames(0)
	seen := make([]sighting, 0, len(names))
	var stat unix.Stat_t
	for i := 0; err == nil && i < len(names); i++ {
		if name := dir + names[i]; known[name] == nil {
			err = unix.Fstatat(fd, names[i], &stat, unix.AT_SYMLINK_NOFOLLOW)
			seen = append(seen, sighting{name, stampOf(&stat)})
		}
	}
	return seen, err
}

var buffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// digest adds a regular file's content or a symlink's target to sum, and returns that.
func digest(sum hash.Hash, root, name string, at stamp) (string, error) {
	file := root + "/" + name
	if at.isSymlink() {
		target, err := os.Readlink(file)
		_, _ = io.WriteString(sum, target)
		return string(sum.Sum(nil)), err
	}
	fd, err := unix.Open(file, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", &os.PathError{Op: "open", Path: file, Err: err}
	}
	defer unix.Close(fd)
	buffer := buffers.Get().(*[64 << 10]byte)
	defer buffers.Put(buffer)
	for {
		n, err := unix.Read(fd, buffer[:])
		if n <= 0 {
			return string(sum.Sum(nil)), os.NewSyscallError("read "+file, err)
		}
		sum.Write(buffer[:n])
	}
}

// parent returns the directory of a workspace path, "" at the top.
func parent(name string) string {
	dir, _ := path.Split(name)
	return dir[:max(0, len(dir)-1)]
}

// withParents returns the set of the paths and all directories above them.
func withParents(names ...string) map[string]bool {
	set := map[string]bool{}
	for _, name := range names {
		for ; name != "" && !set[name]; name = parent(name) {
			set[name] = true
		}
	}
	return set
}
