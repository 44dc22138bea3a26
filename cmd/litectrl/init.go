package main

import (
	"cmp"
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"litectrl/cmd/litectrl/render"
	"litectrl/internal/fault"
	"litectrl/internal/git"
	"litectrl/internal/proc"
	"litectrl/taskspec"
)

type initFlags struct {
	repo, goal, id, output string
	write, verify          []string
}

func (a *app) initCommand() *cobra.Command {
	var f initFlags
	command := &cobra.Command{
		Use: "init --goal TEXT --write PATTERN", Short: "Write a task file",
		Long: `Writes a task that is pinned to HEAD. Without --verify it proposes the checks,
and the set-up, from go.mod, go.work, package.json, Cargo.toml, pyproject.toml or
a Makefile, for the tools that are on PATH.`,
		Example: `  litectrl init --goal "Retry failed uploads" --write "upload/**" -o task.json
  litectrl init --goal "Fix the lint" --write "src/**" --verify "npm run lint"`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fault.New(fault.InvalidUsage, "%q belongs to no flag", args[0]).
					WithHint(`put each value in quotes, as in --write "upload/**", so that the shell neither splits nor expands it`)
			}
			return nil
		},
		RunE: func(command *cobra.Command, _ []string) error {
			text, err := a.draft(command, f)
			if err != nil {
				return fault.From(err)
			}
			if f.output == "" {
				a.stdout.Printf("%s", text)
				return nil
			}
			return a.create(f, text)
		},
	}
	flags := command.Flags()
	repoFlag(command, &f.repo)
	flags.StringVar(&f.goal, "goal", "", "what the model is to do")
	flags.StringArrayVar(&f.write, "write", nil, "a file, dir/** or glob that may change, from the repository's root; repeatable")
	flags.StringVar(&f.id, "id", "", "the task's id; by default made from the goal")
	flags.StringArrayVar(&f.verify, "verify", nil, "a `command` that must pass, run by sh unless it is plain words; repeatable")
	flags.StringVarP(&f.output, "output", "o", "", "write a new `file` instead of standard output")
	return command
}

func (a *app) draft(command *cobra.Command, f initFlags) (string, error) {
	if strings.TrimSpace(f.goal) == "" || len(f.write) == 0 {
		return "", fault.New(fault.InvalidUsage, "init needs --goal and --write").WithHint(`for example: litectrl init --goal "Retry failed uploads" --write "upload/**"`)
	}
	ctx := command.Context()
	repo, err := git.Open(ctx, f.repo)
	if err != nil {
		return "", err
	}
	task := taskspec.Task{Version: 1, TaskID: cmp.Or(f.id, slug(f.goal)), Goal: f.goal, Limits: taskspec.DefaultLimits()}
	if task.BaseSHA, err = repo.Resolve(ctx, "HEAD"); err != nil {
		return "", err
	}
	for _, path := range f.write {
		// "" and "/" are left for the task's rules to refuse: an unset variable must not open every path.
		switch dir := strings.TrimPrefix(strings.TrimSuffix(path, "/"), "./"); {
		case dir == "":
		case dir == ".":
			path = "**"
		case strings.HasSuffix(path, "/") || repo.IsDir(ctx, task.BaseSHA, dir):
			path = dir + "/**"
		default:
			path = dir
		}
		task.WritePaths = append(task.WritePaths, taskspec.Pattern(path))
	}
	files, err := repo.Paths(ctx, task.BaseSHA)
	if err != nil {
		return "", err
	}
	var missing []string
	task.Setup, task.Verify, missing = project{files, func(name string) string { return repo.File(ctx, task.BaseSHA, name) }}.propose()
	for _, tool := range missing {
		a.stderr.Printf("%s is not on PATH, so no set-up or check is proposed for it.\n", tool)
	}
	if len(f.verify) > 0 {
		task.Verify = nil
	}
	for _, text := range f.verify {
		task.Verify = append(task.Verify, taskspec.Command(text))
	}
	if len(task.Verify) == 0 {
		return "", fault.New(fault.InvalidUsage, "found no check to propose in the committed files").WithHint(`name a check, such as --verify "make test"`)
	}

	text := wordList.ReplaceAllStringFunc(render.JSON(task, "  "), func(list string) string {
		return lineBreak.ReplaceAllString(strings.ReplaceAll(list, ",\n", ", \n"), "")
	})
	if _, err := taskspec.Load(strings.NewReader(text), ""); err != nil {
		return "", fault.From(err).WithHint("correct the flag that gives that field")
	}
	for _, pattern := range task.WritePaths {
		if !slices.ContainsFunc(files, pattern.Match) {
			a.stderr.Printf("%q covers no file of HEAD. Unless it is for new files, write it from the repository's root.\n", pattern)
		}
	}
	if dirty, _ := repo.Dirty(ctx); len(dirty) > 0 {
		a.stderr.Printf("The task is pinned to HEAD: it will not see your uncommitted changes.\n")
	}
	return text, nil
}

// A list of strings reads best on one line.
var (
	wordList  = regexp.MustCompile(`\[\n( *".*\n)+ *\]`)
	lineBreak = regexp.MustCompile(`\n *`)
	notInID   = regexp.MustCompile(`[^a-z0-9]+`)
)

func slug(goal string) string {
	words := strings.Fields(notInID.ReplaceAllString(strings.ToLower(goal), " "))
	id := strings.Join(words[:min(5, len(words))], "-")
	return cmp.Or(id[:min(48, len(id))], "task")
}

func (a *app) create(f initFlags, text string) error {
	file, err := os.OpenFile(f.output, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err == nil {
		_, err = file.WriteString(text)
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		return fault.New(fault.InvalidUsage, "%v", err).WithHint("give -o a new file in a writable directory; init overwrites nothing")
	}
	next := []string{"litectrl", "--task", f.output}
	if f.repo != "." {
		next = append(next, "--repo", f.repo)
	}
	a.stderr.Printf("Wrote %s. Read its checks, then run: %s\n", render.Line(f.output), render.Line(proc.Quote(next...)))
	return nil
}
