package e2e

import (
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"litectrl/internal/scripted"
	"litectrl/state"
)

// history gives the rig a run with many changed paths and events, among many runs.
func (r *rig) history(size int) (o outcome, took time.Duration) {
	r.model.follows(func(w http.ResponseWriter, _ *http.Request, request scripted.Request, _ int) {
		reply := scripted.Reply{Tokens: stepTokens}
		if len(request.Outputs) == 0 {
			reply.Code = scripted.Shell(fmt.Sprintf("%s; for i in $(seq 2 %d); do echo $i > src/$i; done", fix, size))
		}
		scripted.Write(w, request, reply)
	})
	r.task.TaskID = "large"
	took = r.timed(r.command(r.taskArgs()...).Cmd)
	o = r.run().ready()
	r.task.TaskID = "small"
	r.model.does(fix)
	small := r.run().ready()

	store, err := state.Open(r.statePath())
	require.NoError(r, err)
	defer store.Close()
	large, err := store.Journal(state.Run{ID: string(o.RunID)})
	require.NoError(r, err)
	filler, err := store.Load(string(small.RunID))
	require.NoError(r, err)
	for i := 2; i < size; i++ {
		large.Log(state.KindModel, "the model runs a command")
		filler.ID, filler.TaskID, filler.Home, filler.Created, filler.State = fmt.Sprintf("%016x", i), fmt.Sprint("task-", i), "", time.Time{}, state.Stopped
		journal, err := store.Journal(*filler)
		require.NoError(r, err)
		require.NoError(r, journal.Commit(state.KindUsage, "made up", func(*state.Run) {}))
		store.Unlock(filler.ID)
	}
	return o, took
}

func BenchmarkCommands(b *testing.B) {
	const rounds = 7
	sizes := []int{1, 1000, 10000}
	peer := newRig(b, newest)
	peer.grow(20, 1)
	peer.model.edits()
	var peers []time.Duration

	calls := []string{
		"--task TASK", "list", "list --json", "show small", "show large", "show large --markdown", "events large", "diff large", "report large",
		"apply large --repo repo", "check --task TASK --patch PATCH --repo repo --release", "--task TASK --repo repo --dry-run", "gc --dry-run", "doctor",
		"init --repo repo --goal x --write src --verify true", "schema", "version", "completion bash", "demo",
	}
	times := map[string][]any{}
	var runs, collections []any
	for _, size := range sizes {
		r := newRig(b, newest)
		o, took := r.history(size)
		fill := strings.NewReplacer("TASK", r.taskFile(), "PATCH", string(o.Patch))
		for _, call := range calls {
			var samples []time.Duration
			for range rounds {
				samples = append(samples, r.timed(r.quiet(strings.Fields(fill.Replace(call))...)))
				if strings.HasPrefix(call, "apply") {
					r.sh("git checkout -q .; git clean -qfd")
				}
			}
			times[call] = append(times[call], median(samples))
			peers = append(peers, peer.timed(peer.peer(codexBin(newest))))
		}
		runs, collections = append(runs, took), append(collections, r.timed(r.quiet("gc", "--older-than", "0s")))
	}

	header("runs stored; changed paths and events of `large`", 1, "1,000", "10,000", fmt.Sprintf("ratio to the peer's 20 files, %d ms", median(peers).Milliseconds()))
	for _, call := range calls {
		largest, _ := times[call][len(sizes)-1].(time.Duration)
		name := "`" + call + "`"
		if call == calls[0] {
			name = "a stored result"
		}
		row(append(append([]any{name}, times[call]...), ratio(largest, median(peers)))...)
	}
	row(append(append([]any{"the run of `large`, once"}, runs...), "")...)
	row(append(append([]any{"`gc --older-than 0s`, once"}, collections...), "")...)
}

// quiet returns a command whose output is thrown away.
func (r *rig) quiet(args ...string) *exec.Cmd {
	cmd := r.command(args...).Cmd
	cmd.Stdout = nil
	return cmd
}
