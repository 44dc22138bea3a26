package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/require"

	"litectrl/internal/fault"
	"litectrl/internal/proc"
	"litectrl/internal/scripted"
	"litectrl/taskspec"
)

// TestCLI runs the scripts in testdata/script. Each starts in the repository of
// a rig of its own, with the rig's task in $TASK.
func TestCLI(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script",
		Setup: func(env *testscript.Env) error {
			r := newRig(env.T().(testing.TB), newest)
			r.setenv("PATH=" + filepath.Dir(binary) + ":" + os.Getenv("PATH"))
			env.Vars = append(slices.Clone(r.env), "WORK="+env.WorkDir, "TASK="+r.taskFile(), "BASE="+r.task.BaseSHA,
				"REPO="+r.repo, "ROOT="+r.home+"/.litectrl/workspaces", "TERM=xterm")
			env.Cd, env.Values[stageKey{}] = r.repo, &stage{rig: r}
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": verb((*stage).exits), "field": verb((*stage).field), "appears": verb((*stage).appears),
			"task": verb((*stage).amend), "hostile": verb((*stage).hostile), "quota": verb((*stage).quota),
			"model": verb((*stage).does), "hold": verb((*stage).hold), "held": verb((*stage).held),
			"release": verb((*stage).release), "turns": verb((*stage).turns),
		},
	})
}

// stage is the rig of one script. Its methods are the script's own commands.
type stage struct {
	*rig
	script            *testscript.TestScript
	holding, released chan struct{}
}

type stageKey struct{}

func verb(do func(s *stage, args []string)) func(*testscript.TestScript, bool, []string) {
	return func(script *testscript.TestScript, negated bool, args []string) {
		if negated {
			script.Fatalf("this command cannot be negated")
		}
		s := script.Value(stageKey{}).(*stage)
		s.script = script
		do(s, args)
	}
}

func (s *stage) number(text string) int {
	n, err := strconv.Atoi(text)
	s.script.Check(err)
	return n
}

// exits CODE PROGRAM ARG... is exec with an exact exit code.
func (s *stage) exits(args []string) {
	code, err := 0, s.script.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code, err = exit.ExitCode(), nil
	}
	if s.script.Check(err); code != s.number(args[0]) {
		s.script.Fatalf("exit %d, not %s", code, args[0])
	}
}

// field VARIABLE KEY... sets a variable to a part of the JSON on standard output.
func (s *stage) field(args []string) {
	var value any
	s.script.Check(json.Unmarshal([]byte(s.script.ReadFile("stdout")), &value))
	for _, key := range args[1:] {
		switch parent := value.(type) {
		case []any:
			value = parent[s.number(key)]
		case map[string]any:
			value = parent[key]
		}
	}
	if value == nil {
		s.script.Fatalf("%v is null or absent", args[1:])
	}
	s.script.Setenv(args[0], fmt.Sprint(value))
}

// appears FILE TEXT waits until a file holds the text.
func (s *stage) appears(args []string) {
	s.until(args[1]+" in "+args[0], func() bool {
		content, _ := os.ReadFile(s.script.MkAbs(args[0]))
		return strings.Contains(string(content), args[1])
	})
}

// task JSON sets fields of $TASK, and pins it to HEAD.
func (s *stage) amend(args []string) {
	s.script.Check(json.Unmarshal([]byte(args[0]), &s.task))
	s.task.BaseSHA = s.sh("git rev-parse HEAD")
	s.script.Setenv("TASK", s.taskFile())
}

// hostile SCRIPT makes $TASK the hostile one, whose check ends with the script.
func (s *stage) hostile(args []string) {
	s.beHostile(args[0])
	s.script.Setenv("TASK", s.taskFile())
}

// quota PERCENT logs in to an account whose five-hour window is that full.
func (s *stage) quota(args []string) {
	s.logIn()
	s.model.setQuota(s.number(args[0]), 0)
}

// model COMMAND... gives the shell command of each turn.
func (s *stage) does(args []string) { s.model.does(args...) }

// hold makes the model fix the file, and then keep its turn open until release.
func (s *stage) hold([]string) {
	holding, released := make(chan struct{}, 1), make(chan struct{})
	s.holding, s.released = holding, released
	s.model.follows(func(w http.ResponseWriter, r *http.Request, request scripted.Request, _ int) {
		if len(request.Outputs) == 0 {
			scripted.Write(w, request, scripted.Reply{Code: scripted.Shell(fix), Tokens: stepTokens})
			return
		}
		holding <- struct{}{}
		select {
		case <-released:
			scripted.Write(w, request, scripted.Reply{Message: "Done.", Tokens: stepTokens})
		case <-r.Context().Done():
		}
	})
}

// held waits until the model has fixed the file and holds.
func (s *stage) held([]string) {
	s.until("the model to hold", func() bool { return len(s.holding) > 0 })
	<-s.holding
}

func (s *stage) release([]string) { close(s.released) }

// turns N checks how many turns the model has been given.
func (s *stage) turns(args []string) {
	if turns := s.model.turns(); turns != s.number(args[0]) {
		s.script.Fatalf("%d turns, not %s", turns, args[0])
	}
}

// hostileText would steer a terminal, and be markup in Markdown and in HTML.
// It has no slash, so that it can be a file's name as well.
const hostileText = "\x1b[41m\x1b]0;title\a\u009b2J\u202e\r<img src=x onerror=document.title=1><script>\n```\n# heading [link](x) @someone"

// beHostile puts hostileText, after the name of the place, into the goal, a
// file's name and content, the model's message, and a check's words and log.
func (r *rig) beHostile(lastCommand string) {
	closers := "</pre></code></title>"
	r.task.Goal = "goal" + hostileText + closers
	r.task.Verify = [][]string{{"sh", "-c", `printf 'log%s\n' "$0"; ` + lastCommand, hostileText + closers}}
	command := "printf '%s\\n' " + proc.Quote("content"+hostileText+closers) + " > " + proc.Quote("src/name"+hostileText)
	r.model.follows(func(w http.ResponseWriter, _ *http.Request, request scripted.Request, _ int) {
		reply := scripted.Reply{Message: "message" + hostileText + closers, Tokens: stepTokens}
		if len(request.Outputs) == 0 {
			reply.Code = scripted.Shell(command)
		}
		scripted.Write(w, request, reply)
	})
}

func TestCLIMarkdownKeepsForeignTextInCode(t *testing.T) {
	r := onNewest(t)
	r.beHostile("exit 1")
	r.run().stopped(fault.VerifyFailed, 1)
	text := r.litectrl("show", "task", "--markdown").stdout
	for _, place := range []string{"goal", "name", "log", "message"} {
		require.Contains(t, text, place+`\u001b[41m`)
	}
	prose := outsideCode(text)
	require.Contains(t, prose, "### What the model says")
	require.NotRegexp(t, "[<@\\[`]|heading", prose)
}

// outsideCode drops fenced blocks and code spans, by CommonMark's rules.
func outsideCode(markdown string) string {
	var prose strings.Builder
	ticks, fence := regexp.MustCompile("`+"), ""
	for row := range strings.Lines(markdown) {
		switch bare := strings.TrimSpace(row); {
		case fence != "":
			if strings.HasPrefix(bare, fence) && strings.Trim(bare, "`") == "" {
				fence = ""
			}
		case strings.HasPrefix(bare, "```") && !strings.Contains(strings.TrimLeft(bare, "`"), "`"):
			fence = ticks.FindString(bare)
		default:
			open, from := []int(nil), 0
			for _, run := range ticks.FindAllStringIndex(row, -1) {
				if open == nil {
					open = run
				} else if run[1]-run[0] == open[1]-open[0] {
					prose.WriteString(row[from:open[0]])
					open, from = nil, run[1]
				}
			}
			prose.WriteString(row[from:])
		}
	}
	return prose.String()
}

func TestCLIExampleTasksAreValid(t *testing.T) {
	names, err := filepath.Glob(project + "/examples/tasks/*.json")
	require.NoError(t, err)
	require.NotEmpty(t, names)
	for _, name := range names {
		content, err := os.ReadFile(name)
		require.NoError(t, err)
		task, err := taskspec.Load(bytes.NewReader(content), strings.Repeat("a", 40))
		require.NoError(t, err, name)
		require.Equal(t, task.TaskID+".json", filepath.Base(name), "the workflow finds a task by its id")
	}
}

func TestCLIScheduledCommandsRunInABareEnvironment(t *testing.T) {
	t.Parallel()
	for file, pattern := range map[string]string{"crontab": `(?m)^\d\S*(?: \S+){4} (.*)`, "systemd/litectrl@.service": `(?m)^ExecStart=(.*)`} {
		t.Run(filepath.Base(file), func(t *testing.T) {
			r := onNewest(t)
			found := regexp.MustCompile(pattern).FindStringSubmatch(r.read(project + "/examples/" + file))
			require.NotNil(t, found)
			command := strings.NewReplacer("/usr/local/bin/litectrl", binary, "%h", r.home, "%i", "fix-lint").Replace(found[1])
			r.write(r.home, files{"tasks/fix-lint.json": r.read(r.taskFile())})
			r.shIn(r.home, `git clone -q "$RIG/repo" src/app && mv "$CODEX_HOME" .codex`)
			path := filepath.Dir(binary) + ":" + filepath.Dir(codexBin(newest)) + ":" + os.Getenv("PATH")
			for range 2 {
				r.shIn(r.home, proc.Quote("env", "-i", "HOME="+r.home, "PATH="+path, "sh", "-c", command))
			}
			r.litectrl("show", "task", "--json").ready()
			require.Equal(t, 1, r.model.turns())
		})
	}
}
