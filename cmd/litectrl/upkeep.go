package main

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"litectrl/controller"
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
	olderThan := command.Flags().String("older-than", "14d", "the `age` from which things go, such as 14d or 36h")
	dryRun := command.Flags().Bool("dry-run", false, "only say what would be removed")
	a.jsonFlag(command, "an array")
	return a.withHistory(command, func(ctx context.Context, history *controller.History, _ string) error {
		age, err := parseAge(*olderThan)
		if err != nil {
			return err
		}
		swept, err := history.GC(ctx, a.machine, age, *dryRun)
		if a.json && swept != nil {
			a.printJSON(swept)
			return err
		}
		verb := "removed"
		if *dryRun {
			verb = "would remove"
		}
		for _, thing := range swept {
			if thing.Spared != "" {
				a.stdout.printf("kept %s %s: %s\n", thing.Kind, line(thing.Path), line(string(thing.Spared)))
			} else {
				a.stdout.printf("%s %s %s\n", verb, thing.Kind, line(thing.Path))
			}
		}
		if len(swept) == 0 && err == nil {
			a.stdout.printf("Nothing to remove that is older than %s.\n", line(*olderThan))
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
		return 0, fault.New(fault.InvalidUsage, "--older-than is %q, which is no age", text).WithHint("give a number with a unit, such as 14d, 36h or 0s")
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
			findings := controller.Doctor(command.Context(), a.machine)
			for _, finding := range findings {
				if code := fault.Reason(finding.Reason).ExitCode(); !finding.OK && a.exitCode != fault.ExitMachine {
					a.exitCode = code
				}
			}
			if a.json {
				a.printJSON(findings)
				return
			}
			for _, finding := range findings {
				mark := a.stdout.paint(green, "ok  ")
				if !finding.OK {
					mark = a.stdout.paint(red, "FAIL")
				}
				a.stdout.printf("%s %-8s %s\n", mark, finding.Check, line(finding.Detail))
				if finding.Hint != "" {
					a.stdout.printf("%14s%s\n", "mend: ", line(string(finding.Hint)))
				}
			}
		},
	}
	a.jsonFlag(command, "an array")
	return command
}
