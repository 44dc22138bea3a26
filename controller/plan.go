package controller

import (
	"context"
	"os"

	"litectrl/internal/disk"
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
	WritePaths      []taskspec.Pattern `json:"write_paths"`
	ProtectPaths    []taskspec.Pattern `json:"protect_paths"`
	Setup           [][]string         `json:"setup"`
	Baseline        Optional           `json:"baseline"`
	Verify          [][]string         `json:"verify"`
	Limits          taskspec.Limits    `json:"limits"`
	Prompt          string             `json:"prompt"`
}

// DryRun does a run's preflight in a temporary workspace and returns the plan,
// or else the result that stops it. It opens no state and leaves nothing behind.
func DryRun(ctx context.Context, request Request) (*Plan, *Result) {
	r := &run{Request: request}
	if err := r.load(ctx); err != nil {
		return nil, r.refuse(ctx, err)
	}
	r.record.ID = r.task.RunID()
	ctx, cancel := r.withTimeLimit(ctx)
	defer cancel()
	plan, err := r.plan(ctx)
	if err != nil {
		r.saved.State = ""
		return nil, r.refuse(ctx, err)
	}
	return plan, nil
}

func (r *run) plan(ctx context.Context) (*Plan, error) {
	if err := r.openRepo(ctx); err != nil {
		return nil, err
	}
	root, err := os.MkdirTemp("", "litectrl-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = disk.RemoveAll(root) }()
	defer r.dismissWorker()
	r.WorkspaceRoot = disk.Resolve(root)
	if err := r.prepare(ctx); err != nil {
		return nil, err
	}
	if err := r.preflight(ctx); err != nil {
		return nil, err
	}
	prompt, err := r.prompt()
	task := r.task
	task.Limits.MaxTurns = 1 + task.Limits.MaxRepairs
	return &Plan{
		RunID: r.record.ID, TaskID: task.TaskID, BaseSHA: task.BaseSHA, CodexVersion: r.record.CodexVersion, Model: Optional(r.record.Model),
		Sandbox: task.Sandbox, ExternalSandbox: r.ExternalSandbox, WritePaths: task.WritePaths, ProtectPaths: list(task.ProtectPaths),
		Setup: r.maskCommands(task.Setup), Baseline: Optional(task.Baseline), Verify: r.maskCommands(task.Verify), Limits: task.Limits, Prompt: prompt,
	}, err
}

func (r *run) maskCommands(commands [][]string) [][]string {
	masked := make([][]string, len(commands))
	for i, argv := range commands {
		for _, word := range argv {
			masked[i] = append(masked[i], r.mask(word))
		}
	}
	return masked
}
