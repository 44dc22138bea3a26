package main

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"litectrl/cmd/litectrl/render"
	"litectrl/controller/history"
	"litectrl/internal/fault"
	"litectrl/state"
)

const aboutRUN = "\n\nRUN is a run id, a unique start of one, or a task id. A task id means its newest\nrun in the repository at hand, or else its newest run anywhere."

// withHistory gives a command the stored runs and its RUN argument, if it has one.
func (a *app) withHistory(command *cobra.Command, work func(ctx context.Context, stored *history.History, name string) error) *cobra.Command {
	command.Args = cobra.NoArgs
	if strings.Contains(command.Use, " RUN") {
		command.Long = cmp.Or(command.Long, command.Short+".") + aboutRUN
		command.ValidArgsFunction = a.completeRun
		repoFlag(command, &a.repo)
		command.Args = func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return fault.New(fault.InvalidUsage, "%s takes one run or task id", command.Name()).WithHint("`litectrl list` shows the runs")
			}
			return nil
		}
	}
	command.RunE = func(command *cobra.Command, args []string) error {
		stored, err := history.Open(a.machine.StatePath, a.repo)
		if err != nil {
			return err
		}
		defer stored.Close()
		if err = work(command.Context(), stored, strings.Join(args, "")); err != nil && a.stdout.Lost == nil {
			return fault.From(err)
		}
		return nil // main speaks of output that was lost
	}
	return command
}

func (a *app) completeRun(command *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	if len(args) > 0 || a.readMachineFlags(command.Flags()) != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	if stored, err := history.Open(a.machine.StatePath, a.repo); err == nil {
		defer stored.Close()
		runs, _ := stored.List()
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
		Example: "  litectrl list\n  litectrl list --task bump-deps --status READY --json",
	}
	a.jsonFlag(command, "an array")
	task := command.Flags().String("task", "", "list only the runs of the task with this `id`")
	status := command.Flags().String("status", "", "list only the runs with this `status`, such as READY, or this reason")
	return a.withHistory(command, func(_ context.Context, stored *history.History, _ string) error {
		runs, err := stored.List()
		all := len(runs)
		runs = slices.DeleteFunc(runs, func(run history.Entry) bool {
			return *task != "" && run.TaskID != *task || *status != "" && !strings.EqualFold(run.Status, *status) && !strings.EqualFold(string(run.Reason), *status)
		})
		switch {
		case err != nil:
			return err
		case a.json && !a.stdout.Terminal:
			// Indenting thousands of runs takes longer than reading them.
			a.stdout.Printf("%s", render.JSON(runs, ""))
			return nil
		case a.json:
			a.printJSON(runs)
			return nil
		case all == 0:
			a.stderr.Printf("No runs yet. `litectrl init --help` shows how to write a task.\n")
			return nil
		}
		return a.stdout.Runs(runs)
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
	return a.withHistory(command, func(ctx context.Context, stored *history.History, name string) error {
		run, err := stored.Show(ctx, name)
		switch {
		case err != nil:
			return err
		case a.json:
			a.printJSON(run.Result)
		case *asMarkdown:
			a.stdout.Printf("%s", render.Markdown(ctx, run))
		default:
			a.stdout.Summary(ctx, run.Result)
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
	return a.withHistory(command, func(ctx context.Context, stored *history.History, name string) error {
		return stored.Events(ctx, name, *follow, func(event state.Event) error {
			_, err := a.stdout.Write([]byte(render.JSON(event, "")))
			return err
		})
	})
}

func (a *app) diffCommand() *cobra.Command {
	return a.withHistory(&cobra.Command{
		Use: "diff RUN", Short: "Print a run's patch",
		Example: "  litectrl diff retry-uploads\n  litectrl diff retry-uploads > fix.diff    # byte for byte, for git apply",
	}, func(ctx context.Context, stored *history.History, name string) error {
		patch, err := stored.Patch(ctx, name)
		if err != nil {
			return err
		}
		return a.stdout.Patch(patch)
	})
}

func (a *app) reportCommand() *cobra.Command {
	return a.withHistory(&cobra.Command{
		Use: "report RUN", Short: "Print a run as one self-contained HTML page",
		Example: "  litectrl report retry-uploads > report.html",
	}, func(ctx context.Context, stored *history.History, name string) error {
		run, err := stored.Show(ctx, name)
		if err != nil {
			return err
		}
		var events []state.Event
		err = stored.Events(ctx, string(run.RunID), false, func(event state.Event) error {
			events = append(events, event)
			return nil
		})
		if err != nil {
			return err
		}
		return render.Report(ctx, a.stdout, run, events)
	})
}
