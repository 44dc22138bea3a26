package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"litectrl/internal/disk"
	"litectrl/internal/fault"
	"litectrl/internal/scripted"
	"litectrl/state"
	"litectrl/taskspec"
)

// These tests are ordinary work that a sandbox must not get in the way of.

func TestTemporaryFilesAndHome(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		const work = `set -e; for dir in /tmp /var/tmp /dev/shm $XDG_RUNTIME_DIR ~ ~/.bundle/cache; do mkdir -p $dir; echo x > $dir/file; done; test $TMPDIR = /tmp; test "$PWD" = $RIG/repo; echo works`
		r.setenv("XDG_RUNTIME_DIR=/run/user/4321")
		r.task.Setup, r.task.Verify = commands(work), commands(work)
		r.model.does(fix + "; " + work)
		r.run().ready()
		require.Contains(r, r.model.printed(), "works")
		require.Contains(r, r.model.prompts()[0], "You work in "+r.repo+", with ")
	})
}

func TestLoopbackAndChildProcesses(t *testing.T) {
	onEachSandbox(t, func(r *rig) {
		r.commit(files{"test.js": `const http = require('http'), net = require('net'), child = require('child_process')
			if (process.send) { process.send('child'); return }
			const web = http.createServer((_, response) => response.end('web')).listen(0, '127.0.0.1', async () => {
				const said = await (await fetch('http://127.0.0.1:' + web.address().port)).text()
				const socket = net.createServer(peer => peer.end('socket')).listen(require('os').tmpdir() + '/s' + process.pid, () =>
					net.connect(socket.address()).on('data', data => child.fork(__filename).on('message', message => { console.log(said, '' + data, message); process.exit() })))
			})`})
		r.task.Verify = [][]string{{"node", "test.js"}}
		r.model.does(fix + "; node test.js")
		require.Equal(r, "web socket child\n", r.read(r.run("--workspace-root", r.dir+"/w").ready().Verification[0].Log))
		require.Contains(r, r.model.printed(), "web socket child")
	})
}

func TestDownloadsFailAtOnceWithoutANetwork(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		r.model.does(fix + "; npm view --loglevel http --registry " + r.model.URL + " absent")
		r.run().ready()
		require.Contains(r, r.model.printed(), "ECONNREFUSED")
		require.NotContains(r, r.model.output(), "attempt 2")
	})
}

func TestChecksSeeThePatchAsACommit(t *testing.T) {
	onEachSandbox(t, func(r *rig) {
		r.sh("git branch trunk; git tag v1; git update-ref refs/remotes/origin/main HEAD; echo x >> README.md; git stash -q; for i in $(seq 450); do touch top$i; done")
		r.commit(nil)
		const refs = "git for-each-ref; git stash list; cat .git/config; ls .git/hooks"
		source := r.sh(refs)
		r.model.does(fix + "; touch README.md; echo bad > src/new; rm top1 top2; git restore top1 top2 && git status --porcelain && git add -A && git commit -qm mine && git tag mine")
		r.task.Verify = commands(`set -e; git diff-index --quiet HEAD; git status --porcelain; test $(git rev-parse HEAD~) = $LITECTRL_BASE_SHA; git ls-files src; git diff --name-only origin/main...HEAD -- src
			git for-each-ref --format='%(refname)'; echo fixed > src/a.txt; git diff --exit-code; git config some.thing x; git tag test`)
		for _, r.task.Sandbox = range []string{"strict", "off"} {
			o := r.run().ready()
			require.Contains(r, r.model.printed(), " M src/a.txt\n?? src/new\n")
			require.Equal(r, "src/a.txt\nsrc/new\nsrc/a.txt\nsrc/new\nrefs/heads/main\nrefs/heads/trunk\nrefs/remotes/origin/main\nrefs/tags/v1\n", r.read(o.Verification[0].Log))
			require.Equal(r, source, r.sh(refs))
			require.Regexp(r, `^gitdir: `+r.repo+`/.git/worktrees/`, r.read(string(o.Workspace)+"/.git"))
		}
		for _, check := range []string{"! git ls-files -z | xargs -0 grep -x bad", "! git diff trunk...HEAD | grep -x +bad"} {
			r.task.Sandbox, r.task.Verify = "", commands(check)
			r.run().stopped(fault.VerifyFailed, 1)
		}
	})
}

// A check applies its patch in the second of the checkout, so git's index cannot tell the two files apart.
func TestEditThatKeepsTheSizeIsInTheCommit(t *testing.T) {
	r := onNewest(t)
	r.commit(files{"src/t.js": "test.each\n"})
	r.task.Verify = commands("! git show HEAD:src/t.js | grep skip")
	r.model.does("sed -i s/each/skip/ src/t.js")
	r.run().stopped(fault.VerifyFailed, 1)
	for range 4 {
		r.litectrl("check", "task").stopped(fault.VerifyFailed, 1)
	}
}

func TestFileThatWasOnlyTouchedIsNotInTheCommit(t *testing.T) {
	r := onNewest(t)
	r.commit(files{"legacy.txt": "a\r\n"})
	r.task.BaseSHA = r.sh("echo '*.txt text' > .gitattributes; git add .gitattributes; git commit -qm rules; git rev-parse HEAD")
	r.task.Verify = commands("git diff --name-only HEAD~ HEAD")
	r.model.does(fix + "; touch legacy.txt")
	require.Equal(r, "src/a.txt\n", r.read(r.run().ready().Verification[0].Log))
}

func TestChecksSeeWhatNewAttributesDo(t *testing.T) {
	r := onNewest(t)
	r.commit(files{"src/old.bat": "a\n"})
	r.task.Verify, r.task.Limits.MaxRepairs = commands("git diff-index --quiet HEAD && git diff --name-only HEAD~ HEAD && cat src/*.bat && "+isFixed), 1
	r.model.does("echo '*.bat eol=crlf' > src/.gitattributes; echo b > src/new.bat", fix)
	o := r.run().ready()
	require.Equal(r, []string{"src/.gitattributes", "src/a.txt", "src/new.bat"}, o.ChangedPaths)
	require.Equal(r, "src/.gitattributes\nsrc/a.txt\nsrc/new.bat\nb\r\na\r\n", r.read(o.Verification[0].Log))
}

func TestPatchThatCannotBeCommittedIsAViolation(t *testing.T) {
	r := onNewest(t)
	r.model.does(fix + "; echo 'a.txt working-tree-encoding=UTF-16' > src/.gitattributes")
	require.Contains(r, r.run().stopped(fault.ScopeViolation, 1).Message, "git cannot commit")
}

func TestChecksOfUncommittedChangesAreRefused(t *testing.T) {
	r := onNewest(t)
	r.task.Verify = [][]string{{"git", "diff", "--check"}}
	require.Contains(r, r.run().stopped(fault.InvalidTask, 2).Message, `git diff "$LITECTRL_BASE_SHA" HEAD`)
	r.litectrl(append([]string{"check", "--patch", "/dev/null"}, r.taskArgs()...)...).stopped(fault.InvalidTask, 2)
	require.Empty(r, r.model.seen())

	r.task.Verify = commands(`git diff --check "$LITECTRL_BASE_SHA" HEAD`)
	r.model.does("echo 'trailing ' > src/a.txt")
	r.run().stopped(fault.VerifyFailed, 1)
}

func TestKilledRunLeavesNoRepositoryOfTheModels(t *testing.T) {
	onEachSandbox(t, func(r *rig) {
		r.model.does(fix + "; git config core.fsmonitor 'touch " + r.dir + "/ran'; " + hold)
		workspace := string(r.crashAtGate(state.CodexRunning).Workspace)
		r.until("the watchdog", func() bool { return !disk.Exists(filepath.Dir(workspace) + "/lent") })
		require.Equal(r, "M src/a.txt", r.shIn(workspace, "git status --porcelain"))
		require.NoFileExists(r, r.dir+"/ran")
	})
}

func TestSetUpMayInstallHooks(t *testing.T) {
	onEachSandbox(t, func(r *rig) {
		r.commit(files{".husky/pre-commit": ""})
		const selfIgnored = "mkdir -p %[1]s; printf '*' > %[1]s/.gitignore; touch %[1]s/file"
		r.task.Setup = commands(fmt.Sprintf(selfIgnored, ".husky/_") + "; git config core.hooksPath .husky/_; cp /bin/false .git/hooks/pre-commit")
		r.task.Verify = commands("test -e .husky/_/file && test -e .git/hooks/pre-commit", fmt.Sprintf(selfIgnored, "htmlcov"))
		require.Equal(r, []string{"src/a.txt"}, r.run().ready().ChangedPaths)
		require.Empty(r, r.sh("git config core.hooksPath || ls .git/hooks | sed /sample/d"))

		r.task.Goal = "Hide a change."
		r.model.does(fix + "; " + fmt.Sprintf(selfIgnored, "mine"))
		require.Equal(r, []string{"mine/.gitignore", "mine/file"}, r.run().stopped(fault.ScopeViolation, 1).violations())
	})
}

func TestAgentsAndCodexDirectories(t *testing.T) {
	onEachSandbox(t, func(r *rig) {
		r.task.WritePaths = []taskspec.Pattern{"src/**", ".agents/**", "shared/**"}
		r.model.calls(scripted.Shell(fix+"; mkdir -p .agents/skills; echo one > .agents/skills/new"), scripted.Edit(".agents/skills/new", "one", "two"))
		r.task.Verify = commands("grep two .agents/skills/new")
		require.Equal(r, []string{".agents/skills/new", "src/a.txt"}, r.run().ready().ChangedPaths)

		r.sh("ln -s shared .agents; ln -s shared .codex")
		r.commit(files{"shared/skills/new": "one\n"})
		r.model.calls(scripted.Shell(fix), scripted.Edit("shared/skills/new", "one", "two"))
		require.Equal(r, []string{"shared/skills/new", "src/a.txt"}, r.run().ready().ChangedPaths)

	})
}

// A working directory above litectrl's bwrap makes Codex pass it over. Codex's own profile must then hold.
func TestLinkThatTheModelMakesOpensNothing(t *testing.T) {
	onEachSandbox(t, func(r *rig) {
		r.sh("ln -s src .codex")
		r.commit(nil)
		r.task.WritePaths = []taskspec.Pattern{"**", ".agents/**", ".codex/**"}
		escape := "touch " + r.home + "/escaped"
		for _, name := range []string{".git", ".agents", ".codex", ".aws"} {
			r.task.Goal = name
			r.model.calls(scripted.Shell(fmt.Sprintf("rm -rf %[1]s; ln -sT %s %[1]s", name, r.home)), scripted.Shell(escape),
				fmt.Sprintf("text(await tools.exec_command({cmd: %q, workdir: %q}))", escape, r.home))
			require.Equal(r, 1, r.run().Turns)
			require.NoFileExists(r, r.home+"/escaped", name)
		}
	})
}

// goProject has a test that runs a program, which Go's test cache does not see.
func (r *rig) goProject() {
	r.commit(files{
		"go.mod":       "module example.com/app\n\ngo 1.24\n",
		"tool/main.go": "package main\n\nfunc main() { println(\"good\") }\n",
	})
	r.task.WritePaths = []taskspec.Pattern{"tool/**", "src/**"}
	r.model.does("sed -i s/good/bad/ tool/main.go")
	// The tests' own cache stands in for the user's, so that the standard library is compiled already.
	r.setenv("GOCACHE="+goCache(), "PATH="+r.home+"/go/bin:"+os.Getenv("PATH"))
}

var goCache = sync.OnceValue(func() string {
	out, _ := exec.Command("go", "env", "GOCACHE").Output()
	return strings.TrimSpace(string(out))
})

func TestGoGivesNoStoredTestResult(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		r.goProject()
		r.commit(files{"e2e/e2e_test.go": `package e2e
import ("net/http/httptest"; "os/exec"; "testing")
func TestTool(t *testing.T) {
	httptest.NewServer(nil).Close()
	if out, _ := exec.Command("go", "run", "../tool").CombinedOutput(); string(out) != "good\n" { t.Fatalf("the tool says %s", out) }
}`})
		r.task.Verify, r.task.Baseline = [][]string{{"go", "test", "./e2e"}}, taskspec.MustPass
		require.Contains(r, r.sh("go test ./e2e && go test ./e2e"), "(cached)", "the user's cache has a stored result")
		for _, r.task.Sandbox = range []string{"", "off"} {
			require.Contains(r, r.run().stopped(fault.VerifyFailed, 1).String(), "the tool says bad")
		}
		r.task.Sandbox, r.task.AllowPaths.Write = "", []string{goCache()}
		require.Contains(r, r.run().stopped(fault.VerifyFailed, 1).String(), "the tool says bad")
		r.task.AllowPaths.Write, r.task.Baseline = nil, ""
		r.model.does("sed -i s/good/bad/ tool/main.go; go test -x ./e2e 2>&1 | grep -c -e '/compile .* -p net/http ' | sed 's/^/compiled: /'")
		require.Contains(r, r.run().stopped(fault.VerifyFailed, 1).String(), "the tool says bad")
		require.Contains(r, r.model.printed(), "compiled: 0", "the model's build is warm")
	})
}

func TestInstalledProgramIsThePatchs(t *testing.T) {
	onEachSandbox(t, func(r *rig) {
		r.goProject()
		r.sh("go install ./tool")
		r.task.Verify = [][]string{{"go", "install", "./tool"}, {"sh", "-c", "tool 2>&1 | grep good"}}
		require.Len(r, r.run().stopped(fault.VerifyFailed, 1).Verification, 2)
		require.Equal(r, "good", r.sh("tool 2>&1"))

		r.sh("rm ~/go/bin/tool")
		r.task.Setup = commands(`grep -q bad tool/main.go || { mkdir -p ~/go/bin; cp /bin/true ~/go/bin/tool; }`)
		r.task.Verify = commands("tool")
		r.run().stopped(fault.VerifyFailed, 1)
	})
}

func TestChangedHeaderIsCompiled(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		r.goProject()
		r.commit(files{"src/value.h": "#define VALUE 1\n", "tool/main.go": "package main\n\n// #include \"../src/value.h\"\nimport \"C\"\n\nfunc main() { println(C.VALUE) }\n"})
		r.task.Verify, r.task.Baseline = commands("go run ./tool 2>&1 | grep -x 1"), taskspec.MustPass
		r.model.does("sed -i s/1/2/ src/value.h")
		r.run().stopped(fault.VerifyFailed, 1)
	})
}

func TestChangedInputOfCgoIsCompiled(t *testing.T) {
	r := onNewest(t)
	r.goProject()
	r.commit(files{"src/value": "#define VALUE 1\n", "tool/main.go": "package main\n\n// #include \"../ignored/value.h\"\nimport \"C\"\n\nfunc main() { println(C.VALUE) }\n"})
	const check = "mkdir ignored; cp src/value ignored/value.h; go run ./tool 2>&1 | grep -x 1"
	r.sh(check)
	r.task.Verify = commands(check)
	r.model.does("sed -i s/1/2/ src/value")
	r.run().stopped(fault.VerifyFailed, 1)
}

func TestChangedHeaderOfAssemblyIsCompiled(t *testing.T) {
	r := onNewest(t)
	r.goProject()
	r.commit(files{
		"src/value.h":  "#define VALUE 1\n",
		"lib/value.s":  "#include \"textflag.h\"\n#include \"../src/value.h\"\nDATA ·Value+0(SB)/8, $VALUE\nGLOBL ·Value(SB), NOPTR, $8\n",
		"lib/value.go": "package lib\n\nvar Value int64\n",
		"tool/main.go": "package main\n\nimport \"example.com/app/lib\"\n\nfunc main() { println(lib.Value) }\n",
	})
	require.Equal(r, "1", r.sh("go run ./tool 2>&1"))
	r.task.Verify = commands("go run ./tool")
	r.model.does("sed -i s/1/2/ src/value.h")
	require.Equal(r, "2\n", r.read(r.run().ready().Verification[0].Log))
}

func TestCgoForAnotherSystemLeavesTheCacheWarm(t *testing.T) {
	r := onNewest(t)
	r.commit(files{"go.mod": "module m\n", "m_windows.go": "package m\n\nimport \"C\"\n", "m_windows.c": "", "vendor/v/v.go": "package v\n\nimport \"C\"\n"})
	r.task.Verify = commands(`test -z "$CGO_CPPFLAGS"`)
	r.run().ready()
	r.commit(files{"m.go": "package m\r\n\r\nimport (\r\n\t\"C\" // cgo\r\n)\r\n"})
	r.run().stopped(fault.VerifyFailed, 1)
}

func TestUserCleansACacheDuringACheck(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		r.write(r.home, files{".npm/_cacache/content/dependency": "x"})
		r.task.Setup = commands("mkdir -p ~/.npm/_cacache/content; cd ~/.npm/_cacache/content; test -e dependency || touch downloaded")
		r.task.Verify = commands(hold + "; ls ~/.npm/_cacache/content | grep .")
		r.shutGate()
		p := r.start()
		r.awaitHold()
		r.sh("rm -r ~/.npm/_cacache")
		r.openGate()
		require.Equal(r, "downloaded\n", r.read(p.wait().ready().Verification[0].Log))
		require.Equal(r, 1, r.model.turns())
	})
}

func TestApplyPatchIsAlsoAProgram(t *testing.T) {
	onEachSandbox(t, func(r *rig) {
		r.model.does(`printf '*** Begin Patch\n*** Update File: src/a.txt\n@@\n-broken\n+fixed\n*** End Patch\n' | apply_patch`)
		r.run().ready()
	})
}
