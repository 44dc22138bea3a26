package main

import (
	"os"
	"path/filepath"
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
	root.PersistentPreRunE = func(command *cobra.Command, _ []string) error { return a.readMachineFlags(command.Flags()) }

	flags := root.PersistentFlags()
	flags.StringVar(&a.machine.StatePath, "state-path", a.machine.StatePath, "the state `file`; evidence lives beside it")
	flags.StringVar(&a.machine.WorkspaceRoot, "workspace-root", a.machine.WorkspaceRoot, "the `directory` for workspaces and tool caches")
	flags.StringVar(&a.machine.CodexBin, "codex-bin", a.machine.CodexBin, "the Codex `program`")
	flags.Float64Var(&a.machine.MaxQuotaPercent, "max-quota-used-percent", a.machine.MaxQuotaPercent, "start no turn when a usage window is this `percent` full")
	flags.Int64Var(&a.machine.MaxDailyTokens, "max-daily-tokens", 0, "start no turn once the runs of the last 24 hours have used this `number` of tokens")
	flags.StringArrayVar(&a.machine.AllowRead, "allow-read", nil, "one more `path` that all commands can read, the model's too; repeatable")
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
			Run:     func(*cobra.Command, []string) { a.stdout.Printf("%s", taskspec.Schema) },
		},
		&cobra.Command{
			Use: "version", Short: "Print the version", Args: cobra.NoArgs,
			Run: func(*cobra.Command, []string) {
				a.stdout.Printf("litectrl %s (%s/%s), state format %d, tested with Codex %s and %s\n",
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

// readMachineFlags fills the machine's flags from the environment, and checks them.
func (a *app) readMachineFlags(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		for _, name := range flag.Annotations[fromEnv] {
			values := []string{os.Getenv(name)}
			if flag.Value.Type() == "stringArray" {
				values = filepath.SplitList(values[0])
			}
			for _, value := range values {
				if value != "" && !flag.Changed && flag.Value.Set(value) != nil {
					err = fault.New(fault.InvalidUsage, "%s is %q, which is not a valid %s", name, value, flag.Value.Type()).WithHint("set it as you would --%s", flag.Name)
				}
			}
		}
	})
	if err != nil {
		return err
	}
	if percent := a.machine.MaxQuotaPercent; !(percent >= 0 && percent <= 100) {
		return fault.New(fault.InvalidUsage, "--max-quota-used-percent is %g", percent).WithHint("give a number from 0 to 100")
	}
	if flags.Changed("max-daily-tokens") && a.machine.MaxDailyTokens == 0 || a.machine.MaxDailyTokens < 0 {
		return fault.New(fault.InvalidUsage, "--max-daily-tokens is %d", a.machine.MaxDailyTokens).WithHint("give a number above 0, or leave it out for no limit")
	}
	for i, path := range a.machine.AllowRead {
		a.machine.AllowRead[i], _ = filepath.Abs(expandHome(path))
		if path == "" || !disk.Exists(a.machine.AllowRead[i]) {
			return fault.New(fault.InvalidUsage, "--allow-read names %q, which does not exist", path).WithHint("name a file or a directory")
		}
	}
	for _, path := range []*string{&a.machine.StatePath, &a.machine.WorkspaceRoot} {
		if *path == "" {
			return fault.New(fault.StateUnusable, "there is no home directory to keep the state and workspaces in").
				WithHint("set HOME, or give --state-path and --workspace-root")
		}
		*path = disk.Resolve(expandHome(*path))
	}
	return nil
}

// expandHome expands a tilde, which neither systemd nor --flag=~/x does.
func expandHome(path string) string {
	if rest, ok := strings.CutPrefix(path+"/", "~/"); ok && os.Getenv("HOME") != "" {
		return filepath.Join(os.Getenv("HOME"), rest)
	}
	return path
}

func (a *app) jsonFlag(command *cobra.Command, what string) {
	command.Flags().BoolVar(&a.json, "json", false, "print "+what+" as JSON")
}

func repoFlag(command *cobra.Command, repo *string) {
	command.Flags().StringVar(repo, "repo", ".", "a `directory` inside the repository")
	_ = command.MarkFlagDirname("repo")
}
