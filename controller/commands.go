package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"syscall"
	"time"

	"litectrl/controller/sandbox"
	"litectrl/internal/disk"
	"litectrl/internal/proc"
	"litectrl/internal/text"
	"litectrl/state"
	"litectrl/verify"
)

// series is one run through a list of the task's commands.
type series struct {
	// name starts the names of its logs and its events.
	name     string
	commands [][]string
	network  sandbox.Network
	// checks is set for verify, wherever it runs.
	checks bool
	// save puts the commands that have run so far into the record.
	save func(*state.Run, []state.Command)
	// passed, if set, follows each command that passes, and can end the series.
	passed func(state.Command) error
}

// runSeries runs the commands in order, and returns the first that fails.
func (r *run) runSeries(ctx context.Context, s series) (failed *state.Command, err error) {
	r.commandsRan = true
	freeTemp := func() {}
	if s.checks {
		r.workspace.MarkChecksRan()
		freeTemp = r.workspace.Sandbox.MarkTemp()
	}
	var ran []state.Command
	for i, shown := range r.maskCommands(s.commands) {
		// A check's program that was there before the turn is missing because of the patch.
		if err := r.workspace.Sandbox.FindProgram(s.commands[i][0]); err != nil && (!s.checks || !r.programsFound) {
			return nil, err
		}
		command, err := r.runCommand(ctx, s, i, shown)
		// A command that a cancellation cut short is recorded too.
		if err != nil && ctx.Err() == nil {
			return nil, err
		}
		if err == nil && command.ExitCode != 0 {
			err = r.diskFault(command)
		}
		if command.ExitCode != 0 || i == len(s.commands)-1 {
			freeTemp()
		}
		ran = append(ran, command)
		message := fmt.Sprintf("%s: exit %d after %v", s.name, command.ExitCode, time.Duration(command.DurationMS)*time.Millisecond)
		if err := cmp.Or(err, r.journal.CommitCommand(message, command, func(run *state.Run) { s.save(run, ran) })); err != nil {
			return nil, err
		}
		if command.ExitCode != 0 {
			return &command, nil
		}
		if s.passed != nil {
			if err := s.passed(command); err != nil {
				return nil, err
			}
		}
	}
	return nil, nil
}

// runCommand runs the i-th command of a series. Shown is its argv with secrets masked.
func (r *run) runCommand(ctx context.Context, s series, i int, shown []string) (state.Command, error) {
	log := r.evidenceName(fmt.Sprintf("%s-%d.log", s.name, i+1))
	r.journal.Log(state.KindStep, s.name+": "+proc.Quote(shown...))
	result := verify.Result{ExitCode: -1}
	err := r.workspace.Lend(ctx, func() (err error) {
		result, err = r.workspace.Sandbox.Run(ctx, s.network, s.commands[i], r.journal.Evidence(log))
		return err
	})
	return state.Command{Argv: shown, ExitCode: result.ExitCode, DurationMS: result.Duration.Milliseconds(), Log: log}, err
}

// errAgain asks for a step's second try, from a clean tree.
var errAgain = errors.New("the command may have failed through no fault of the patch")

// killedChild matches how go, make, gcc, npm and shells say that a child got SIGKILL.
var killedChild = regexp.MustCompile(`(?m)^(\S+: )*signal: killed$|(^|\] |\d )Killed( {2}|$)|Killed signal terminated|Error 137$|signal:? \(?(9, )?SIGKILL`)

// killed reports whether a command or a child of it got SIGKILL, as from the kernel when memory is short.
func (r *run) killed(command *state.Command) bool {
	return command.ExitCode == 128+int(syscall.SIGKILL) || killedChild.MatchString(r.excerpt(*command))
}

// runOrRetry is runSeries, except that the first failure that the machine may have caused gives errAgain.
func (r *run) runOrRetry(ctx context.Context, during step, s series) (*state.Command, error) {
	failed, err := r.runSeries(ctx, s)
	if err != nil || failed == nil || r.retried == during {
		return failed, err
	}
	if r.killed(failed) || noSpace.MatchString(r.excerpt(*failed)) || r.workspace.Sandbox.CachesCleaned() {
		return nil, errAgain
	}
	return failed, nil
}

var noSpace = regexp.MustCompile(`(?i)no space left on device|quota exceeded|\bE(NOSPC|DQUOT)\b`)

// diskFault returns an error if a full disk is why the command failed.
func (r *run) diskFault(command state.Command) error {
	// A compiler that ran out of room has usually cleaned up by now.
	if disk.Full(r.home) || noSpace.MatchString(r.excerpt(command)) && !disk.HasRoom(r.home, 1<<30) {
		return fmt.Errorf("the disk of %s is full", r.home)
	}
	return nil
}

// excerpt is the end of a command's masked output.
func (r *run) excerpt(command state.Command) string {
	return verify.Excerpt(r.journal.Evidence(command.Log), 8<<10)
}

// describe words a failed command.
func describe(command *state.Command) string {
	return fmt.Sprintf("%s exited with code %d", text.Clip(proc.Quote(command.Argv...), 200), command.ExitCode)
}

// lastFailed returns the last of the commands if it failed, or nil.
func lastFailed(commands []state.Command) *state.Command {
	if len(commands) == 0 || commands[len(commands)-1].ExitCode == 0 {
		return nil
	}
	return &commands[len(commands)-1]
}

// hint says what probably made a command fail, where litectrl itself may be the cause, and then gives the advice.
func (r *run) hint(command *state.Command, network sandbox.Network, advice string) string {
	causes := r.workspace.Sandbox.Explain(network, command.Argv, r.excerpt(*command))
	if len(r.workspace.Base.Absent) > 0 {
		causes = append(causes, "submodules are empty until you run "+r.repo.Command("submodule", "update", "--init", "--recursive"))
	}
	return strings.Join(append(causes, advice), "; ")
}

// checks returns the series of the task's verify commands.
func (r *run) checks(name string, record func(*state.Run, []state.Command)) series {
	return series{name: name, commands: r.task.Verify, network: r.workspace.Sandbox.ChecksNetwork(), checks: true, save: record}
}
