package controller

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/dustin/go-humanize"

	"litectrl/appserver"
	"litectrl/internal/disk"
	"litectrl/internal/fault"
	"litectrl/state"
)

// maxFinalMessage bounds the model's closing message, in bytes.
const maxFinalMessage = 64 << 10

// turn runs one model turn and stores its work. It is the only step that costs
// tokens, and CODEX_RUNNING is committed before it starts.
func (r *run) turn(ctx context.Context) error {
	if err := r.furnish(ctx); err != nil {
		return err
	}
	prompt, err := r.prompt()
	if err != nil {
		return err
	}
	untouched, err := r.workspace.Current(ctx)
	if err != nil {
		return err
	}
	if err := disk.WriteBytes(r.evidence(fmt.Sprintf("turn-%d/prompt.txt", r.record.Turns+1)), []byte(prompt)); err != nil {
		return err
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}

	before := r.record
	if r.record.Turns > 0 {
		r.record.Earlier = append(slices.Clone(r.record.Earlier), r.record.Attempt)
	}
	r.record.Attempt = state.Attempt{}
	r.record.Turns++
	if err := r.advance(state.CodexRunning, "turn %d starts", r.record.Turns); err != nil {
		return err
	}
	r.workspace.Expose()
	outcome := r.converse(ctx, prompt, before.Usage)

	if outcome.Refused {
		r.dismissWorker()
		if now, err := r.workspace.Current(context.WithoutCancel(ctx)); err == nil && len(now.Since(untouched)) == 0 {
			r.record = before
			if err := r.advance(before.State, "turn %d was refused at no cost", before.Turns+1); err != nil {
				return err
			}
			return outcome.Stop
		}
	}
	if err := r.endTurn(outcome); err != nil {
		return err
	}
	return r.capture(ctx)
}

// furnish gives the model the base with its dependencies, and for a repair the
// patch so far. Set-up runs before the patch, which may be out of scope.
func (r *run) furnish(ctx context.Context) error {
	if r.furnished() {
		return nil
	}
	if err := r.setupBase(ctx); err != nil {
		return err
	}
	if err := r.applyPatch(ctx); err != nil {
		return err
	}
	if err := r.findPrograms(verifyPhase, r.task.Verify); err != nil {
		return err
	}
	if _, err := r.workspace.Current(ctx); err != nil {
		return err
	}
	// A new worker checks the quota again, and sees the caches that set-up has filled.
	r.dismissWorker()
	return r.awaitWorker(ctx, true)
}

// furnished reports whether the plain checkout is all that the next turn needs.
func (r *run) furnished() bool {
	return len(r.task.Setup) == 0 && r.task.Baseline == "" && r.record.Turns == 0
}

func (r *run) converse(ctx context.Context, prompt string, spent state.Usage) appserver.Outcome {
	budget := r.task.Limits.TokenBudget
	return r.worker.server.RunTurn(ctx, appserver.Turn{
		Prompt: prompt, Effort: r.task.Model.Effort,
		OnActivity: func(what string) { r.log(state.KindModel, "the model %s", what) },
		OnRetry:    func(what string) { r.log(state.KindNote, "Codex tries again: %s", what) },
		OnDeclined: r.declined,
		OnUsage: func(usage appserver.Usage) error {
			total := spent.Plus(state.Usage(usage))
			r.record.Usage = total
			// A failure here is no reason to waste the turn; its end is saved again.
			_ = r.save(state.KindUsage, "%s of %s tokens", humanize.Comma(total.Total), humanize.Comma(budget))
			if r.record.Usage = total; total.Total > budget {
				return fault.New(fault.TokenBudgetExceeded, "the run used %d tokens, above its budget of %d", total.Total, budget).
					WithHint("raise limits.token_budget, or narrow the task")
			}
			return nil
		},
	})
}

// endTurn records how the turn ended while Codex shuts down, so that a crash
// from here on leaves nothing uncertain.
func (r *run) endTurn(outcome appserver.Outcome) error {
	var closing sync.WaitGroup
	closing.Go(r.dismissWorker)
	defer closing.Wait()

	attempt := &r.record.Attempt
	attempt.FinalMessage = clip(r.mask(outcome.FinalMessage), maxFinalMessage)
	if attempt.Completed = outcome.Stop == nil; !attempt.Completed {
		attempt.Failure = r.masked(outcome.Stop)
		if attempt.Failure.Retryable {
			attempt.Failure.Retryable, attempt.Failure.Hint = false, "the turn is not repeated; to run again, change the task or its id"
			if attempt.Failure.Reason != fault.Cancelled {
				attempt.Failure.Reason = fault.TurnFailed
			}
		}
	}
	return r.save(state.KindStep, "turn %d ended", r.record.Turns)
}

// recoverTurn deals with a run found in CODEX_RUNNING. It never starts a turn.
func (r *run) recoverTurn(ctx context.Context) error {
	attempt := &r.record.Attempt
	if !attempt.Completed && attempt.Failure == nil {
		attempt.Failure = uncertain("litectrl died during turn %d, whose outcome and cost are unknown", r.record.Turns)
	}
	if err := r.attach(ctx); err != nil {
		return err
	}
	if !r.workspace.Loaded() {
		if attempt.Failure == nil {
			attempt.Failure = uncertain("the workspace was lost before the work of turn %d was saved", r.record.Turns)
		}
		r.Release = true // there is nothing in it to keep
		return attempt.Failure
	}
	return r.capture(ctx)
}

func uncertain(format string, args ...any) *fault.Error {
	return fault.New(fault.RunUncertain, format, args...).WithHint("the turn is not repeated; to run again, change the task or its id")
}
