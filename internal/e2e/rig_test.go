package e2e

import (
	"bytes"
	"encoding/json"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"litectrl/controller"
	"litectrl/internal/disk"
	"litectrl/internal/fault"
	"litectrl/internal/scripted"
	"litectrl/taskspec"
)

// fix is the shell command with which the model does the default task.
const fix = "echo fixed > src/a.txt"

// files maps a path to its content.
type files map[string]string

// rig is one user's machine: a home, a Codex home that points at a scripted
// model, a repository, and a task that the model solves.
type rig struct {
	testing.TB
	dir, home, codexHome, repo string
	version                    string
	env                        []string
	task                       taskspec.Task
	model                      *model
	// noMounts leaves litectrl with the back end that uses a profile of Codex's.
	noMounts bool
	// prefix is a command that starts each litectrl.
	prefix []string
}

func newRig(t testing.TB, version string) *rig {
	dir, err := os.MkdirTemp("", "rig")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, disk.RemoveAll(dir)) })
	dir = disk.Resolve(dir)
	r := &rig{TB: t, dir: dir, version: version, home: dir + "/home", codexHome: dir + "/codex", repo: dir + "/repo"}
	r.env = []string{
		"HOME=" + r.home, "CODEX_HOME=" + r.codexHome, "PATH=" + os.Getenv("PATH"), "LITECTRL_CODEX_BIN=" + codexBin(version),
		"GORACE=atexit_sleep_ms=0 halt_on_error=1", "GIT_CONFIG_NOSYSTEM=1", "RIG=" + dir, "LITECTRL_ALLOW_READ=" + dir + "/open",
	}
	// Through this directory a test talks to commands in the sandbox.
	require.NoError(t, os.Mkdir(dir+"/open", 0o777))
	r.model = newModel(t)
	r.model.does(fix)
	r.configure("", "")
	r.write(r.home, files{".gitconfig": "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n[protocol \"file\"]\nallow = always\n"})
	r.task = taskspec.Task{
		Version: 1, TaskID: "task", Goal: "Fix a.txt.", WritePaths: []taskspec.Pattern{"src/**"},
		Verify: commands("grep -q fixed src/a.txt"), Limits: taskspec.DefaultLimits(),
	}
	r.task.Limits.MaxRuntimeMinutes = 3
	require.NoError(t, os.Mkdir(r.repo, 0o777))
	r.sh("git init -q")
	r.commit(files{"src/a.txt": "broken\n", "README.md": "readme\n", ".gitignore": "ignored/\n*.log\n.env\n"})
	return r
}

// onEachCodex runs a test on both supported ends of Codex.
func onEachCodex(t *testing.T, test func(r *rig)) {
	t.Parallel()
	for _, version := range []string{oldest, newest} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			test(newRig(t, version))
		})
	}
}

// onNewest is for what does not depend on the version of Codex.
func onNewest(t *testing.T) *rig {
	t.Parallel()
	return newRig(t, newest)
}

// commands makes each script a command of its own.
func commands(scripts ...string) (argvs [][]string) {
	for _, script := range scripts {
		argvs = append(argvs, []string{"sh", "-c", script})
	}
	return argvs
}

func (r *rig) setenv(pairs ...string) { r.env = append(r.env, pairs...) }

func (r *rig) write(dir string, contents files) {
	for name, content := range contents {
		mode := os.FileMode(0o644)
		if strings.HasPrefix(content, "#!") {
			mode = 0o755
		}
		require.NoError(r, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o777))
		// A child that another test forks meanwhile would hold a program open for writing.
		syscall.ForkLock.RLock()
		err := os.WriteFile(filepath.Join(dir, name), []byte(content), mode)
		syscall.ForkLock.RUnlock()
		require.NoError(r, err)
	}
}

func (r *rig) read(name string) string {
	content, err := os.ReadFile(name)
	require.NoError(r, err)
	return string(content)
}

// commit adds files to the repository, and makes the new commit the task's base.
func (r *rig) commit(contents files) {
	r.write(r.repo, contents)
	r.task.BaseSHA = r.sh("git add -Af && git commit -qm change --allow-empty && git rev-parse HEAD")
}

// sh runs a script in the repository and returns its output.
func (r *rig) sh(script string) string { return r.shIn(r.repo, script) }

func (r *rig) shIn(dir, script string) string {
	r.Helper()
	cmd := exec.Command("sh", "-ec", script)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Env, cmd.Stderr = dir, r.env, &stderr
	out, err := cmd.Output()
	require.NoError(r, err, "%s\n%s%s", script, out, &stderr)
	return strings.TrimSpace(string(out))
}

// taskFile saves the task as it now stands.
func (r *rig) taskFile() string {
	text, err := json.Marshal(r.task)
	require.NoError(r, err)
	file, err := os.CreateTemp(r.dir, "task-*.json")
	require.NoError(r, err)
	_, err = file.Write(text)
	require.NoError(r, err)
	require.NoError(r, file.Close())
	return file.Name()
}

func (r *rig) statePath() string { return r.home + "/.litectrl/state.sqlite" }

// process is a litectrl that has been started.
type process struct {
	*exec.Cmd
	rig            *rig
	stdout, stderr syncBuffer
}

func (r *rig) command(args ...string) *process {
	argv := slices.Concat(r.prefix, []string{binary}, args)
	p := &process{Cmd: exec.Command(argv[0], argv[1:]...), rig: r}
	p.Dir, p.Env, p.Stdout, p.Stderr = r.dir, r.env, &p.stdout, &p.stderr
	if r.noMounts {
		p.refuseMounts()
	}
	return p
}

func (r *rig) taskArgs(args ...string) []string {
	return slices.Concat([]string{"--task", r.taskFile(), "--repo", r.repo}, args)
}

// start starts the task.
func (r *rig) start(args ...string) *process { return r.command(r.taskArgs(args...)...).start() }

func (p *process) start() *process {
	require.NoError(p.rig, p.Start())
	p.rig.Cleanup(func() { _ = p.Process.Kill() })
	return p
}

// run runs the task to its end.
func (r *rig) run(args ...string) outcome { return r.start(args...).wait() }

// litectrl runs any command to its end.
func (r *rig) litectrl(args ...string) outcome { return r.command(args...).start().wait() }

// outcome is how a litectrl ended. Result is set if it printed one.
type outcome struct {
	controller.Result
	t              testing.TB
	code           int
	stdout, stderr string
}

func (p *process) wait() outcome {
	_ = p.Wait()
	o := outcome{t: p.rig.TB, code: p.ProcessState.ExitCode(), stdout: p.stdout.String(), stderr: p.stderr.String()}
	require.NotContains(p.rig, o.stderr, "DATA RACE")
	_ = json.Unmarshal([]byte(o.stdout), &o.Result)
	return o
}

// kill is a crash.
func (p *process) kill() {
	_ = p.Process.Kill()
	_ = p.Wait()
}

// await waits for a line of progress.
func (p *process) await(text string) {
	p.rig.Helper()
	p.rig.until(text+" in the progress", func() bool { return strings.Contains(p.stderr.String(), text) })
}

func (r *rig) until(what string, holds func() bool) {
	r.Helper()
	require.Eventually(r, holds, time.Minute, 2*time.Millisecond, "waiting for %s", what)
}

func (o outcome) String() string {
	text := o.stdout + o.stderr
	if failed := o.Failed(); failed != nil {
		log, _ := os.ReadFile(failed.Log)
		text += string(log[max(0, len(log)-4000):])
	}
	return text
}

func (o outcome) ready() outcome {
	o.t.Helper()
	require.Equal(o.t, "READY", o.Status, "%s", o)
	require.Zero(o.t, o.code)
	return o
}

// exitCodes is the documented exit code of each reason.
var exitCodes = map[fault.Reason]int{
	"NO_CHANGES": 1, "SCOPE_VIOLATION": 1, "VERIFY_FAILED": 1, "VERIFY_MUTATED": 1, "REGRESSION_UNPROVEN": 1, "BASELINE_MISMATCH": 1, "TASK_BLOCKED": 1,
	"TOKEN_BUDGET_EXCEEDED": 1, "RUNTIME_EXCEEDED": 1, "USAGE_UNREPORTED": 1, "TURN_FAILED": 1, "RUN_UNCERTAIN": 1, "CANCELLED": 1, "WORKSPACE_CHANGED": 1, "LIMIT_EXCEEDED": 1,
	"INVALID_USAGE": 2, "INVALID_TASK": 2,
	"REPO_UNUSABLE": 3, "BASE_NOT_FOUND": 3, "STATE_UNUSABLE": 3, "CODEX_UNAVAILABLE": 3, "NOT_LOGGED_IN": 3, "MODEL_UNAVAILABLE": 3,
	"SANDBOX_UNAVAILABLE": 3, "COMMAND_NOT_FOUND": 3, "SETUP_FAILED": 3,
	"QUOTA_EXCEEDED": 75, "QUOTA_UNKNOWN": 75, "PROVIDER_UNAVAILABLE": 75, "RUN_BUSY": 75, "SOURCE_CHANGED": 75,
}

// stopped also checks the exit code and what it implies.
func (o outcome) stopped(reason fault.Reason, code int) outcome {
	o.t.Helper()
	require.EqualValues(o.t, reason, o.Reason, "%s", o)
	require.Equal(o.t, "STOPPED", o.Status)
	require.Equal(o.t, code, o.code, "%s", o)
	require.NotEmpty(o.t, o.Hint)
	if code < 128 {
		require.Equal(o.t, exitCodes[reason], o.code)
		require.Equal(o.t, code == 3 || code == 75, o.Retryable)
		require.Equal(o.t, code == 1, o.State == "STOPPED")
	}
	return o
}

func (o outcome) violations() (paths []string) {
	for _, violation := range o.Violations {
		require.NotEmpty(o.t, violation.Why)
		paths = append(paths, violation.Path)
	}
	return paths
}

// patched returns a fresh checkout of the base with the result's patch applied.
func (r *rig) patched(o outcome) string {
	dir, err := os.MkdirTemp(r.dir, "patched")
	require.NoError(r, err)
	r.shIn(dir, "git clone -qn '"+r.repo+"' . && git checkout -q "+r.task.BaseSHA+" && git apply '"+string(o.Patch)+"'")
	return dir
}

// survivors lists the processes that a litectrl of this rig started.
func (r *rig) survivors() []string { return slices.Collect(maps.Values(r.processes())) }

// processes returns the command line of each process that has the rig's environment.
func (r *rig) processes() map[int]string {
	commands := map[int]string{}
	environs, _ := filepath.Glob("/proc/[0-9]*/environ")
	for _, name := range environs {
		if environ, _ := os.ReadFile(name); bytes.Contains(environ, []byte("RIG="+r.dir+"\x00")) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(name)))
			command, _ := os.ReadFile(filepath.Dir(name) + "/cmdline")
			commands[pid] = string(command)
		}
	}
	return commands
}

type syncBuffer struct {
	mutex  sync.Mutex
	buffer bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.buffer.Write(p)
}

func (b *syncBuffer) String() string {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.buffer.String()
}

// calls makes each turn run pieces of tool code, one a step, and then finish.
func (m *model) calls(code ...string) {
	m.follows(func(w http.ResponseWriter, _ *http.Request, request scripted.Request, _ int) {
		reply := scripted.Reply{Message: "Done.", Tokens: stepTokens}
		if step := len(request.Outputs); step < len(code) {
			reply.Code = code[step]
		}
		scripted.Write(w, request, reply)
	})
}

// printed is output with the line breaks that Codex has escaped.
func (m *model) printed() string { return strings.ReplaceAll(m.output(), `\n`, "\n") }
