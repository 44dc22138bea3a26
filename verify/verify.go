// Package verify owns running the task's argv commands and keeping their output.
package verify

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"litectrl/internal/disk"
	"litectrl/internal/fault"
	"litectrl/internal/proc"
	"litectrl/internal/secret"
)

// started is printed from inside the sandbox just before the command replaces
// the shell. Without it, an exit code is the sandbox's and not the command's.
const started = "litectrl:started\n"

// Runner runs commands in one directory, with no standard input.
type Runner struct {
	Dir string
	Env []string
	// Sandbox is the argv that confines what follows it, or nil.
	Sandbox []string
	// Launch, if set, runs the process in place of proc.Run.
	Launch  func(context.Context, proc.Spec) error
	Secrets *secret.Set
}

// Result is how a command ended.
type Result struct {
	// ExitCode is -1 for a command that was cut short.
	ExitCode int
	Duration time.Duration
}

// Run runs argv and stores its masked output, durably, in the file log. It
// returns when all that the command started is gone. An error means that the
// command gave no verdict; if ctx ended, the log is still written.
func (r Runner) Run(ctx context.Context, argv []string, log string) (Result, error) {
	result := Result{ExitCode: -1}
	launch := r.Launch
	if launch == nil {
		launch = proc.Run
	}
	var runErr error
	var output *gate
	err := disk.Write(log, func(file io.Writer) error {
		capped := newCapped(file)
		masked := r.Secrets.Writer(capped)
		output = &gate{out: masked}
		begin := time.Now()
		runErr = launch(ctx, proc.Spec{
			Argv: slices.Concat(r.Sandbox, []string{"/bin/sh", "-c", `printf '` + started + `'; exec "$@"`, "sh"}, argv),
			Dir:  r.Dir, Env: r.Env, Stdout: output, Stderr: output,
		})
		result.Duration = time.Since(begin)
		return errors.Join(masked.Close(), capped.Close())
	})
	code, exited := proc.ExitCode(runErr)
	switch {
	case err != nil:
		return result, err
	case !exited:
		return result, runErr
	case !output.open:
		return result, fault.New(fault.SandboxUnavailable, "the sandbox did not start %s (exit %d): %s", proc.Quote(argv[0]), code, bytes.TrimSpace(output.before))
	}
	result.ExitCode = code
	return result, nil
}

// gate passes on what follows the started line, and keeps what the sandbox said before it.
type gate struct {
	out    io.Writer
	before []byte
	open   bool
}

func (g *gate) Write(p []byte) (int, error) {
	if g.open {
		return g.out.Write(p)
	}
	const keep = 16 << 10
	g.before = append(g.before[max(0, len(g.before)-keep):], p...)
	_, after, found := bytes.Cut(g.before, []byte(started))
	g.open = found
	if !found {
		return len(p), nil
	}
	_, err := g.out.Write(after)
	return len(p), err
}
