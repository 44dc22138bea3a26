package proc

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// MarkVariable gives every child a mark, OWNER/INVOCATION/CHILD, which
// its descendants inherit even when they leave its process group. A prefix of
// the mark therefore finds what one child, one invocation or one run started.
const MarkVariable = "LITECTRL_PROCESS"

// ReapCommand is the hidden subcommand through which the watchdog calls Reap.
const ReapCommand = "__reap"

type markKey struct{}

func markOf(ctx context.Context) string {
	mark, _ := ctx.Value(markKey{}).(string)
	return mark
}

// Guard marks the children started under the returned context as owner's, and
// starts a watchdog that kills them should this process die before release.
// The watchdog is a shell that waits on a pipe, so it costs next to nothing
// and "pkill litectrl" spares it. It runs ReapCommand with the mark and the
// workspace's directory. It has a mark of owner's too, so a resume ends it.
func Guard(ctx context.Context, owner, workspace string) (guarded context.Context, release func(), err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, nil, err
	}
	mark := owner + "/" + rand.Text()[:8] + "/"
	watchdog := exec.Command("/bin/sh", "-c", `read -r _; exec "$SELF" "$@"`, "watchdog", ReapCommand, mark, workspace)
	watchdog.Env = []string{"SELF=" + self, MarkVariable + "=" + owner + "/watchdog"}
	watchdog.Dir = "/"
	watchdog.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if _, err := watchdog.StdinPipe(); err != nil {
		return nil, nil, err
	}
	if err := watchdog.Start(); err != nil {
		return nil, nil, err
	}
	return context.WithValue(ctx, markKey{}, mark), func() {
		_ = watchdog.Process.Kill()
		_ = watchdog.Wait()
	}, nil
}

// Reap kills what a dead controller left: every process whose mark starts with
// prefix. It looks twice, since a process shows no environment during exec.
func Reap(prefix string) error {
	if err := sweep(prefix); err != nil {
		return err
	}
	time.Sleep(10 * time.Millisecond)
	return sweep(prefix)
}

// sweep kills the marked processes and their groups, and waits until they are gone.
func sweep(prefix string) error {
	needle := []byte(MarkVariable + "=" + prefix)
	deadline := time.Now().Add(10 * time.Second)
	for {
		survivor := 0
		for pid, environ := range environments() {
			if !bytes.Contains(environ, needle) || pid == os.Getpid() {
				continue
			}
			survivor = pid
			if group, err := syscall.Getpgid(pid); err == nil && group > 1 && group != syscall.Getpgrp() {
				_ = syscall.Kill(-group, syscall.SIGKILL)
			}
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
		if survivor == 0 {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("process %d, which this run started, does not die", survivor)
		}
		time.Sleep(2 * time.Millisecond)
	}
}
