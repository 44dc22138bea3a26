package state

import (
	"errors"
	"hash/fnv"

	"golang.org/x/sys/unix"

	"litectrl/internal/fault"
)

// A run's lock is a POSIX lock on one byte of a shared file. Unlike flock, it
// can be observed without being taken, so a reader never makes a run busy, and
// children do not inherit it. It dies with its holder.
func lockOf(runID string, kind int16) *unix.Flock_t {
	offset := fnv.New64a()
	offset.Write([]byte(runID))
	return &unix.Flock_t{Type: kind, Start: int64(offset.Sum64() >> 2), Len: 1}
}

// Lock takes a run's lock until Unlock or Close, or fails at once with RUN_BUSY.
func (s *Store) Lock(runID string) error {
	err := unix.FcntlFlock(s.locks.Fd(), unix.F_SETLK, lockOf(runID, unix.F_WRLCK))
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
		return fault.New(fault.RunBusy, "another litectrl is working on run %s", runID).
			WithHint("try again when it has ended; `litectrl events --follow %s` shows what it does", runID)
	}
	return s.unusable(err)
}

// Unlock releases a run's lock.
func (s *Store) Unlock(runID string) {
	_ = unix.FcntlFlock(s.locks.Fd(), unix.F_SETLK, lockOf(runID, unix.F_UNLCK))
}

// Live reports whether another process holds the run's lock.
func (s *Store) Live(runID string) bool {
	lock := lockOf(runID, unix.F_WRLCK)
	return unix.FcntlFlock(s.locks.Fd(), unix.F_GETLK, lock) == nil && lock.Type != unix.F_UNLCK
}
