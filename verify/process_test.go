package verify_test

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"litectrl/verify"
)

// fifo makes a named pipe in dir. The channel tells when a writer has opened
// it, and yields the reading end, which reaches its end once all writers are gone.
func fifo(t *testing.T, dir string) <-chan *os.File {
	t.Helper()
	name := filepath.Join(dir, "fifo")
	require.NoError(t, syscall.Mkfifo(name, 0o600))
	opened := make(chan *os.File, 1)
	go func() {
		file, _ := os.Open(name)
		opened <- file
	}()
	return opened
}

// daemonVariable makes the test binary a daemon: a shell cannot portably leave its session.
const daemonVariable = "VERIFY_TEST_DAEMON"

func TestMain(m *testing.M) {
	if os.Getenv(daemonVariable) == "" {
		os.Exit(m.Run())
	}
	_, err := syscall.ForkExec("/bin/sh", sh("exec sleep 3600"), &syscall.ProcAttr{
		Env: os.Environ(), Files: []uintptr{0, 1, 2, 3}, Sys: &syscall.SysProcAttr{Setsid: true},
	})
	if err != nil {
		panic(err)
	}
}

func TestDaemonThatHoldsThePipesIsEnded(t *testing.T) {
	t.Parallel()
	self, err := os.Executable()
	require.NoError(t, err)
	for name, start := range map[string]string{
		"in the background":       "sleep 3600 &",
		"in a session of its own": daemonVariable + `=1 "$0" &&`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			runner := newRunner(t)
			opened := fifo(t, runner.Dir)
			code, output := run(t, runner, append(sh("exec 3>fifo; "+start+" echo done"), self))
			require.Zero(t, code)
			require.Equal(t, "done\n", output)

			held := <-opened
			defer held.Close()
			_, err := io.ReadAll(held)
			require.NoError(t, err)
		})
	}
}

func TestCancelledCommandKeepsItsLog(t *testing.T) {
	t.Parallel()
	runner, log := newRunner(t), filepath.Join(t.TempDir(), "log")
	opened := fifo(t, runner.Dir)
	cause := errors.New("out of time")
	ctx, cancel := context.WithCancelCause(t.Context())
	go func() {
		_ = (<-opened).Close()
		cancel(cause)
	}()
	result, err := runner.Run(ctx, sh("trap '' TERM; echo so far; exec sleep 3600 3>fifo"), log)
	require.ErrorIs(t, err, cause)
	require.Equal(t, -1, result.ExitCode)
	require.Equal(t, "so far", verify.Excerpt(log, 100))
}
