package controller

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"litectrl/internal/disk"
	"litectrl/internal/fault"
	"litectrl/state"
)

// preflight makes sure that a turn would be admitted, before time goes into set-up.
func (r *run) preflight(ctx context.Context) error {
	if err := r.requireDailyTokens(); err != nil {
		return err
	}
	if r.worker == nil {
		r.startWorker(ctx)
	}
	err := r.worker.Wait()
	if server := r.worker.Server; server != nil {
		r.codexVersion = server.Version
		for _, request := range server.TakeDeclined() {
			r.logDeclined(request)
		}
	}
	if err != nil {
		return err
	}
	r.admitted, r.commandsRan = true, false
	admission := r.worker.Admission
	r.journal.Log(state.KindStep, fmt.Sprintf("Codex %s is ready: %s through %s; %s", r.codexVersion, admission.Model, admission.Account.Kind, admission.Quota))
	return nil
}

func (r *run) startWorker(ctx context.Context) {
	choice, later := modelChoices(r.task, r.journal.Record().Turns)
	r.worker = r.StartWorker(ctx, r.workspace.Sandbox, choice, later...)
}

func (r *run) closeWorker() {
	if r.worker != nil {
		r.worker.Close()
		r.worker, r.admitted = nil, false
	}
}

func (r *run) logDeclined(request string) {
	r.journal.Log(state.KindDeclined, "declined a request from Codex: "+request)
}

// minTurnRoom is the free disk space below which no turn starts, in bytes.
const minTurnRoom = 100_000_000

// requireReadyForTurn repeats the checks that set-up's time may have outdated, and adds those that need its result.
func (r *run) requireReadyForTurn(ctx context.Context) error {
	if r.commandsRan {
		if err := cmp.Or(r.requireDailyTokens(), r.worker.admit(ctx)); err != nil {
			return err
		}
	}
	for _, dir := range []string{r.home, state.EvidenceDir(r.StatePath)} {
		if !disk.HasRoom(dir, minTurnRoom) {
			return fault.New(fault.StateUnusable, "a turn needs 100 MB and 1,000 inodes, and %s has less", dir).
				WithHint("free some space, for example with `litectrl gc`, then run the same command")
		}
	}
	err := cmp.Or(findPrograms(r.workspace, r.task, r.task.AfterTurn), findPrograms(r.workspace, r.task, r.task.Verify))
	r.programsFound = err == nil
	return err
}

func (r *run) requireDailyTokens() error {
	const day = 24 * time.Hour
	if r.MaxDailyTokens == 0 {
		return nil
	}
	spending, err := r.store.SpentSince(time.Now().Add(-day))
	if err != nil {
		return err
	}
	var total int64
	var retryAt *time.Time
	// There is room again once the newest spending that reaches the limit is a day old.
	for _, spent := range slices.Backward(spending) {
		total += spent.Tokens
		if total >= r.MaxDailyTokens && retryAt == nil {
			retryAt = new(spent.Time.Add(day + time.Second).Truncate(time.Second))
		}
	}
	if retryAt == nil {
		return nil
	}
	stop := fault.New(fault.QuotaExceeded, "the runs of the last 24 hours have used %d tokens, and no turn starts at %d or more", total, r.MaxDailyTokens).
		WithHint("run the same command later, or raise --max-daily-tokens")
	stop.RetryAt = retryAt
	return stop
}
