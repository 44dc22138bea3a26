package main

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"litectrl/cmd/litectrl/render"
	"litectrl/controller/history"
	"litectrl/internal/fault"
)

func (a *app) gcCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "gc", Short: "Remove old workspaces and unused tool caches",
		Long: `Removes the workspaces of old runs with their worktree registrations, orphans,
released workspaces and unused tool caches. It keeps records, patches and logs,
and spares live runs and workspaces that someone has edited.`,
		Example: "  litectrl gc --dry-run\n  litectrl gc --older-than 36h",
	}
	olderThan := command.Flags().String("older-than", "14d", "remove what is older than this `age`, such as 14d or 36h")
	dryRun := command.Flags().Bool("dry-run", false, "only say what would be removed")
	a.jsonFlag(command, "an array")
	return a.withHistory(command, func(ctx context.Context, stored *history.History, _ string) error {
		age, err := parseAge(*olderThan)
		if err != nil {
			return err
		}
		removals, err := stored.GC(ctx, a.machine, age, *dryRun)
		if a.json && removals != nil {
			a.printJSON(removals)
			return err
		}
		verb := "removed"
		if *dryRun {
			verb = "would remove"
		}
		for _, thing := range removals {
			if thing.Spared != "" {
				a.stdout.Printf("kept %s %s: %s\n", thing.Kind, render.Line(thing.Path), render.Line(string(thing.Spared)))
			} else {
				a.stdout.Printf("%s %s %s\n", verb, thing.Kind, render.Line(thing.Path))
			}
		}
		if len(removals) == 0 && err == nil {
			a.stdout.Printf("Nothing to remove that is older than %s.\n", render.Line(*olderThan))
		}
		return err
	})
}

// parseAge adds days to Go's durations.
func parseAge(text string) (time.Duration, error) {
	age, err := time.ParseDuration(text)
	if days, ok := strings.CutSuffix(text, "d"); ok {
		var n uint64
		n, err = strconv.ParseUint(days, 10, 16)
		age = time.Duration(n) * 24 * time.Hour
	}
	if err != nil || age < 0 {
		return 0, fault.New(fault.InvalidUsage, "--older-than %q is an invalid age", text).WithHint("give a number with a unit, such as 14d, 36h or 0s")
	}
	return age, nil
}

func (a *app) doctorCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "doctor", Short: "Check that this machine can run a task",
		Long:    "Checks git, Codex, the login, quota, sandbox, state and disk. It spends no tokens.",
		Example: "  litectrl doctor\n  env -i HOME=\"$HOME\" PATH=/usr/bin:/bin \"$(which litectrl)\" doctor    # as cron would",
		Args:    cobra.NoArgs,
		Run: func(command *cobra.Command, _ []string) {
			findings := history.Doctor(command.Context(), a.machine)
			for _, finding := range findings {
				if code := fault.Reason(finding.Reason).ExitCode(); !finding.OK && a.exitCode != fault.ExitMachine {
					a.exitCode = code
				}
			}
			if a.json {
				a.printJSON(findings)
				return
			}
			a.stdout.Findings(findings)
		},
	}
	a.jsonFlag(command, "an array")
	return command
}
