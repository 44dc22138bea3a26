// Command litectrl runs one bounded Codex task and answers READY or STOPPED.
// This package owns flags, subcommands and exit codes. Only it and render print.
package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"litectrl/cmd/litectrl/render"
	"litectrl/controller"
	"litectrl/controller/workspace"
	"litectrl/internal/fault"
	"litectrl/internal/proc"
)

// version is stamped in by "make".
var version = "dev"

func main() {
	if args := os.Args[1:]; len(args) == 3 && args[0] == proc.ReapCommand {
		// litectrl has died, and this is its watchdog.
		if proc.Reap(args[1]) != nil || workspace.Reclaim(args[2]) != nil {
			os.Exit(fault.ExitMachine)
		}
		return
	}
	os.Exit(newApp().main(withSignals(), os.Args[1:]))
}

// withSignals returns a context that SIGINT, SIGTERM and SIGHUP cancel.
func withSignals() context.Context {
	// With a handler, a closed pipe fails a write and does not end the process.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	go func() {
		received, _ := (<-signals).(syscall.Signal)
		cancel(controller.Interrupted(received))
	}()
	return ctx
}

// app holds the flags and streams that the commands share.
type app struct {
	stdout, stderr *render.Screen
	machine        controller.Machine
	json           bool
	// repo is the --repo of the commands on stored runs.
	repo     string
	exitCode int
}

func newApp() *app {
	machine := controller.DefaultMachine()
	machine.Version = version
	return &app{stdout: render.NewScreen(os.Stdout), stderr: render.NewScreen(os.Stderr), machine: machine}
}

func (a *app) main(ctx context.Context, args []string) int {
	root := a.commands()
	root.SetArgs(args)
	command, err := root.ExecuteContextC(ctx)
	// A run's exit code stays its verdict, since its result is stored. And a reader
	// such as head may have had enough.
	if lost := a.stdout.Lost; err == nil && lost != nil && command.Annotations[givesResult] == "" && !errors.Is(lost, syscall.EPIPE) {
		err = fault.New(fault.StateUnusable, "standard output is incomplete: %v", lost).WithHint("send it to a writable place with free space")
	}
	if err == nil {
		return a.exitCode
	}
	// Only cobra's errors come without a reason.
	usage := fault.New(fault.InvalidUsage, "%s", strings.Join(strings.Fields(err.Error()), " "))
	usage.Hint = "see `" + command.CommandPath() + " --help`"
	if command == root {
		usage.Hint = "a task runs with `litectrl --task FILE`; " + usage.Hint
	}
	stop := fault.From(fault.Or(err, usage))
	if command.Annotations[givesResult] != "" && a.wantsJSON() {
		a.printJSON(controller.Refusal(ctx, stop))
	}
	a.stderr.Stop(stop.Message, stop.Hint)
	return stop.ExitCode()
}

func (a *app) wantsJSON() bool { return a.json || !a.stdout.Terminal }

func (a *app) printJSON(value any) { a.stdout.Printf("%s", render.JSON(value, "  ")) }
