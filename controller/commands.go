package controller

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"litectrl/appserver"
	"litectrl/controller/confine"
	"litectrl/internal/disk"
	"litectrl/internal/fault"
	"litectrl/internal/proc"
	"litectrl/state"
	"litectrl/taskspec"
	"litectrl/verify"
)

// phase is an occasion on which the task's commands run. It names their logs.
type phase string

const (
	setupPhase     phase = "setup"
	baseSetupPhase phase = "base-setup"
	baselinePhase  phase = "baseline"
	verifyPhase    phase = "verify"
)

func (r *run) site() confine.Site {
	env := environ()
	// Each hidden path adds to the start of every sandbox, so the default
	// directory is hidden whole where it can be.
	usual := filepath.Dir(DefaultMachine().StatePath)
	site := confine.Site{
		Env: r.secretSet().Withhold(env), Repo: r.repo,
		Private: slices.Concat(r.private(), []string{usual, r.StatePath + "-wal", filepath.Dir(r.workspace.Home), appserver.Home(env)}),
		Tree:    r.workspace.Tree, Temp: r.workspace.Temp, Cache: r.cache(r.repo.Common),
	}
	if len(r.task.Setup) > 0 {
		site.Needed = append(site.Needed, site.Cache)
	}
	if r.codex != nil {
		site.Needed = append(site.Needed, r.codex.Root)
	}
	return site
}

// confined reports whether set-up and verification run in Codex's sandbox.
func (r *run) confined() bool { return !r.ExternalSandbox && r.task.Sandbox != taskspec.Off }

func (r *run) policy(when phase) (policy confine.Policy, err error) {
	site, allow := r.site(), confine.Allow(r.task.AllowPaths)
	checks := when == verifyPhase || when == baselinePhase
	switch {
	case !r.confined():
		policy = site.Open()
	case r.task.Sandbox == taskspec.Strict && checks:
		policy = site.Strict(len(r.task.Setup) > 0, allow)
	default:
		// By this gc knows which caches are in use.
		_ = os.Chtimes(r.cache(r.repo.Common), time.Time{}, time.Now())
		policy, err = site.Guarded(r.workspace.Base, allow)
	}
	if checks {
		site.ImportFromWorkspace(policy, r.workspace.Base)
	}
	return policy, err
}

func (r *run) runner(ctx context.Context, when phase) (runner verify.Runner, policy confine.Policy, err error) {
	if r.confined() {
		if err := r.readySandbox(ctx); err != nil {
			return runner, policy, err
		}
	}
	if policy, err = r.policy(when); err != nil {
		return runner, policy, err
	}
	runner = verify.Runner{Dir: r.workspace.Tree, Secrets: r.secretSet(), Env: r.secretSet().Withhold(environ(), r.task.PassEnv...)}
	if !r.confined() {
		runner.Env = append(runner.Env, policy.Env()...)
		return runner, policy, nil
	}
	sandbox := sandboxOf(policy)
	sandbox.Write = append(sandbox.Write, r.workspace.Tree)
	runner.Sandbox, runner.Env = r.codex.Confine(sandbox, policy.Env()), appserver.WithHome(runner.Env, r.sandboxHome())
	return runner, policy, nil
}

// sandboxHome is the empty Codex home of the sandbox, which needs no login.
func (r *run) sandboxHome() string { return filepath.Join(r.workspace.Home, "codex") }

// readySandbox finds Codex, and checks its version unless an app-server has told it.
func (r *run) readySandbox(ctx context.Context) error {
	if err := os.MkdirAll(r.sandboxHome(), 0o700); err != nil || r.codex != nil {
		return err
	}
	if err := r.locateCodex(); err != nil {
		return err
	}
	homeless := *r.codex
	homeless.Env = appserver.WithHome(homeless.Env, r.sandboxHome())
	version, err := homeless.Version(ctx)
	r.record.CodexVersion = cmp.Or(r.record.CodexVersion, version)
	return err
}

// runCommands runs commands in order, noting each in ran, and returns the first
// that fails. After each that passes, a check that is not nil can end the series.
func (r *run) runCommands(ctx context.Context, when phase, commands [][]string, ran *[]state.Command, check func(state.Command) error) (*state.Command, error) {
	runner, policy, err := r.runner(ctx, when)
	if err != nil {
		return nil, err
	}
	*ran = nil
	shown := r.maskCommands(commands)
	for i, argv := range commands {
		if err := r.findProgram(policy, argv[0]); err != nil {
			return nil, err
		}
		command := state.Command{Argv: shown[i], Log: r.evidenceName(fmt.Sprintf("%s-%d.log", when, i+1))}
		r.log(state.KindStep, "%s: %s", when, proc.Quote(command.Argv...))
		r.workspace.Expose()
		result, err := runner.Run(ctx, argv, r.evidence(command.Log))
		if fault.Is(err, fault.SandboxUnavailable) {
			return nil, fault.From(err).WithHint(appserver.SandboxHint)
		}
		command.ExitCode, command.DurationMS = result.ExitCode, result.Duration.Milliseconds()
		if err == nil || ctx.Err() != nil {
			*ran = append(*ran, command)
		}
		if err != nil {
			return nil, err
		}
		r.log(state.KindCommand, "%s: exit %d after %v", when, command.ExitCode, result.Duration.Round(time.Millisecond))
		if command.ExitCode != 0 {
			return &command, r.diskFault(command)
		}
		if check != nil {
			if err := check(command); err != nil {
				return nil, err
			}
		}
	}
	return nil, nil
}

// diskFault returns an error if a full disk is why the command failed.
func (r *run) diskFault(command state.Command) error {
	// A compiler that ran out of room has usually cleaned up by now.
	free, err := disk.Free(r.workspace.Tree)
	wasFull := err == nil && free < 1<<30 && strings.Contains(strings.ToLower(r.excerpt(command)), "no space left on device")
	if wasFull || disk.Full(r.workspace.Tree) {
		return fmt.Errorf("the disk of %s is full", r.workspace.Tree)
	}
	return nil
}

// excerpt is the end of a command's masked output, as a prompt gets it.
func (r *run) excerpt(command state.Command) string {
	return verify.Excerpt(r.evidence(command.Log), 8<<10)
}

// describe words a failed command.
func describe(command *state.Command) string {
	return fmt.Sprintf("%s exited with code %d", clip(proc.Quote(command.Argv...), 200), command.ExitCode)
}

var (
	deniedFile    = regexp.MustCompile(`(?i)read-only file system|permission denied|operation not permitted|\bE(ROFS|ACCES|PERM)\b`)
	deniedNetwork = regexp.MustCompile(`(?i)network is unreachable|could not resolve|name resolution|socket: operation not permitted|\bE(AI_AGAIN|NETUNREACH|CONNREFUSED)\b`)
)

// mend says what probably made a command fail, where litectrl itself may be the cause.
func (r *run) mend(command *state.Command, otherwise string) string {
	output := r.excerpt(*command)
	var causes []string
	for _, name := range r.secretSet().Names() {
		if !slices.Contains(r.task.PassEnv, name) && strings.Contains(output+proc.Quote(command.Argv...), name) {
			causes = append(causes, fmt.Sprintf("the variable %s is withheld as a secret: name it in pass_env", name))
		}
	}
	if r.confined() && r.task.Sandbox == taskspec.Strict && deniedNetwork.MatchString(output) {
		causes = append(causes, `the strict sandbox has no network, not even loopback: use "sandbox": "guarded"`)
	} else if r.confined() && deniedFile.MatchString(output) {
		causes = append(causes, "the sandbox probably denied an access: open the path in allow_paths, or pass a variable with pass_env")
	}
	if len(r.workspace.Base.Absent) > 0 {
		causes = append(causes, "submodules are empty until you run "+r.repo.Command("submodule", "update", "--init", "--recursive"))
	}
	return strings.Join(append(causes, otherwise), "; ")
}

func names(env []string) []string {
	names := make([]string, len(env))
	for i, pair := range env {
		names[i], _, _ = strings.Cut(pair, "=")
	}
	return names
}
