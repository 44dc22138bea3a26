package controller

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"litectrl/appserver"
	"litectrl/controller/prompt"
	"litectrl/controller/workspace"
	"litectrl/internal/disk"
	"litectrl/internal/fault"
	"litectrl/internal/text"
	"litectrl/state"
	"litectrl/taskspec"
	"litectrl/verify"
)

// maxFinalMessage bounds the model's closing message, in bytes.
const maxFinalMessage = 64 << 10

const notRepeated = "the turn is not repeated; to run again, change the task or its id"

// turn runs one model turn. It is the only step that costs tokens, and
// CODEX_RUNNING is committed before it starts.
func (r *run) turn(ctx context.Context) error {
	if err := r.forEdits(ctx); err != nil {
		return err
	}
	if err := r.requireReadyForTurn(ctx); err != nil {
		return err
	}
	before := r.journal.Record()
	text, err := r.writePrompt(before)
	if err != nil {
		return err
	}
	var outcome appserver.Outcome
	err = r.workspace.LendToModel(ctx, func() error {
		defer r.closeWorker()
		instructions, err := r.worker.startThread(ctx, r.task)
		if err != nil {
			return err
		}
		if len(instructions) > 0 {
			r.journal.Log(state.KindNote, "the model also gets the user's own instructions: "+strings.Join(instructions, ", "))
		}
		if err := r.beginTurn(ctx); err != nil {
			return err
		}
		var usage state.Usage
		outcome, usage = r.converse(ctx, text, before.Usage)
		if outcome.Refused {
			return nil
		}
		return r.endTurn(outcome, usage)
	})
	if err != nil || !outcome.Refused {
		return err
	}

	now, err := r.workspace.Current(context.WithoutCancel(ctx))
	if err != nil || len(now.Since(r.workspace.Content())) > 0 {
		return r.endTurn(outcome, before.Usage)
	}
	err = r.journal.CommitReserved(fmt.Sprintf("turn %d was refused at no cost", before.Turns+1), func(run *state.Run) {
		run.State, run.Turns, run.Attempt, run.Earlier = before.State, before.Turns, before.Attempt, before.Earlier
	})
	return cmp.Or[error](err, outcome.Stop)
}

// writePrompt returns the prompt of the next turn, and stores it as evidence.
func (r *run) writePrompt(record state.Run) (string, error) {
	turn := r.promptTurn(r.workspace, r.sources)
	turn.TokensLeft -= record.Usage.Total
	attempt := record.Attempt
	turn.Failure, turn.Previous = attempt.Repair, attempt.FinalMessage
	failed := cmp.Or(lastFailed(attempt.AfterTurn), lastFailed(attempt.Verification))
	if attempt.Patch != "" {
		start, err := readDiff(r.journal.Evidence(attempt.Patch))
		if err != nil {
			return "", err
		}
		turn.Diff, turn.Changed = start, attempt.ChangedPaths
	}
	if attempt.Repair == "" && r.task.Baseline == taskspec.MustFail {
		turn.Failure, failed = record.Baseline.Failure, lastFailed(record.Baseline.Commands)
		if turn.Diff != "" {
			turn.Failure = "Without the diff so far, " + turn.Failure
		}
	}
	if failed != nil {
		log, _ := os.ReadFile(r.journal.Evidence(failed.Log))
		output, cut := verify.Abridge(log, prompt.MaxOutput)
		turn.Output = output
		if cut {
			file, err := r.workspace.Sandbox.Share("failure.log", log)
			if err != nil {
				return "", err
			}
			turn.OutputFile = file
		}
	}
	text := prompt.Render(turn)
	return text, disk.WriteBytes(r.journal.Evidence(fmt.Sprintf("turn-%d/prompt.txt", record.Turns+1)), []byte(text))
}

// promptTurn is the prompt of a first turn on the plain base.
func (j *job) promptTurn(w *workspace.Workspace, sources *prompt.Sources) prompt.Turn {
	return prompt.Turn{Task: j.task, Sources: sources, Mask: j.secrets().MaskProse, Machine: w.Sandbox.Describe(), TokensLeft: j.task.Limits.TokenBudget}
}

// readDiff returns enough of a patch file for a prompt.
func readDiff(file string) (string, error) {
	patch, err := os.Open(file)
	if err != nil {
		return "", err
	}
	defer patch.Close()
	return prompt.ReadDiff(patch)
}

func (r *run) beginTurn(ctx context.Context) error {
	if err := cmp.Or(context.Cause(ctx), r.journal.Reserve()); err != nil {
		return err
	}
	return r.journal.Commit(state.KindState, fmt.Sprintf("turn %d starts", r.journal.Record().Turns+1), func(run *state.Run) {
		if run.Attempt.Failure != nil {
			run.Earlier = append(slices.Clip(run.Earlier), run.Attempt)
		}
		run.State, run.Turns, run.Attempt = state.CodexRunning, run.Turns+1, state.Attempt{}
		admission := r.worker.Admission
		run.CodexVersion, run.Model, run.Effort, run.ServiceTier = r.worker.Server.Version, admission.Model, admission.Effort, admission.ServiceTier
	})
}

// converse follows the turn to its end, and returns the run's usage then.
func (r *run) converse(ctx context.Context, text string, spent state.Usage) (appserver.Outcome, state.Usage) {
	budget, total := r.task.Limits.TokenBudget, spent
	outcome := r.worker.Server.RunTurn(ctx, appserver.Turn{
		Prompt: text, Effort: r.worker.Admission.Effort,
		OnActivity: func(what string) { r.journal.Log(state.KindModel, "the model "+what) },
		OnRetry:    func(what string) { r.journal.Log(state.KindNote, "Codex tries again: "+what) },
		OnDeclined: r.logDeclined,
		OnCommand: func(command appserver.Command) {
			r.journal.LogCommand(fmt.Sprintf("exit %d from %s", command.ExitCode, command.Line), command.ExitCode, command.Duration)
		},
		Steer: func() string { return r.wrapUp(ctx, budget-total.Total) },
		OnUsage: func(usage appserver.Usage) error {
			total = spent.Plus(state.Usage(usage))
			// A failure here is no reason to waste the turn; its end records the usage again.
			_ = r.journal.Commit(state.KindUsage, fmt.Sprintf("%s of %s tokens", humanize.Comma(total.Total), humanize.Comma(budget)), func(run *state.Run) { run.Usage = total })
			if total.Total > budget {
				return fault.New(fault.TokenBudgetExceeded, "the run used %d tokens, above its budget of %d", total.Total, budget).
					WithHint("raise limits.token_budget, or narrow the task")
			}
			return nil
		},
	})
	return outcome, total
}

// wrapUp returns what the model is told once three quarters of the run's tokens or time are gone, and "" until then.
func (r *run) wrapUp(ctx context.Context, tokensLeft int64) string {
	deadline, _ := ctx.Deadline()
	limits, timeLeft := r.task.Limits, time.Until(deadline)
	if tokensLeft > limits.TokenBudget/4 && timeLeft > limits.Runtime()/4 {
		return ""
	}
	return fmt.Sprintf("Wrap up now: %d tokens and %v are left, and past either the task fails. "+
		"Finish the edits that it needs and start nothing new. If you have finished, repeat your last message.", tokensLeft, timeLeft.Round(time.Second))
}

// endTurn records how the turn ended, so that a crash from here on leaves nothing uncertain.
func (r *run) endTurn(outcome appserver.Outcome, usage state.Usage) error {
	attempt := state.Attempt{Completed: outcome.Stop == nil, FinalMessage: text.Clip(r.secrets().Mask(outcome.FinalMessage), maxFinalMessage)}
	switch {
	case outcome.Stop != nil:
		failure := r.masked(outcome.Stop)
		if failure.Retryable && failure.Reason != fault.Cancelled {
			failure.Reason = fault.TurnFailed
		}
		if failure.Retryable {
			failure.Retryable, failure.Hint = false, notRepeated
		}
		attempt.Failure = failure
	case strings.HasPrefix(strings.TrimLeft(attempt.FinalMessage, " \t\r\n*#"), prompt.Blocked):
		attempt.Failure = fault.New(fault.TaskBlocked, "the model says that it cannot do the task").
			WithHint("read final_message, then change the task; --from %s keeps the work so far", r.runID)
	}
	return r.journal.CommitReserved(fmt.Sprintf("turn %d ended", r.journal.Record().Turns), func(run *state.Run) { run.Attempt, run.Usage = attempt, usage })
}
