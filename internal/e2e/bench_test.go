package e2e

import (
	"bufio"
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/stretchr/testify/require"

	"litectrl/internal/disk"
	"litectrl/state"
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
	fmt.Println(strings.Repeat("|---", len(cells)+strings.Count(fmt.Sprint(cells...), "|")) + "|")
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

// peak runs the task anew and returns the controller's own peak memory in MB.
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

// stepNames are the columns of the table of steps. The last is what lies before the first event and after the last.
var stepNames = []string{"checkout", "preflight", "set-up", "turn", "capture", "audit", "verify", "start, exit"}

// steps returns how long the task's newest run spent in each step.
func (r *rig) steps(whole time.Duration) []time.Duration {
	took := make([]time.Duration, len(stepNames))
	var last time.Time
	for text := range strings.Lines(r.litectrl("events", r.task.TaskID).stdout) {
		var event state.Event
		require.NoError(r, json.Unmarshal([]byte(text), &event))
		if i := slices.Index(stepNames, event.Step); i >= 0 && !last.IsZero() {
			took[i] += event.Time.Sub(last)
			whole -= event.Time.Sub(last)
		}
		last = event.Time
	}
	took[len(took)-1] = whole
	return took
}

// race is one row of the table of times.
type race struct {
	name   string
	rounds int
	// target is the ratio to reach. With 0 it is the peer's time, one more set-up and half a second.
	target float64
	reuse  bool
	// prepare makes the project. Round follows before each round.
	prepare, round func(r *rig)
}

func filesRace(count, rounds int, reuse bool, target float64) race {
	name := humanize.Comma(int64(count)) + " files, new workspace"
	if reuse {
		name = strings.Replace(name, "new", "reused", 1)
	}
	return race{name, rounds, target, reuse, func(r *rig) {
		r.grow(count, 1)
		r.model.edits()
		r.task.Verify = [][]string{{"true"}}
	}, func(r *rig) { r.grow(count, 100) }}
}

// run times the peer and litectrl in turn, and returns the cells of both tables.
func (c race) run(b *testing.B) (total, steps []any) {
	r := newRig(b, newest)
	defer func() { require.NoError(b, disk.RemoveAll(r.dir)) }()
	c.prepare(r)
	root := r.home + "/.litectrl/workspaces"
	var peers, setUps, ours []time.Duration
	parts := make([][]time.Duration, len(stepNames))
	// The first round warms Codex's home and fills the pool.
	for round := range c.rounds + 1 {
		c.round(r)
		turn := r.timed(r.peer(codexBin(newest)))
		setUp, checks := r.byHand(r.task.Setup), r.byHand(r.task.Verify)
		r.task.TaskID = fmt.Sprint("round", round)
		took := r.timed(r.command(r.taskArgs("--release=" + strconv.FormatBool(c.reuse))...).Cmd)
		if round > 0 {
			peers, setUps, ours = append(peers, turn+setUp+checks), append(setUps, setUp), append(ours, took)
			for i, part := range r.steps(took) {
				parts[i] = append(parts[i], part)
			}
		}
		// Without reuse, each round is litectrl's first on the repository.
		require.NoError(b, disk.Empty(r.codexHome+"/worktrees"))
		if !c.reuse {
			require.NoError(b, disk.Empty(root))
		}
		r.sh("git worktree prune")
	}
	target := cmp.Or(c.target, ratio(median(peers)+median(setUps)+500*time.Millisecond, median(peers)))
	steps = []any{c.name}
	for _, times := range parts {
		steps = append(steps, median(times))
	}
	return []any{c.name, median(ours), median(peers), ratio(median(ours), median(peers)), target, r.peak()}, steps
}

// byHand times commands in the peer's worktree, with the user's own caches.
func (r *rig) byHand(commands [][]string) (took time.Duration) {
	trees, _ := filepath.Glob(r.codexHome + "/worktrees/*/repo")
	require.Len(r, trees, 1)
	for _, argv := range commands {
		cmd := exec.Command(argv[0], argv[1:]...)
		cmd.Dir, cmd.Env, cmd.Stderr = trees[0], r.env, &syncBuffer{}
		took += r.timed(cmd)
	}
	return took
}

var only = flag.String("only", "", "time only the cases whose name holds this text")

func BenchmarkTime(b *testing.B) {
	var totals, steps [][]any
	for _, c := range []race{
		goRace, npmRace, filesRace(20, 21, false, 1.3), filesRace(2000, 11, false, 1), filesRace(50000, 5, false, 0.8), filesRace(50000, 5, true, 0.3),
	} {
		if strings.Contains(c.name, *only) {
			total, parts := c.run(b)
			totals, steps = append(totals, total), append(steps, parts)
		}
	}
	header("case", "litectrl", "peer", "ratio", "target", "our peak memory")
	for _, cells := range totals {
		row(cells...)
	}
	header("steps", strings.Join(stepNames, " | "))
	for _, cells := range steps {
		row(cells...)
	}
}
