package proc

import (
	"iter"
	"os"

	"golang.org/x/sys/unix"
)

// environments yields the raw arguments and environment of each of the user's processes.
func environments() iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		processes, _ := unix.SysctlKinfoProcSlice("kern.proc.uid", os.Getuid())
		for i := range processes {
			pid := int(processes[i].Proc.P_pid)
			if environ, err := unix.SysctlRaw("kern.procargs2", pid); err == nil && !yield(pid, environ) {
				return
			}
		}
	}
}
