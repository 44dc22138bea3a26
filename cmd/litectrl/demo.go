package main

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"litectrl/cmd/litectrl/render"
	"litectrl/controller"
	"litectrl/internal/disk"
	"litectrl/internal/fault"
	"litectrl/internal/git"
	"litectrl/internal/scripted"
)

const (
	demoBug  = `add() { echo $(($1 - $2)); }`
	demoFix  = `add() { echo $(($1 + $2)); }`
	demoTest = `. ./calc.sh
sum=$(add 2 3)
[ "$sum" = 5 ] || { echo "add 2 3 gave $sum, not 5"; exit 1; }
`
	demoTask = `{
  "version": 1,
  "task_id": "demo",
  "goal": "add subtracts. Make it add.",
  "write_paths": ["calc.sh"],
  "verify": [["sh", "test.sh"]],
  "baseline": "must_fail",
  "limits": {"token_budget": 50000}
}`
)

func (a *app) demoCommand() *cobra.Command {
	return &cobra.Command{
		Use: "demo", Short: "Run a small task through the real Codex, with no account",
		Long: `Makes a small repository with a failing check, and runs a real task on it through
your Codex and its sandbox. Only the model is scripted, on this machine. It uses
neither your login nor your state, and removes all that it made.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := a.demo(command.Context()); err != nil {
				return fault.From(err)
			}
			return nil
		},
	}
}

func (a *app) demo(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "litectrl-demo-")
	if err != nil {
		return err
	}
	defer func() { _ = disk.RemoveAll(dir) }()
	dir = disk.Resolve(dir)
	routes := http.NewServeMux()
	routes.HandleFunc(scripted.Route, demoModel)
	model := httptest.NewServer(routes)
	defer model.Close()

	repo, home := filepath.Join(dir, "repo"), filepath.Join(dir, "codex")
	err = errors.Join(
		disk.WriteBytes(filepath.Join(repo, "calc.sh"), []byte(demoBug+"\n")),
		disk.WriteBytes(filepath.Join(repo, "test.sh"), []byte(demoTest)),
		disk.WriteBytes(filepath.Join(home, "config.toml"), []byte(scripted.Config(model.URL))),
		os.Setenv("CODEX_HOME", home), os.Setenv("NO_PROXY", "127.0.0.1"), os.Setenv("no_proxy", "127.0.0.1"),
		git.Create(ctx, repo),
	)
	if err != nil {
		return err
	}

	a.stdout.Printf("Codex, git, the sandbox and the check are real. The model is scripted, and so\nare its token counts: no account is used. The task:\n\n%s\n\n", demoTask)
	machine := a.machine
	machine.StatePath, machine.WorkspaceRoot = filepath.Join(dir, "state.sqlite"), filepath.Join(dir, "workspaces")
	progress := render.StartProgress(a.stderr, false)
	result := controller.Run(ctx, controller.Request{Machine: machine, Task: strings.NewReader(demoTask), Repo: repo, Base: "HEAD", Observe: progress.Observe})
	progress.Stop()
	a.exitCode = result.ExitCode
	if result.Ready() {
		result.Hint = "run `litectrl doctor`, and then `litectrl init --help` in a repository of yours"
		if err := a.stdout.Patch(string(result.Patch)); err != nil {
			return err
		}
		a.stdout.Printf("\n")
	}
	a.stdout.Summary(ctx, result)
	return nil
}

func demoModel(w http.ResponseWriter, r *http.Request) {
	request, err := scripted.Read(r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	reply := scripted.Reply{Message: "add now adds its arguments.", Tokens: request.Size / 4}
	if len(request.Outputs) == 0 {
		reply.Code = scripted.Edit("calc.sh", demoBug, demoFix)
	}
	scripted.Write(w, request, reply)
}
