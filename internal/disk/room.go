package disk

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Free returns the bytes that can still be written beside path.
func Free(path string) (uint64, error) {
	var stat unix.Statfs_t
	err := unix.Statfs(path, &stat)
	return stat.Bavail * uint64(stat.Bsize), err
}

// HasRoom reports whether that many bytes can be written in dir. It also needs
// an inode for each 100 KB, and it tries a file, since only that shows a quota.
func HasRoom(dir string, size uint64) bool {
	var stat unix.Statfs_t
	if unix.Statfs(dir, &stat) == nil && (stat.Bavail*uint64(stat.Bsize) < size || stat.Files > 0 && stat.Ffree < size/100_000) {
		return false
	}
	file, err := os.CreateTemp(dir, ".room-")
	if err == nil {
		defer file.Close()
		_ = os.Remove(file.Name())
		err = allocate(file, int64(size))
	}
	return !errors.Is(err, unix.ENOSPC) && !errors.Is(err, unix.EDQUOT)
}

// Full reports whether the disk that holds dir has next to no room left. A
// command that fails then says nothing about the work that it was given.
func Full(dir string) bool { return !HasRoom(dir, 1<<20) }

// NearestExisting returns path, or else the deepest directory above it that exists.
func NearestExisting(path string) string {
	for !Exists(path) && path != "/" {
		path = filepath.Dir(path)
	}
	return path
}
