// Package proc owns child processes: the one way to start them, and the
// promise that none outlives its purpose or the controller.
package proc

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"time"
)

const (
	// termGrace is how long a child has between SIGTERM and SIGKILL.
	termGrace = 500 * time.Millisecond
	// drainGrace bounds the wait for a pipe that an unmarked daemon holds open.
	drainGrace = 2 * time.Second
)

// Spec describes a child. Its Env is complete: nothing is inherited.
type Spec struct {
	Argv  []string
	Dir   string
	Env   []string
	Stdin io.Reader
	// Stdout and Stderr share one pipe when they are the same writer.
	Stdout, Stderr io.Writer
	// Tame is for children that never detach, and saves the search for survivors.
	Tame bool
	// Customize, if set, changes the command just before it starts.
	Customize func(*exec.Cmd)
}

// Child is a process in a session of its own, with all that it starts.
type Child struct {
	done chan struct{}
	err  error
}

// Run starts a child and waits for it. See Start and Wait.
func Run(ctx context.Context, spec Spec) error {
	child, err := Start(ctx, spec)
	if err != nil {
		return err
	}
	if err = child.Wait(); err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// Start starts a child, which is terminated and then killed when ctx ends.
func Start(ctx context.Context, spec Spec) (*Child, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	mark := markOf(ctx) + rand.Text()[:8]
	cmd := exec.Command(spec.Argv[0], spec.Argv[1:]...)
	cmd.Dir, cmd.Stdin = spec.Dir, spec.Stdin
	cmd.Env = append(slices.Clone(spec.Env), MarkVariable+"="+mark)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}

	if spec.Customize != nil {
		spec.Customize(cmd)
	}

	output := pipes{patient: spec.Tame}
	defer output.closeWriteEnds()
	var err error
	if cmd.Stdout, err = output.to(spec.Stdout); err != nil {
		return nil, err
	}
	cmd.Stderr = cmd.Stdout
	if spec.Stderr != spec.Stdout {
		if cmd.Stderr, err = output.to(spec.Stderr); err != nil {
			return nil, err
		}
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}

	child := &Child{done: make(chan struct{})}
	group := -cmd.Process.Pid
	exited := make(chan struct{})
	disarm := context.AfterFunc(ctx, func() {
		_ = syscall.Kill(group, syscall.SIGTERM)
		select {
		case <-exited:
		case <-time.After(termGrace):
			_ = syscall.Kill(group, syscall.SIGKILL)
		}
	})
	go func() {
		defer close(child.done)
		err := cmd.Wait()
		disarm()
		close(exited)
		_ = syscall.Kill(group, syscall.SIGKILL)
		var survivors error
		if !spec.Tame {
			survivors = sweep(mark)
		}
		// The others' errors come first: a child whose output could not be
		// stored dies of a broken pipe, which is not its own failure.
		if child.err = errors.Join(survivors, output.drain()); child.err == nil {
			child.err = err
		}
	}()
	return child, nil
}

// Wait returns once the child and all that it started are gone and their
// output is delivered. A child that failed gives an *exec.ExitError.
func (c *Child) Wait() error {
	<-c.done
	return c.err
}

// Done is closed when Wait would return.
func (c *Child) Done() <-chan struct{} { return c.done }

// ExitCode returns the code in an error from Wait, as a shell reports it.
func ExitCode(err error) (code int, ok bool) {
	exit, ok := errors.AsType[*exec.ExitError](err)
	if !ok {
		return 0, err == nil
	}
	if status, ok := exit.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal()), true
	}
	return exit.ExitCode(), true
}

// pipes carries a child's output. os/exec's own copying would wait for every
// holder of a pipe before we could kill them.
type pipes struct {
	readEnds, writeEnds []*os.File
	copying             sync.WaitGroup
	errs                [2]error
	// patient pipes are read to their end, however long that takes.
	patient bool
}

func (p *pipes) to(w io.Writer) (io.Writer, error) {
	if _, isFile := w.(*os.File); isFile || w == nil {
		return w, nil
	}
	readEnd, writeEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	result := &p.errs[len(p.readEnds)]
	p.readEnds, p.writeEnds = append(p.readEnds, readEnd), append(p.writeEnds, writeEnd)
	p.copying.Go(func() {
		defer readEnd.Close()
		if _, err := io.Copy(w, readEnd); !errors.Is(err, os.ErrDeadlineExceeded) {
			*result = err
		}
	})
	return writeEnd, nil
}

func (p *pipes) closeWriteEnds() {
	for _, end := range p.writeEnds {
		_ = end.Close()
	}
}

func (p *pipes) drain() error {
	for _, end := range p.readEnds {
		if !p.patient {
			_ = end.SetReadDeadline(time.Now().Add(drainGrace))
		}
	}
	p.copying.Wait()
	return errors.Join(p.errs[:]...)
}
