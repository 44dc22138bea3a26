package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"litectrl/appserver"
	"litectrl/internal/disk"
	"litectrl/internal/scripted"
	"litectrl/state"
	"litectrl/taskspec"
)

// The benchmarks print Markdown tables. Each ratio comes from runs taken in turn.

func row(cells ...any) {
	for _, cell := range cells {
		switch cell := cell.(type) {
		case time.Duration:
			fmt.Printf("| %.0f ms ", cell.Seconds()*1000)
		case float64:
			fmt.Printf("| %.2f ", cell)
		default:
			fmt.Printf("| %v ", cell)
		}
	}
	fmt.Println("|")
}

func header(cells ...any) {
	fmt.Println()
	row(cells...)
	fmt.Println(strings.Repeat("|---", len(cells)) + "|")
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

func ratio[T time.Duration | int](ours, peers T) float64 { return float64(ours) / float64(peers) }

// timed runs a command with no write of an earlier one still under way.
func (r *rig) timed(cmd *exec.Cmd) time.Duration {
	syscall.Sync()
	began := time.Now()
	require.NoError(r, cmd.Run(), "%v\n%v%v", cmd.Args, cmd.Stdout, cmd.Stderr)
	return time.Since(began)
}

// peer is what users would type instead.
func (r *rig) peer(program string) *exec.Cmd {
	cmd := exec.Command(program, slices.Concat(plainExec, []string{"--worktree", "--sandbox", "workspace-write", r.task.Goal})...)
	cmd.Dir, cmd.Env, cmd.Stderr = r.repo, r.env, &syncBuffer{}
	return cmd
}

// edits makes the model edit one file. It reads the files first, unless its prompt has them.
func (m *model) edits(reads ...string) {
	m.follows(func(w http.ResponseWriter, _ *http.Request, request scripted.Request, _ int) {
		steps := []string{scripted.Edit("src/a.txt", "broken", "fixed"), ""}
		if len(reads) > 0 && !strings.Contains(request.Prompt, "broken") {
			steps = slices.Insert(steps, 0, scripted.Shell("cat "+strings.Join(reads, " ")))
		}
		scripted.Write(w, request, scripted.Reply{Code: steps[len(request.Outputs)], Message: "Done.", Tokens: stepTokens})
	})
}

// sent returns the size of the first request, and of all requests, that a command makes.
func (r *rig) sent(cmd *exec.Cmd) (first, all int) {
	before := len(r.model.seen())
	require.NoError(r, cmd.Run(), cmd.Stderr)
	requests := r.model.seen()[before:]
	for _, request := range requests {
		all += request.Size
	}
	return requests[0].Size, all
}

// tokenRatios measures the first request with no context, and a task that reads
// two files of 1 KB and edits one: the peer's bytes, ours, and ours when lean.
func tokenRatios(r *rig) (first, task [3]int) {
	kilobyte := strings.Repeat("some line of code in a small file\n", 30)
	r.commit(files{"src/a.txt": "broken\n" + kilobyte, "src/b.txt": kilobyte})
	r.model.edits("src/a.txt", "src/b.txt")
	peer := r.peer(codexBin(r.version))
	peer.Args = slices.DeleteFunc(peer.Args, func(arg string) bool { return arg == "--worktree" && r.version == oldest })
	first[0], task[0] = r.sent(peer)
	for i, instructions := range []string{"", taskspec.Lean} {
		r.task.Model.Instructions = instructions
		r.task.WritePaths, r.task.ContextPaths = []taskspec.Pattern{"src/**"}, nil
		first[i+1], _ = r.sent(r.command(r.taskArgs()...).Cmd)
		r.task.WritePaths, r.task.ContextPaths = []taskspec.Pattern{"src/a.txt"}, []string{"src/b.txt"}
		_, task[i+1] = r.sent(r.command(r.taskArgs()...).Cmd)
	}
	return first, task
}

func TestRequestsStaySmall(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		first, task := tokenRatios(r)
		require.LessOrEqual(r, ratio(first[1], first[0]), 0.75)
		require.LessOrEqual(r, ratio(first[2], first[0]), 0.37)
		require.LessOrEqual(r, ratio(task[1], task[0]), 0.50)
		require.LessOrEqual(r, ratio(task[2], task[0]), 0.26)
	})
}

func BenchmarkTokens(b *testing.B) {
	header("bytes sent to the model", "Codex", "peer", "default", "ratio", "lean", "ratio")
	for _, version := range []string{oldest, newest} {
		first, task := tokenRatios(newRig(b, version))
		row("first request, no context", version, first[0], first[1], ratio(first[1], first[0]), first[2], ratio(first[2], first[0]))
		row("read two files, edit one", version, task[0], task[1], ratio(task[1], task[0]), task[2], ratio(task[2], task[0]))
	}
}

// grow commits files of 5.6 KB, a hundred to a directory: every step-th of the first count.
func (r *rig) grow(count, step int) {
	random := rand.New(rand.NewPCG(uint64(count), uint64(len(r.model.seen()))))
	cmd := exec.Command("git", "fast-import", "--quiet")
	cmd.Dir, cmd.Env = r.repo, r.env
	pipe, err := cmd.StdinPipe()
	require.NoError(r, err)
	require.NoError(r, cmd.Start())
	stream := bufio.NewWriter(pipe)
	_, _ = fmt.Fprintf(stream, "commit refs/heads/main\ncommitter Test <test@example.com> 0 +0000\ndata 0\nfrom %s\n", r.task.BaseSHA)
	for i := 0; i < count; i += step {
		var content strings.Builder
		for content.Len() < 5600 {
			fmt.Fprintf(&content, "func name%d(value int) int { return value * %d }\n", random.IntN(1e5), random.IntN(1e3))
		}
		_, _ = fmt.Fprintf(stream, "M 644 inline pkg%d/file%d.go\ndata %d\n%s\n", i/100, i, content.Len(), &content)
	}
	require.NoError(r, stream.Flush())
	require.NoError(r, pipe.Close())
	require.NoError(r, cmd.Wait())
	r.task.BaseSHA = r.sh("git reset -q --hard; git rev-parse HEAD")
}

var peakMemory = regexp.MustCompile(`VmHWM:\s*(\d+)`)

// peak runs the task and returns the controller's own peak memory in MB.
func (r *rig) peak(args ...string) string {
	r.task.Goal += "."
	p := r.start(args...)
	kilobytes := 0
	for {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Process.Pid))
		match := peakMemory.FindSubmatch(status)
		if match == nil {
			p.wait().ready()
			return fmt.Sprint(kilobytes/1000, " MB")
		}
		kilobytes, _ = strconv.Atoi(string(match[1]))
		time.Sleep(2 * time.Millisecond)
	}
}

// steps returns how long the newest run took between its landmarks.
func (r *rig) steps(whole time.Duration) (took []time.Duration) {
	var last time.Time
	for text := range strings.Lines(r.litectrl("events", r.task.TaskID).stdout) {
		var event state.Event
		require.NoError(r, json.Unmarshal([]byte(text), &event))
		if event.Kind == state.KindState || event.Message == "turn 1 ended" {
			if !last.IsZero() {
				took = append(took, event.Time.Sub(last))
				whole -= event.Time.Sub(last)
			}
			last = event.Time
		}
	}
	return append(took, whole)
}

func BenchmarkTime(b *testing.B) {
	var totals, steps [][]any
	for _, c := range []struct {
		files, rounds int
		tool          string
	}{
		{20, 15, "shell"}, {20, 15, "apply_patch"}, {2000, 11, "shell"}, {2000, 11, "apply_patch"},
		{5000, 5, "apply_patch"}, {50000, 5, "apply_patch"},
	} {
		r := newRig(b, newest)
		r.grow(c.files, 1)
		if c.tool == "apply_patch" {
			r.model.edits()
		}
		r.task.Verify = [][]string{{"true"}}
		native, err := appserver.Locate(codexBin(newest), nil)
		require.NoError(b, err)

		root := func(mode string) string { return r.home + "/.litectrl/" + mode }
		var peers, natives []time.Duration
		ours, parts := map[string][]time.Duration{}, map[string][][]time.Duration{}
		// The first round warms Codex's home and fills the pool.
		for round := range c.rounds + 1 {
			r.grow(c.files, 100)
			peer, direct := r.timed(r.peer(codexBin(newest))), r.timed(r.peer(native.Path))
			if round > 0 {
				peers, natives = append(peers, peer), append(natives, direct)
			}
			for _, mode := range []string{"new", "released"} {
				r.task.TaskID = fmt.Sprint(mode, round)
				took := r.timed(r.command(r.taskArgs("--workspace-root", root(mode), "--release="+strconv.FormatBool(mode == "released"))...).Cmd)
				if round > 0 {
					ours[mode], parts[mode] = append(ours[mode], took), append(parts[mode], r.steps(took))
				}
			}
			// A round leaves three checkouts, which is over a gigabyte at 50,000 files.
			require.NoError(b, disk.Empty(r.codexHome+"/worktrees"))
			require.NoError(b, disk.Empty(root("new")+"/runs"))
			r.sh("git worktree prune")
		}
		for _, mode := range []string{"new", "released"} {
			name, took := fmt.Sprintf("%d files, %s, %s", c.files, c.tool, mode), median(ours[mode])
			totals = append(totals, []any{name, took, median(peers), ratio(took, median(peers)), median(natives), ratio(took, median(natives)), r.peak("--workspace-root", root(mode))})
			cells := []any{name}
			for step := range parts[mode][0] {
				var times []time.Duration
				for _, run := range parts[mode] {
					times = append(times, run[step])
				}
				cells = append(cells, median(times))
			}
			steps = append(steps, cells)
		}
		require.NoError(b, disk.RemoveAll(r.dir))
	}
	header("whole process", "litectrl", "peer", "ratio", "peer without npm's wrapper", "ratio", "our peak memory")
	for _, cells := range totals {
		row(cells...)
	}
	header("steps", "checkout", "wait for Codex", "turn", "audit, patch", "restore", "verify, audit", "start, exit")
	for _, cells := range steps {
		row(cells...)
	}
}

func BenchmarkMemory(b *testing.B) {
	r := newRig(b, newest)
	r.setenv("A_TOKEN=a value to mask")
	r.task.Verify = commands("yes 'a line of output' | head -c 1000000000")
	header("memory", "our peak")
	row("1 GB of verification output", r.peak())
}
