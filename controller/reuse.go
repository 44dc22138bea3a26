package controller

import (
	"bytes"
	"context"
	"fmt"

	"litectrl/internal/fault"
	"litectrl/state"
	"litectrl/taskspec"
)

// reuse looks for the newest READY patch that this task, unedited, made in this
// repository. A fix that waits for review is then not paid for again each night.
func (r *run) reuse(ctx context.Context) error {
	earlier, err := r.newestReady()
	if err != nil {
		return err
	}
	if earlier == nil {
		return r.journal.Commit(state.KindStep, "the task has no earlier READY patch to try", func(run *state.Run) { run.MayReuse = false })
	}
	var start *state.Start
	patch, err := startOf(r.store, earlier)
	if err == nil {
		start, err = r.storeStart(ctx, patch, "reused/start.diff")
	}
	message := "trying the READY patch of run " + earlier.ID
	switch {
	case err == nil:
		start.Reused = true
	case patch != nil && patch.file == "", fault.Is(err, fault.InvalidUsage), fault.Is(err, fault.BaseNotFound):
		start, message = nil, fmt.Sprintf("the READY patch of run %s cannot be reused: %v", earlier.ID, err)
	default:
		return err
	}
	return r.journal.Commit(state.KindStep, message, func(run *state.Run) { run.MayReuse, run.Start = false, start })
}

func (r *run) newestReady() (*state.Run, error) {
	ids, err := r.store.ReadyRuns(r.task.TaskID, r.repo.Common)
	if err != nil {
		return nil, err
	}
	task := taskspec.With(r.storedTask(), "base_sha", "")
	for _, id := range ids {
		record, err := r.store.Load(id)
		if err != nil || bytes.Equal(taskspec.With(record.Task, "base_sha", ""), task) {
			return record, err
		}
	}
	return nil, nil
}

// dropReused goes back to the plain base, after a reused patch has failed.
func (r *run) dropReused(failure error) error {
	// The tree is about to change from what the record says.
	if err := r.workspace.Unseal(); err != nil {
		return err
	}
	r.workspace.RequireReset()
	return r.journal.Commit(state.KindStep, "the earlier patch is dropped: "+failure.Error(), func(run *state.Run) {
		run.State, run.Start, run.Attempt = state.Prepared, nil, state.Attempt{}
	})
}
