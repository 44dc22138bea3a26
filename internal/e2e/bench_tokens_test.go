package e2e

import (
	"cmp"
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"litectrl/internal/scripted"
	"litectrl/taskspec"
)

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
		first, all = cmp.Or(first, request.Size), all+request.Size
	}
	return first, all
}

var kilobyte = strings.Repeat("some line of code in a small file\n", 30)

// tokenRatios measures the first request with no context, and a task that reads
// two files of 1 KB and edits one: the peer's bytes, ours, and ours when lean.
func tokenRatios(r *rig) (first, task [3]int) {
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
	header("a week of nightly runs for one unmerged fix", "peer", "litectrl", "ratio", "target")
	peer, ours := weekOfNights(newRig(b, newest))
	row("bytes sent to the model", peer, ours, fmt.Sprintf("%.3f", ratio(ours, peer)), 0.07)
}

// weekOfNights returns the bytes that reach the model in seven nights, while main moves and the fix waits for review.
func weekOfNights(r *rig) (peer, ours int) {
	r.commit(files{"src/a.txt": "broken\n" + kilobyte, "src/b.txt": kilobyte})
	r.model.edits("src/a.txt", "src/b.txt")
	r.task.WritePaths, r.task.ContextPaths, r.task.Baseline = []taskspec.Pattern{"src/a.txt"}, []string{"src/b.txt"}, taskspec.MustFail
	for night := range 7 {
		r.commit(files{"README.md": fmt.Sprintln(night)})
		_, sent := r.sent(r.peer(codexBin(r.version)))
		peer += sent
		_, sent = r.sent(r.command(r.taskArgs("--base", "main", "--release")...).Cmd)
		ours += sent
	}
	return peer, ours
}

func TestAWeekOfNightsStaysSmall(t *testing.T) {
	peer, ours := weekOfNights(onNewest(t))
	require.LessOrEqual(t, ratio(ours, peer), 0.07)
}
