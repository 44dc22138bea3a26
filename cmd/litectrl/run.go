package main

import (
	"bytes"
	"context"
	"io"
	"os"

	"github.com/spf13/cobra"

	"litectrl/cmd/litectrl/render"
	"litectrl/controller"
	"litectrl/controller/history"
	"litectrl/internal/fault"
	"litectrl/taskspec"
)

// call holds the flags that a run and a check share.
type call struct {
	controller.Request
	task  string
	quiet bool
}

func (a *app) callFlags(command *cobra.Command) *call {
	c := &call{}
	command.Annotations = map[string]string{givesResult: "yes"}
	flags := command.Flags()
	flags.StringVar(&c.task, "task", "", "the task `file`, or - for standard input")
	repoFlag(command, &c.Repo)
	flags.StringVar(&c.Base, "base", "", "use this local `revision` as the task's base_sha")
	flags.BoolVar(&c.Release, "release", false, "give the workspace up for reuse once the evidence is stored")
	flags.BoolVar(&c.quiet, "quiet", false, "print no progress")
	flags.BoolVar(&a.json, "json", false, "print the result as JSON on a terminal too")
	_ = command.MarkFlagFilename("task", "json")
	return c
}

func (a *app) runCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "litectrl --task FILE [--repo DIR]",
		Short: "Run one bounded Codex task, and answer READY or STOPPED",
		Long: `litectrl runs one bounded Codex task in a worktree of its own, audits the
changes, runs your checks itself, and answers READY or STOPPED. The same command
continues an interrupted run or prints the stored result; it never pays twice.

Exit codes: 0 READY, 1 stopped for good, 2 bad call or task, 3 the machine needs
a fix, 75 try again later. Each global flag also reads LITECTRL_<NAME>.`,
		Example: `  litectrl init --goal "Fix the flaky test" --write "upload/**" -o task.json
  litectrl --task task.json --dry-run     # check everything, spend nothing
  litectrl --task task.json               # run it
  litectrl --task nightly.json --base origin/main --release`,
	}
	c := a.callFlags(command)
	command.Flags().StringVar(&c.From, "from", "", "start from the patch of the finished run with this `id`")
	dryRun := command.Flags().Bool("dry-run", false, "do the preflight, print the plan, and record nothing")
	command.RunE = func(command *cobra.Command, _ []string) error {
		if command.Flags().NFlag() == 0 && !a.wantsJSON() {
			a.exitCode = fault.ExitUsage
			return command.Help()
		}
		if err := c.readTask(command.Context()); err != nil {
			return err
		}
		return a.perform(command, c, func(ctx context.Context, progress *render.Progress) *controller.Result {
			if !*dryRun {
				return controller.Run(ctx, c.Request)
			}
			plan, stopped := controller.DryRun(ctx, c.Request)
			progress.Stop()
			if plan != nil && a.wantsJSON() {
				a.printJSON(plan)
			} else if plan != nil {
				a.stdout.Plan(plan)
			}
			return stopped
		})
	}
	return command
}

func (a *app) checkCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "check {RUN | --task FILE --patch FILE}",
		Short: "Judge a patch as a run would, with no model and no login",
		Long: `Applies a patch to a fresh worktree of the task's base, then runs the task's
set-up, audit and verification. Each check is a new run that "apply" accepts.
With RUN, the task and the patch are that run's, and --base merges the patch
three-way onto another commit.` + aboutRUN,
		Example: `  litectrl check retry-uploads --base origin/main
  litectrl check --task task.json --patch fix.diff
  litectrl diff retry-uploads | litectrl check --task task.json --patch -`,
		Args: cobra.MaximumNArgs(1), ValidArgsFunction: a.completeRun,
	}
	c := a.callFlags(command)
	name := command.Flags().String("patch", "", "the patch `file`, or - for standard input")
	command.RunE = func(command *cobra.Command, args []string) error {
		if len(args) == 1 {
			return a.checkStored(command, c, args[0])
		}
		if *name == "-" && c.task == "-" {
			return fault.New(fault.InvalidUsage, "the task and the patch cannot both come from standard input").WithHint("give one of them as a file")
		}
		patch, err := openInput(command.Context(), "patch", *name)
		if err != nil {
			return err
		}
		defer patch.Close()
		if err := c.readTask(command.Context()); err != nil {
			return err
		}
		return a.perform(command, c, func(ctx context.Context, _ *render.Progress) *controller.Result {
			return controller.Check(ctx, c.Request, patch)
		})
	}
	return command
}

func (a *app) checkStored(command *cobra.Command, c *call, name string) error {
	if command.Flags().Changed("task") || command.Flags().Changed("patch") {
		return fault.New(fault.InvalidUsage, "check takes either a run or --task with --patch").WithHint("leave out %q, or the two flags", name)
	}
	runs, err := history.Open(a.machine.StatePath, c.Repo)
	if err != nil {
		return err
	}
	defer runs.Close()
	if !command.Flags().Changed("repo") {
		c.Repo = ""
	}
	return a.perform(command, c, func(ctx context.Context, _ *render.Progress) *controller.Result {
		return runs.Check(ctx, name, c.Request)
	})
}

func (c *call) readTask(ctx context.Context) error {
	task, err := openInput(ctx, "task", c.task)
	if err != nil {
		return err
	}
	defer task.Close()
	content, err := io.ReadAll(io.LimitReader(task, taskspec.MaxSize+1))
	if err != nil {
		return fault.Or(err, fault.New(fault.InvalidUsage, "read the task: %v", err).WithHint("give --task a JSON file"))
	}
	c.Task = bytes.NewReader(content)
	return nil
}

// perform shows the work's progress, and prints its result, if it has one.
func (a *app) perform(command *cobra.Command, c *call, work func(context.Context, *render.Progress) *controller.Result) error {
	ctx := command.Context()
	for flag, value := range map[string]string{"base": c.Base, "from": c.From} {
		if command.Flags().Changed(flag) && value == "" {
			return fault.New(fault.InvalidUsage, "--%s is empty", flag).WithHint("give it a value, or leave it out")
		}
	}
	progress := render.StartProgress(a.stderr, c.quiet)
	c.Machine, c.Observe = a.machine, progress.Observe
	result := work(ctx, progress)
	progress.Stop()
	if result == nil {
		return nil
	}
	a.exitCode = result.ExitCode
	if !a.wantsJSON() {
		a.stdout.Summary(context.WithoutCancel(ctx), result)
		return nil
	}
	a.printJSON(result)
	if !c.quiet && !result.Ready() {
		a.stderr.Stop(string(result.Reason)+": "+result.Message, string(result.Hint))
	}
	return nil
}

// openInput opens a file or standard input. A signal ends a read that waits for a writer.
func openInput(ctx context.Context, flag, name string) (io.ReadCloser, error) {
	if name == "" {
		return nil, fault.New(fault.InvalidUsage, "--%s is missing", flag).WithHint("give --%s FILE; `litectrl --help` shows examples", flag)
	}
	file := os.Stdin
	if name != "-" {
		var err error
		if file, err = os.Open(name); err != nil {
			return nil, fault.New(fault.InvalidUsage, "--%s: %v", flag, err).WithHint("name a readable file, or - for standard input")
		}
	}
	if info, err := file.Stat(); err == nil && info.IsDir() {
		return nil, fault.New(fault.InvalidUsage, "--%s: %s is a directory", flag, name).WithHint("name a file, or - for standard input")
	}
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { writer.CloseWithError(context.Cause(ctx)) })
	go func() {
		defer file.Close()
		_, err := io.Copy(writer, file)
		writer.CloseWithError(err)
	}()
	return reader, nil
}
