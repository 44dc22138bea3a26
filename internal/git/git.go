// Package git owns every call of the git program: reading the user's
// repository, registering a linked worktree in it, and the private git
// directory through which workspaces are checked out and patches are built.
package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"litectrl/internal/fault"
	"litectrl/internal/proc"
)

// Error is a git command that ran and failed.
type Error struct {
	Command string
	Code    int
	Stderr  string
}

func (e *Error) Error() string { return fmt.Sprintf("git %s: %s", e.Command, e.Stderr) }

// Failed reports whether err is git's own refusal, and not a cancellation or
// a git that could not start.
func Failed(err error) bool {
	_, ok := errors.AsType[*Error](err)
	return ok
}

// caller is the one way to call git: no inherited GIT_*, no network, no
// hooks or monitors, no replace refs, and no optional writes.
type caller struct {
	dir string
	env []string
}

func (c caller) with(env ...string) caller { return caller{c.dir, slices.Concat(c.env, env)} }

func (c caller) inTree(dir string) caller { return caller{dir, c.env}.with("GIT_WORK_TREE=" + dir) }

func (c caller) stream(ctx context.Context, stdin io.Reader, stdout io.Writer, args ...string) error {
	stderr := &proc.Tail{Max: 4096}
	err := proc.Run(ctx, proc.Spec{
		Argv: append([]string{"git", "-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null"}, args...),
		Dir:  c.dir,
		Env: slices.Concat(proc.Environ(), configFiles(), []string{
			"LC_ALL=C", "GIT_ALLOW_PROTOCOL=none", "GIT_NO_LAZY_FETCH=1", "GIT_TERMINAL_PROMPT=0",
			"GIT_NO_REPLACE_OBJECTS=1", "GIT_OPTIONAL_LOCKS=0",
		}, configVariables(safeDirectories()), c.env),
		Stdin: stdin, Stdout: stdout, Stderr: stderr, Tame: true,
	})
	if _, ok := errors.AsType[*exec.Error](err); ok {
		return fault.New(fault.RepoUnusable, "git is not on PATH").WithHint("install git, or add its directory to PATH; cron's PATH is short")
	}
	if code, ok := proc.ExitCode(err); ok && code != 0 {
		return &Error{Command: args[0], Code: code, Stderr: stderr.String()}
	}
	return err
}

// configVariables spells "key=value" settings as the variables that git reads.
func configVariables(settings []string) []string {
	env := []string{"GIT_CONFIG_COUNT=" + strconv.Itoa(len(settings))}
	for i, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		env = append(env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", i, key), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", i, value))
	}
	return env
}

// configFiles returns the variables that say where the user's own settings are.
func configFiles() []string {
	return slices.DeleteFunc(os.Environ(), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return name != "GIT_CONFIG_GLOBAL" && name != "GIT_CONFIG_SYSTEM"
	})
}

// safeDirectories returns the one kind of setting in the environment that is kept.
// In a CI container, it is how git is told to trust a checkout that another user owns.
func safeDirectories() (settings []string) {
	count, _ := strconv.Atoi(os.Getenv("GIT_CONFIG_COUNT"))
	for i := range min(count, len(os.Environ())) {
		if strings.EqualFold(os.Getenv(fmt.Sprint("GIT_CONFIG_KEY_", i)), "safe.directory") {
			settings = append(settings, "safe.directory="+os.Getenv(fmt.Sprint("GIT_CONFIG_VALUE_", i)))
		}
	}
	return settings
}

// run feeds git the records, each ended by NUL, and returns its output.
func (c caller) run(ctx context.Context, records []string, args ...string) (string, error) {
	var stdin io.Reader
	if len(records) > 0 {
		stdin = strings.NewReader(strings.Join(records, "\x00") + "\x00")
	}
	var stdout bytes.Buffer
	err := c.stream(ctx, stdin, &stdout, args...)
	return stdout.String(), err
}

func (c caller) line(ctx context.Context, args ...string) (string, error) {
	out, err := c.run(ctx, nil, args...)
	return strings.TrimSuffix(out, "\n"), err
}

func (c caller) records(ctx context.Context, records []string, args ...string) ([]string, error) {
	out, err := c.run(ctx, records, args...)
	return strings.FieldsFunc(out, func(r rune) bool { return r == 0 }), err
}

// Version returns git's version.
func Version(ctx context.Context) (string, error) {
	version, err := caller{}.line(ctx, "version")
	return strings.TrimPrefix(version, "git version "), err
}
