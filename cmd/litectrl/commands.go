package main

import (
	"os"
	"runtime"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"litectrl/appserver"
	"litectrl/internal/disk"
	"litectrl/internal/fault"
	"litectrl/state"
	"litectrl/taskspec"
)

// givesResult annotates the commands that print a JSON result whatever happens.
const givesResult = "result"

// fromEnv annotates the flags that also read LITECTRL_<NAME>.
const fromEnv = "env"

func (a *app) commands() *cobra.Command {
	root := a.runCommand()
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetUsageTemplate(strings.ReplaceAll(root.UsageTemplate(), ".FlagUsages ", ".FlagUsagesWrapped 80 "))
	root.Version = version
	root.SetVersionTemplate("litectrl {{.Version}}\n")
	root.PersistentPreRunE = func(command *cobra.Command, _ []string) error { return a.settle(command.Flags()) }

	flags := root.PersistentFlags()
	flags.StringVar(&a.machine.StatePath, "state-path", a.machine.StatePath, "the state `file`; evidence lives beside it")
	flags.StringVar(&a.machine.WorkspaceRoot, "workspace-root", a.machine.WorkspaceRoot, "the `directory` for workspaces and tool caches")
	flags.StringVar(&a.machine.CodexBin, "codex-bin", a.machine.CodexBin, "the Codex `program`")
	flags.Float64Var(&a.machine.MaxQuotaPercent, "max-quota-used-percent", a.machine.MaxQuotaPercent, "start no turn when a usage window is this `percent` full")
	flags.BoolVar(&a.machine.ExternalSandbox, "external-sandbox", false, "use no sandbox, because this container or VM is one")
	flags.VisitAll(func(flag *pflag.Flag) {
		flag.Annotations = map[string][]string{fromEnv: {"LITECTRL_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))}}
	})

	root.AddCommand(
		a.initCommand(), a.checkCommand(), a.listCommand(), a.showCommand(), a.eventsCommand(), a.diffCommand(),
		a.applyCommand(), a.reportCommand(), a.gcCommand(), a.doctorCommand(), a.demoCommand(),
		&cobra.Command{
			Use: "schema", Short: "Print the JSON Schema of a task file", Args: cobra.NoArgs,
			Example: `  litectrl schema > task.schema.json    # then "$schema": "task.schema.json"`,
			Run:     func(*cobra.Command, []string) { a.stdout.printf("%s", taskspec.Schema) },
		},
		&cobra.Command{
			Use: "version", Short: "Print the version", Args: cobra.NoArgs,
			Run: func(*cobra.Command, []string) {
				a.stdout.printf("litectrl %s (%s/%s), state format %d, tested with Codex %s and %s\n",
					version, runtime.GOOS, runtime.GOARCH, state.Format, appserver.OldestVersion, appserver.NewestTested)
			},
		},
	)
	// Left alone, cobra answers an unknown shell with its help and exit 0, which a profile would then source.
	root.InitDefaultCompletionCmd()
	completion, _, _ := root.Find([]string{"completion"})
	completion.Args = cobra.ArbitraryArgs
	completion.RunE = func(*cobra.Command, []string) error {
		return fault.New(fault.InvalidUsage, "completion takes one of bash, zsh, fish and powershell").WithHint("for example: source <(litectrl completion bash)")
	}
	return root
}

// settle fills the machine's flags from the environment, and checks them.
func (a *app) settle(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		for _, name := range flag.Annotations[fromEnv] {
			if value := os.Getenv(name); value != "" && !flag.Changed && flag.Value.Set(value) != nil {
				err = fault.New(fault.InvalidUsage, "%s is %q, which is no %s", name, value, flag.Value.Type()).WithHint("set it as you would --%s", flag.Name)
			}
		}
	})
	if err != nil {
		return err
	}
	if percent := a.machine.MaxQuotaPercent; !(percent >= 0 && percent <= 100) {
		return fault.New(fault.InvalidUsage, "--max-quota-used-percent is %g", percent).WithHint("give a number from 0 to 100")
	}
	for _, path := range []*string{&a.machine.StatePath, &a.machine.WorkspaceRoot} {
		if *path == "" {
			return fault.New(fault.StateUnusable, "there is no home directory to keep the state and workspaces in").
				WithHint("set HOME, or give --state-path and --workspace-root")
		}
		// Neither systemd nor --flag=~/x expands a tilde, and the state must not depend on the directory.
		if rest, ok := strings.CutPrefix(*path, "~/"); ok && os.Getenv("HOME") != "" {
			*path = os.Getenv("HOME") + "/" + rest
		}
		*path = disk.Resolve(*path)
	}
	return nil
}

func (a *app) jsonFlag(command *cobra.Command, what string) {
	command.Flags().BoolVar(&a.json, "json", false, "print "+what+" as JSON")
}

func repoFlag(command *cobra.Command, repo *string) {
	command.Flags().StringVar(repo, "repo", ".", "a `directory` inside the repository")
	_ = command.MarkFlagDirname("repo")
}
