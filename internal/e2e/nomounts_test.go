package e2e

import (
	"fmt"
	"os"
	"runtime"
	"syscall"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// With this variable, the test binary becomes the program in its arguments on a
// kernel that refuses litectrl's mounts, as a container's system call filter does.
const noMountsVariable = "E2E_NO_MOUNTS"

func withoutMountsMain() int {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_MOVE_MOUNT, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	runtime.LockOSThread()
	err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
	if err == nil {
		program := &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
		if _, _, errno := unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(program))); errno != 0 {
			err = errno
		}
	}
	if err == nil && os.Unsetenv(noMountsVariable) == nil {
		err = syscall.Exec(os.Args[1], os.Args[1:], os.Environ())
	}
	fmt.Fprintln(os.Stderr, err)
	return 2
}

// onEachSandbox runs a test on both versions of Codex, with mounts and without.
func onEachSandbox(t *testing.T, test func(r *rig)) {
	t.Parallel()
	t.Run("mounts", func(t *testing.T) { onEachCodex(t, test) })
	t.Run("profile", func(t *testing.T) {
		onEachCodex(t, func(r *rig) {
			r.noMounts = true
			test(r)
		})
	})
}

// refuseMounts puts the filter in front of a litectrl.
func (p *process) refuseMounts() {
	self, err := os.Executable()
	require.NoError(p.rig, err)
	p.Path, p.Args, p.Env = self, append([]string{self}, p.Args...), append([]string{noMountsVariable + "=1"}, p.Env...)
}
