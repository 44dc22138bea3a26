package e2e

import (
	"bytes"
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"litectrl/controller"
	"litectrl/internal/fault"
	"litectrl/internal/scripted"
	"litectrl/state"
	"litectrl/taskspec"
)

var (
	kills = flag.Int("kills", 40, "how often the soak kills litectrl or fills its disk")
	seed  = flag.Uint64("seed", 1, "the seed of the soak's choices")
)

// soakTask is a kind of task in the soak, with the turns that it needs.
type soakTask struct {
	name  string
	turns int
	// shape changes the task, and returns further arguments for its run.
	shape func(s *soak) []string
}

var soakTasks = []soakTask{
	{"plain", 1, func(*soak) []string { return nil }},
	{"setup", 1, func(s *soak) []string {
		s.task.Setup, s.task.Baseline = commands("mkdir ignored; echo x > ignored/dep"), taskspec.MustFail
		return nil
	}},
	{"repair", 2, func(s *soak) []string {
		s.task.Setup, s.task.Limits.MaxRepairs = commands("mkdir ignored"), 3
		return nil
	}},
	{"hopeless", 1, func(*soak) []string { return nil }},
	// A script that ran twice on one tree would leave another content.
	{"scripted", 0, func(s *soak) []string {
		s.task.Turn, s.task.BeforeTurn, s.task.AfterTurn = taskspec.IfNeeded, commands("sed -i s/broken/f/ src/a.txt"), commands("sed -i s/f/fixed/ src/a.txt")
		return nil
	}},
	{"needed", 1, func(s *soak) []string {
		s.task.Turn, s.task.Setup, s.task.BeforeTurn, s.task.AfterTurn = taskspec.IfNeeded, commands("mkdir ignored"), commands(miss), commands("true")
		return nil
	}},
	{"regression", 1, func(s *soak) []string {
		s.task.RegressionTests, s.task.Verify = []taskspec.Pattern{"src/test"}, commands("test ! -e src/test || sh src/test")
		return nil
	}},
	{"from", 1, func(s *soak) []string { return []string{"--from", s.failedRun} }},
	{"reused", 0, func(s *soak) []string {
		s.task.Baseline = taskspec.MustFail
		s.run("--base", "main").ready()
		s.commit(files{"lib/moved": s.task.TaskID})
		return []string{"--base", "main"}
	}},
}

// TestSoak kills litectrl and fills its disk at random instants, resumes too, while the
// provider's socket drops at random. It holds each run to the guarantees.
func TestSoak(t *testing.T) {
	t.Parallel()
	for stream, version := range []string{oldest, newest} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			s := &soak{rig: newRig(t, version), random: rand.New(rand.NewPCG(*seed, uint64(stream))), tally: map[string]int{}, took: map[string]time.Duration{}}
			s.disk = s.smallDisk("size=160m")
			s.useBuiltInProvider()
			s.model.follows(soakModel)
			var drops atomic.Int64
			dice := rand.New(rand.NewPCG(*seed, 9))
			var rolling sync.Mutex
			s.model.dropsSocket(func(string) bool {
				rolling.Lock()
				defer rolling.Unlock()
				return dice.IntN(30) == 0 && drops.Add(1) > 0
			})
			for n := 0; s.disturbances < *kills/2; n++ {
				s.oneTask(n)
			}
			require.Contains(s, s.litectrl("doctor").stdout, "ok   state", "SQLite's integrity check")
			t.Log(s.tally, "dropped sockets:", drops.Load())
		})
	}
}

func soakModel(w http.ResponseWriter, _ *http.Request, request scripted.Request, _ int) {
	reply := scripted.Reply{Message: "Done.", Tokens: stepTokens}
	switch prompt := request.Prompt; {
	case len(request.Outputs) > 0:
	case strings.Contains(prompt, "[hopeless-"), strings.Contains(prompt, "[repair-") && !strings.Contains(prompt, "<failure>"):
		reply.Code = scripted.Shell(miss + "; touch passes.log")
	case strings.Contains(prompt, "[regression-"):
		reply.Code = scripted.Shell(fix + "; echo 'grep fixed src/a.txt' > src/test")
	default:
		reply.Code = scripted.Shell(fix)
	}
	scripted.Write(w, request, reply)
}

type soak struct {
	*rig
	disk         string
	random       *rand.Rand
	disturbances int
	tally        map[string]int
	// took is how long an undisturbed task of each kind takes.
	took map[string]time.Duration
	// failedRun is a finished run whose patch is not good enough.
	failedRun string
}

func (s *soak) oneTask(n int) {
	kind := soakTasks[n%len(soakTasks)]
	s.commit(files{fmt.Sprint("lib/", s.random.IntN(5)): fmt.Sprint(n)})
	id := fmt.Sprint(kind.name, "-", n)
	s.task = taskspec.Task{
		Version: 1, TaskID: id, Goal: "[" + id + "]", BaseSHA: s.task.BaseSHA, WritePaths: s.task.WritePaths, Limits: taskspec.DefaultLimits(),
		// What a killed verification or the model left must neither help nor hinder.
		Verify: commands("test -e passes.log || { test ! -e ran.log && touch ran.log && grep -q fixed src/a.txt; }"),
	}
	args := kind.shape(s)
	if s.random.IntN(2) == 0 {
		args = append(args, "--release")
	}
	turnsBefore, requestsBefore := s.model.turns(), len(s.model.seen())
	cutShort := s.took[kind.name] > 0 && s.disturb(s.took[kind.name], args)

	began := time.Now()
	o := s.run(args...)
	s.took[kind.name] = cmp.Or(s.took[kind.name], time.Since(began))
	require.LessOrEqual(s, s.model.turns()-turnsBefore, o.Turns, "a turn that is not in the record")
	// A command of the model that found the disk full leaves a patch that is not good.
	spoilt := slices.ContainsFunc(s.model.seen()[requestsBefore:], func(request scripted.Request) bool {
		return len(request.Outputs) > 0 && !strings.Contains(request.Outputs[0], `"exit_code":0,`) || strings.Contains(strings.Join(request.Outputs, ""), "No space")
	})
	if !spoilt {
		require.LessOrEqual(s, o.Turns, kind.turns, "a turn was repeated")
	}
	switch {
	case cutShort:
		o.stopped(fault.RunUncertain, 1)
	case spoilt && !o.Ready():
		require.Contains(s, []controller.Optional{"VERIFY_FAILED", "NO_CHANGES", "REGRESSION_UNPROVEN"}, o.Reason, o)
	case kind.name == "hopeless":
		s.failedRun = string(o.stopped(fault.VerifyFailed, 1).RunID)
	default:
		o.Patch = controller.Optional(s.disk + strings.TrimPrefix(string(o.ready().Patch), s.home+"/.litectrl"))
		patched := s.patched(o)
		require.Equal(s, "fixed\n", s.read(patched+"/src/a.txt"))
		require.Subset(s, []string{"src/a.txt", "src/test"}, o.ChangedPaths)
		require.NoError(s, os.RemoveAll(patched))
	}
	require.True(s, state.State(o.State).Final())
	require.Empty(s, s.survivors())
	s.tally["tasks"]++
	s.tally["ended "+o.Status+" "+string(o.Reason)]++
	if n%20 == 19 {
		require.Zero(s, s.litectrl("gc", "--older-than", "0s").code)
	}
}

// disturb starts the run and kills it or fills its disk, one or more times. It reports whether a turn was cut short.
func (s *soak) disturb(within time.Duration, args []string) (cutShort bool) {
	for again := true; again && s.disturbances < *kills/2; again = s.random.IntN(3) == 0 {
		p := s.start(args...)
		time.Sleep(time.Duration(s.random.Int64N(int64(within))))
		if s.random.IntN(3) == 0 {
			fill(s.disk)
			s.tally[fmt.Sprint("filled, exit ", p.wait().code)]++
			require.NoError(s, os.RemoveAll(s.disk+"/filler"))
			s.disturbances++
			continue
		}
		p.kill()
		if p.ProcessState.Exited() {
			break
		}
		s.until("all that litectrl started to die with it", func() bool { return len(s.survivors()) == 0 })
		at := s.litectrl("show", s.task.TaskID, "--json")
		ended := strings.Contains(s.litectrl("events", s.task.TaskID).stdout, fmt.Sprintf("turn %d ended", at.Turns))
		// A turn that ended on a full disk has its end in a file, until a run records it.
		spare, _ := os.ReadFile(fmt.Sprintf("%s/state.sqlite.d/%s/spare", s.disk, at.RunID))
		cutShort = cutShort || at.State == "CODEX_RUNNING" && !ended && !bytes.HasPrefix(spare, []byte("{"))
		s.disturbances++
		s.tally["killed in "+string(at.State)]++
	}
	return cutShort
}
