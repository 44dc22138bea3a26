package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"litectrl/controller"
	"litectrl/internal/fault"
	"litectrl/state"
)

const aboutRUN = "\n\nRUN is a run id, a unique start of one, or a task id (its newest run)."

// withHistory gives a command the stored runs and its RUN argument, if it has one.
func (a *app) withHistory(command *cobra.Command, work func(ctx context.Context, history *controller.History, name string) error) *cobra.Command {
	command.Args = cobra.NoArgs
	if strings.Contains(command.Use, " RUN") {
		command.Long = cmp.Or(command.Long, command.Short+".") + aboutRUN
		command.ValidArgsFunction = a.completeRun
		command.Args = func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return fault.New(fault.InvalidUsage, "%s takes one run or task id", command.Name()).WithHint("`litectrl list` shows the runs")
			}
			return nil
		}
	}
	command.RunE = func(command *cobra.Command, args []string) error {
		history, err := controller.OpenHistory(a.machine.StatePath)
		if err != nil {
			return err
		}
		defer history.Close()
		if err = work(command.Context(), history, strings.Join(args, "")); err != nil && a.stdout.lost == nil {
			return fault.From(err)
		}
		return nil // main speaks of output that was lost
	}
	return command
}

func (a *app) completeRun(command *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	if len(args) > 0 || a.settle(command.Flags()) != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	if history, err := controller.OpenHistory(a.machine.StatePath); err == nil {
		defer history.Close()
		runs, _ := history.List()
		for _, run := range runs[:min(100, len(runs))] {
			if !slices.Contains(names, run.TaskID) {
				names = append(names, run.TaskID)
			}
			names = append(names, run.RunID+"\t"+run.TaskID+" "+run.Status)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

func (a *app) listCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "list", Short: "List the runs, newest first",
		Long: `Lists the runs, newest first. Besides READY and STOPPED, a run can be RUNNING,
WAITING (the same command goes on later) or CRASHED (the same command recovers it).`,
		Example: "  litectrl list\n  litectrl list --json | jq '.[] | select(.status == \"READY\")'",
	}
	a.jsonFlag(command, "an array")
	return a.withHistory(command, func(_ context.Context, history *controller.History, _ string) error {
		runs, err := history.List()
		switch {
		case err != nil:
			return err
		case a.json && !a.stdout.terminal:
			// Indenting thousands of runs takes longer than reading them.
			a.stdout.printf("%s", jsonText(runs, ""))
			return nil
		case a.json:
			a.printJSON(runs)
			return nil
		case len(runs) == 0:
			a.stderr.printf("No runs yet. `litectrl init --help` shows how to write a task.\n")
			return nil
		}
		taskWidth, verdictWidth := len("TASK"), len("STATUS")
		for _, run := range runs {
			taskWidth, verdictWidth = max(taskWidth, len(run.TaskID)), max(verdictWidth, len(verdict(run.Status, run.Reason)))
		}
		out := bufio.NewWriter(a.stdout)
		row := func(id, task, status string, with style, tokens, updated string) {
			_, _ = fmt.Fprintf(out, "%-8.8s  %-*s  %s  %9s  %s\n", id, taskWidth, task, a.stdout.paint(with, fmt.Sprintf("%-*s", verdictWidth, status)), tokens, updated)
		}
		row("RUN", "TASK", "STATUS", normal, "TOKENS", "UPDATED")
		for _, run := range runs {
			row(run.RunID, run.TaskID, verdict(run.Status, run.Reason), verdictStyle(run.Status, run.State.Final()), commas(run.TotalTokens), humanize.Time(run.Updated))
		}
		return out.Flush()
	})
}

func (a *app) showCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "show RUN", Short: "Show a run's result",
		Example: "  litectrl show retry-uploads\n  litectrl show 3f2a --markdown >> \"$GITHUB_STEP_SUMMARY\"",
	}
	a.jsonFlag(command, "the result")
	asMarkdown := command.Flags().Bool("markdown", false, "print Markdown for a pull request or job summary")
	command.MarkFlagsMutuallyExclusive("json", "markdown")
	return a.withHistory(command, func(ctx context.Context, history *controller.History, name string) error {
		run, err := history.Show(name)
		switch {
		case err != nil:
			return err
		case a.json:
			a.printJSON(run.Result)
		case *asMarkdown:
			a.stdout.printf("%s", markdown(ctx, run))
		default:
			a.stdout.summary(ctx, run.Result)
		}
		return nil
	})
}

func (a *app) eventsCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "events RUN", Short: "Print a run's events as JSON lines",
		Example: "  litectrl events retry-uploads --follow | jq -r .message",
	}
	a.jsonFlag(command, "each event (the default)")
	follow := command.Flags().BoolP("follow", "f", false, "go on for as long as the run is live")
	return a.withHistory(command, func(ctx context.Context, history *controller.History, name string) error {
		return history.Events(ctx, name, *follow, func(event state.Event) error {
			_, err := a.stdout.Write([]byte(jsonText(event, "")))
			return err
		})
	})
}

func (a *app) diffCommand() *cobra.Command {
	return a.withHistory(&cobra.Command{
		Use: "diff RUN", Short: "Print a run's patch",
		Example: "  litectrl diff retry-uploads\n  litectrl diff retry-uploads > fix.diff    # byte for byte, for git apply",
	}, func(_ context.Context, history *controller.History, name string) error {
		patch, err := history.Patch(name)
		if err != nil {
			return err
		}
		return a.stdout.patch(patch)
	})
}
