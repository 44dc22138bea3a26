package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"litectrl/internal/fault"
	"litectrl/internal/scripted"
	"litectrl/state"
	"litectrl/taskspec"
)

var (
	kills = flag.Int("kills", 24, "how often the soak kills litectrl")
	seed  = flag.Uint64("seed", 1, "the seed of the soak's choices")
)

// soakTasks are the kinds of task in the soak, with the turns that each needs.
var soakTasks = []struct {
	name  string
	turns int
	shape func(task *taskspec.Task)
}{
	{"plain", 1, func(*taskspec.Task) {}},
	{"setup", 1, func(task *taskspec.Task) {
		task.Setup, task.Baseline = commands("mkdir ignored; echo x > ignored/dep"), taskspec.MustFail
	}},
	{"repair", 2, func(task *taskspec.Task) {
		task.Setup, task.Limits.MaxRepairs = commands("mkdir ignored"), 3
	}},
	{"hopeless", 1, func(*taskspec.Task) {}},
}

// TestSoak kills litectrl at random instants, resumes too, and holds each run to the guarantees.
func TestSoak(t *testing.T) {
	t.Parallel()
	for stream, version := range []string{oldest, newest} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			s := &soak{rig: newRig(t, version), random: rand.New(rand.NewPCG(*seed, uint64(stream))), tally: map[string]int{}, took: map[string]time.Duration{}}
			s.model.follows(func(w http.ResponseWriter, _ *http.Request, request scripted.Request, _ int) {
				reply := scripted.Reply{Message: "Done.", Tokens: stepTokens}
				if len(request.Outputs) == 0 {
					reply.Code = scripted.Shell(fix)
					if strings.Contains(request.Prompt, "[hopeless-") || strings.Contains(request.Prompt, "[repair-") && !strings.Contains(request.Prompt, "<failure>") {
						reply.Code = scripted.Shell(miss + "; touch passes.log")
					}
				}
				scripted.Write(w, request, reply)
			})
			for n := 0; s.tally["kills"] < *kills/2; n++ {
				s.oneTask(n)
			}
			s.checkIntegrity()
			t.Log(s.tally)
		})
	}
}

type soak struct {
	*rig
	random *rand.Rand
	tally  map[string]int
	// took is how long an undisturbed task of each kind takes.
	took map[string]time.Duration
}

func (s *soak) oneTask(n int) {
	kind := soakTasks[n%len(soakTasks)]
	s.commit(files{fmt.Sprint("lib/", s.random.IntN(5)): fmt.Sprint(n)})
	task := &s.task
	task.TaskID = fmt.Sprint(kind.name, "-", n)
	task.Goal, task.Setup, task.Baseline, task.Limits.MaxRepairs = "["+task.TaskID+"]", nil, "", 0
	// What a killed verification or the model left must neither help nor hinder.
	task.Verify = commands("test -e passes.log || { test ! -e ran.log && touch ran.log && grep -q fixed src/a.txt; }")
	kind.shape(task)
	var args []string
	if s.random.IntN(2) == 0 {
		args = []string{"--release"}
	}

	inTurn := false
	for s.took[kind.name] > 0 && s.tally["kills"] < *kills/2 {
		p := s.start(args...)
		time.Sleep(time.Duration(s.random.Int64N(int64(s.took[kind.name]))))
		if p.kill(); p.ProcessState.Exited() {
			break
		}
		s.until("all that litectrl started to die with it", func() bool { return len(s.survivors()) == 0 })
		at := s.litectrl("show", task.TaskID, "--json")
		events := s.litectrl("events", task.TaskID).stdout
		inTurn = inTurn || at.State == "CODEX_RUNNING" && !strings.Contains(events, fmt.Sprintf("turn %d ended", at.Turns))
		s.tally["kills"]++
		s.tally["killed in "+string(at.State)]++
		if s.random.IntN(3) > 0 {
			break
		}
	}

	began := time.Now()
	o := s.run(args...)
	if s.took[kind.name] == 0 {
		s.took[kind.name] = time.Since(began)
	}
	turns := strings.Count(strings.Join(s.model.prompts(), ""), task.Goal)
	require.LessOrEqual(s, turns, o.Turns, "a turn that is not in the record")
	require.LessOrEqual(s, o.Turns, kind.turns, "a turn was repeated")
	switch {
	case inTurn:
		o.stopped(fault.RunUncertain, 1)
	case kind.name == "hopeless":
		o.stopped(fault.VerifyFailed, 1)
	default:
		require.Equal(s, []string{"src/a.txt"}, o.ready().ChangedPaths)
		require.Equal(s, "fixed\n", s.read(s.patched(o)+"/src/a.txt"))
	}
	require.True(s, state.State(o.State).Final())
	require.Empty(s, s.survivors())
	s.tally["tasks"]++
	s.tally["ended "+o.Status+" "+string(o.Reason)]++
}
