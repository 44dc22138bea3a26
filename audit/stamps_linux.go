package audit

import "golang.org/x/sys/unix"

// stampsHold reports whether the file system stamps every write. tmpfs does
// not for a write through mmap, and network and FUSE file systems promise nothing.
func stampsHold(dir string) bool {
	var stat unix.Statfs_t
	if unix.Statfs(dir, &stat) != nil {
		return false
	}
	switch stat.Type {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC:
		return true
	}
	return false
}
