package controller

import (
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"litectrl/controller/workspace"
	"litectrl/internal/disk"
	"litectrl/internal/fault"
	"litectrl/internal/git"
	"litectrl/taskspec"
)

// findPrograms makes sure that the commands' programs are there, as far as that can be known before they run.
func findPrograms(w *workspace.Workspace, task *taskspec.Task, commands [][]string) error {
	for i, argv := range commands {
		if err := w.Sandbox.FindProgram(argv[0]); err != nil {
			return err
		}
		// Only the patch can bring a program in the workspace to the first command.
		name := path.Clean(argv[0])
		if i == 0 && strings.Contains(argv[0], "/") && filepath.IsLocal(name) && !disk.Exists(filepath.Join(w.Tree, name)) && !w.Base.Has(name) && task.Forbids(name) != "" {
			return fault.New(fault.CommandNotFound, "the program %s is not in the base commit, and write_paths does not let the model add it", argv[0]).
				WithHint("commit it, or add a setup command that installs it: a workspace has none of your ignored files")
		}
		if strings.Contains(strings.Join(argv, " "), "install") {
			break // it may bring the programs of those that follow
		}
	}
	return nil
}

var pathLike = regexp.MustCompile(`[\w.@+-]*(/[\w.@+-]+)+|[\w-]+\.\w+`)

// namesNewFile reports whether a command names a file that the base lacks and the model may create.
func namesNewFile(task *taskspec.Task, base *git.Commit, argv []string) bool {
	return slices.ContainsFunc(pathLike.FindAllString(strings.Join(argv, " "), -1), func(word string) bool {
		name := path.Clean(word)
		return filepath.IsLocal(name) && !strings.Contains(name, "...") && task.Forbids(name) == "" && !base.Has(name) && len(base.Under(name+"/")) == 0
	})
}
