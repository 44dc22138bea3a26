package main

import (
	"bytes"
	"context"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"litectrl/controller"
	"litectrl/internal/fault"
	"litectrl/internal/proc"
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
	dryRun := command.Flags().Bool("dry-run", false, "do the preflight, print the plan, and record nothing")
	command.RunE = func(command *cobra.Command, _ []string) error {
		if command.Flags().NFlag() == 0 && !a.wantsJSON() {
			a.exitCode = fault.ExitUsage
			return command.Help()
		}
		return a.perform(command, c, func(ctx context.Context, progress *progress) *controller.Result {
			if !*dryRun {
				return controller.Run(ctx, c.Request)
			}
			plan, stopped := controller.DryRun(ctx, c.Request)
			if progress.stop(); plan != nil {
				a.printPlan(plan)
			}
			return stopped
		})
	}
	return command
}

func (a *app) checkCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "check --task FILE --patch FILE",
		Short: "Judge a patch as a run would, with no model and no login",
		Long: `Applies a patch to a fresh worktree of the task's base, then runs the task's
set-up, audit and verification. Each check is a new run that "apply" accepts.`,
		Example: `  litectrl check --task task.json --patch fix.diff
  litectrl diff retry-uploads | litectrl check --task task.json --patch -`,
		Args: cobra.NoArgs,
	}
	c := a.callFlags(command)
	name := command.Flags().String("patch", "", "the patch `file`, or - for standard input")
	command.RunE = func(command *cobra.Command, _ []string) error {
		if *name == "-" && c.task == "-" {
			return fault.New(fault.InvalidUsage, "the task and the patch cannot both come from standard input").WithHint("give one of them as a file")
		}
		patch, err := openInput(command.Context(), "patch", *name)
		if err != nil {
			return err
		}
		defer patch.Close()
		return a.perform(command, c, func(ctx context.Context, _ *progress) *controller.Result {
			return controller.Check(ctx, c.Request, patch)
		})
	}
	return command
}

// perform reads the task, shows the work's progress, and prints its result, if it has one.
func (a *app) perform(command *cobra.Command, c *call, work func(context.Context, *progress) *controller.Result) error {
	ctx := command.Context()
	if command.Flags().Changed("base") && c.Base == "" {
		return fault.New(fault.InvalidUsage, "--base is empty").WithHint("give it a branch, tag or commit, or leave it out")
	}
	task, err := openInput(ctx, "task", c.task)
	if err != nil {
		return err
	}
	defer task.Close()
	content, err := io.ReadAll(io.LimitReader(task, taskspec.MaxSize+1))
	if err != nil {
		return fault.Or(err, fault.New(fault.InvalidUsage, "read the task: %v", err).WithHint("give --task a JSON file"))
	}

	progress := startProgress(a.stderr, c.quiet)
	c.Machine, c.Task, c.Observe = a.machine, bytes.NewReader(content), progress.observe
	result := work(ctx, progress)
	if progress.stop(); result == nil {
		return nil
	}
	a.exitCode = result.ExitCode
	if !a.wantsJSON() {
		a.stdout.summary(context.WithoutCancel(ctx), result)
		return nil
	}
	a.printJSON(result)
	if !c.quiet && !result.Ready() {
		a.stderr.stop(string(result.Reason)+": "+result.Message, string(result.Hint))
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

func (a *app) printPlan(plan *controller.Plan) {
	if a.wantsJSON() {
		a.printJSON(plan)
		return
	}
	s := a.stdout
	s.printf("%s  run %s of task %s at %.12s\n\n", s.paint(bold, "PLAN"), plan.RunID, plan.TaskID, plan.BaseSHA)
	s.field("model", "%s, Codex %s", string(plan.Model), plan.CodexVersion)
	s.field("limits", "%s tokens, %g minutes, %d repairs", commas(plan.Limits.TokenBudget), plan.Limits.MaxRuntimeMinutes, plan.Limits.MaxRepairs)
	s.field("sandbox", "%s", plan.Sandbox)
	for _, argv := range plan.Setup {
		s.field("setup", "%s", proc.Quote(argv...))
	}
	if plan.Baseline != "" {
		s.field("baseline", "%s", string(plan.Baseline))
	}
	for _, argv := range plan.Verify {
		s.field("verify", "%s", proc.Quote(argv...))
	}
	s.printf("\n")
	s.quoted(strings.TrimSpace(plan.Prompt))
	s.printf("\nThe preflight passed. Run the same command without --dry-run to start.\n")
}
