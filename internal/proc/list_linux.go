package proc

import (
	"iter"
	"os"
	"strconv"
)

// environments yields the raw environment of each process that lets us read it.
func environments() iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		entries, _ := os.ReadDir("/proc")
		for _, entry := range entries {
			pid, err := strconv.Atoi(entry.Name())
			if err != nil {
				continue
			}
			if environ, err := os.ReadFile("/proc/" + entry.Name() + "/environ"); err == nil && !yield(pid, environ) {
				return
			}
		}
	}
}
