package controller

import (
	"path/filepath"
	"slices"
	"strings"

	"litectrl/controller/confine"
	"litectrl/internal/disk"
	"litectrl/internal/fault"
	"litectrl/internal/proc"
)

// findFirstProgram looks in the workspace for the program that runs first, which only the patch can bring.
func (r *run) findFirstProgram() error {
	first := slices.Concat(r.task.Setup, r.task.Verify)[0][0]
	file := disk.Resolve(filepath.Join(r.workspace.Tree, first))
	if r.record.Turns == 0 && inWorkspace(first) && !disk.Exists(file) && r.task.Forbids(strings.TrimPrefix(file, r.workspace.Tree+"/")) != "" {
		return fault.New(fault.CommandNotFound, "the program %s is not in the base commit, and write_paths does not let the model add it", first).
			WithHint("commit it, or add a setup command that installs it: a workspace has none of your ignored files")
	}
	return nil
}

// findPrograms makes sure that the machine has the commands' programs.
func (r *run) findPrograms(when phase, commands [][]string) error {
	policy, err := r.policy(when)
	for i := 0; err == nil && i < len(commands); i++ {
		err = r.findProgram(policy, commands[i][0])
	}
	return err
}

func inWorkspace(program string) bool {
	return strings.Contains(program, "/") && !filepath.IsAbs(program)
}

// findProgram passes over a path inside the workspace, which the patch may bring.
func (r *run) findProgram(policy confine.Policy, name string) error {
	if inWorkspace(name) {
		return nil
	}
	// Cargo reads the settings of every directory above the workspace, and gives up on one that is hidden.
	for dir := r.workspace.Home; filepath.Base(name) == "cargo" && dir != "/"; dir = filepath.Dir(dir) {
		if settings := filepath.Join(dir, ".cargo", "config.toml"); slices.Contains(policy.Hide, settings) {
			return fault.New(fault.SandboxUnavailable, "cargo must read %s, which is hidden because it holds a login", settings).
				WithHint("move the token to credentials.toml beside it, or give --workspace-root a directory outside %s", dir)
		}
	}
	reachable := func(file string) bool {
		return disk.Within(file, r.workspace.Tree) || !confine.Hides(policy.Hide, disk.Resolve(file))
	}
	if file, ok := proc.Find(name, policy.Path(), r.workspace.Tree); ok && reachable(file) {
		return nil
	}
	if file, ok := proc.Find(name, proc.Path(), r.workspace.Tree); ok {
		return fault.New(fault.CommandNotFound, "the program %s lies where the sandbox hides it", file).
			WithHint("install it in the workspace with setup, such as a new .venv, or open its directory in allow_paths.read")
	}
	return fault.New(fault.CommandNotFound, "no program %q was found on PATH (%s)", name, strings.Join(proc.Path(), ":")).
		WithHint("install it, or add its directory to PATH; cron's PATH is short")
}
