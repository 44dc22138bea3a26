package controller

import (
	"cmp"
	"context"
	"path/filepath"
	"time"

	"litectrl/controller/prompt"
	"litectrl/controller/sandbox"
	"litectrl/controller/workspace"
	"litectrl/internal/disk"
	"litectrl/internal/fault"
	"litectrl/state"
	"litectrl/taskspec"
)

// Plan is what a run of the task would do.
type Plan struct {
	RunID           string             `json:"run_id"`
	TaskID          string             `json:"task_id"`
	BaseSHA         string             `json:"base_sha"`
	CodexVersion    string             `json:"codex_version"`
	Model           Optional           `json:"model"`
	Sandbox         string             `json:"sandbox"`
	ExternalSandbox bool               `json:"external_sandbox"`
	Visible         sandbox.View       `json:"visible"`
	WritePaths      []taskspec.Pattern `json:"write_paths"`
	ProtectPaths    []taskspec.Pattern `json:"protect_paths"`
	Setup           [][]string         `json:"setup"`
	Baseline        Optional           `json:"baseline"`
	BeforeTurn      [][]string         `json:"before_turn"`
	Turn            string             `json:"turn"`
	AfterTurn       [][]string         `json:"after_turn"`
	Verify          [][]string         `json:"verify"`
	Limits          taskspec.Limits    `json:"limits"`
	Prompt          string             `json:"prompt"`
}

// DryRun does a run's preflight in a temporary workspace and returns the plan,
// or else the result that stops it. It records nothing and leaves nothing behind.
func DryRun(ctx context.Context, request Request) (*Plan, *Result) {
	j, err := loadJob(ctx, request)
	if err != nil {
		return nil, Refusal(ctx, err)
	}
	ctx, cancel := j.withTimeLimit(ctx)
	defer cancel()
	plan, err := j.plan(ctx)
	if err != nil {
		return nil, j.refusal(ctx, nil, err)
	}
	return plan, nil
}

func (j *job) plan(ctx context.Context) (*Plan, error) {
	if err := cmp.Or(j.task.CheckCommitted(), j.openRepo(ctx)); err != nil {
		return nil, err
	}
	home, err := j.TempHome()
	if err != nil {
		return nil, err
	}
	defer func() { _ = disk.RemoveAll(home) }()
	w, err := workspace.Open(ctx, home, j.repo, j.task.BaseSHA)
	if err != nil {
		return nil, err
	}
	sources, err := j.attach(ctx, w)
	if err != nil {
		return nil, err
	}
	turn := j.promptTurn(w, sources)
	if j.start != nil {
		file := filepath.Join(home, "start.diff")
		if err := j.start.write(ctx, j.repo, j.task.BaseSHA, home, file); err != nil {
			return nil, err
		}
		if turn.Diff, err = readDiff(file); err != nil {
			return nil, err
		}
	}
	task := j.task
	plan := &Plan{
		RunID: j.runID, TaskID: task.TaskID, BaseSHA: task.BaseSHA, Sandbox: task.Sandbox, ExternalSandbox: j.ExternalSandbox,
		WritePaths: task.WritePaths, ProtectPaths: list(task.ProtectPaths), Setup: j.maskCommands(task.Setup), Baseline: Optional(task.Baseline),
		BeforeTurn: j.maskCommands(task.BeforeTurn), Turn: cmp.Or(task.Turn, "always"), AfterTurn: j.maskCommands(task.AfterTurn),
		Verify: j.maskCommands(task.Verify), Limits: task.Limits, Prompt: prompt.Render(turn),
	}
	plan.Limits.MaxTurns = 1 + task.Limits.MaxRepairs
	if j.ExternalSandbox {
		plan.Sandbox = string(sandbox.External)
	}
	if plan.Visible, err = w.Sandbox.View(); err != nil {
		return nil, err
	}
	for _, note := range checkoutNotes(w, sources) {
		j.note(note)
	}
	return plan, j.rehearse(ctx, w, plan)
}

// rehearse does all that comes before a first turn and runs none of the task's commands.
func (j *job) rehearse(ctx context.Context, w *workspace.Workspace, plan *Plan) error {
	if err := w.Checkout(ctx, false); err != nil {
		return err
	}
	if _, _, err := w.ForChecks(ctx, workspace.Patch{}); err != nil {
		return err
	}
	// Set-up may install the programs that follow it.
	first := j.task.Verify
	if len(j.task.Setup) > 0 {
		first = j.task.Setup
	}
	if err := findPrograms(w, j.task, first); err != nil {
		return err
	}
	choice, later := modelChoices(j.task, 0)
	worker := j.StartWorker(ctx, w.Sandbox, choice, later...)
	defer worker.Close()
	err := worker.Wait()
	switch {
	case worker.Server == nil, err != nil && j.task.Turn != taskspec.IfNeeded:
		return err
	case err != nil:
		j.note("if a turn is needed, it will not start: " + j.masked(fault.From(err)).Message)
		plan.CodexVersion = worker.Server.Version
		return w.LendToModel(ctx, func() error { return worker.Probe(ctx) })
	}
	plan.CodexVersion, plan.Model = worker.Server.Version, Optional(worker.Admission.Model)
	return w.LendToModel(ctx, func() error {
		_, err := worker.startThread(ctx, j.task)
		return err
	})
}

func (j *job) note(message string) {
	if j.Observe != nil {
		j.Observe(state.Event{Time: time.Now(), Kind: state.KindNote, Message: message}, j.task.Limits.TokenBudget)
	}
}
