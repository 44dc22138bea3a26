package e2e

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"litectrl/internal/fault"
	"litectrl/taskspec"
)

func TestFollowUp(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		first := r.run().ready()
		from := []string{"--from", string(first.RunID)}
		r.task.Goal = "Add b."
		r.model.does("grep fixed src/a.txt && echo b > src/b")
		second := r.run(from...).ready()
		require.Equal(r, []string{"src/a.txt", "src/b"}, second.ChangedPaths)
		require.Equal(r, first.RunID, second.StartedFrom)
		require.Regexp(r, `(?s)<diff_so_far>.*\+fixed`, r.model.prompts()[1])
		require.Equal(r, second.stdout, r.run(from...).stdout)
		require.NotEqual(r, second.RunID, r.run().RunID, "the patch is part of the identity")

		// The base defaults to that run's.
		r.write(r.dir, files{"unpinned.json": strings.Replace(r.read(r.taskFile()), `"base_sha":"`+r.task.BaseSHA+`",`, "", 1)})
		require.Equal(r, second.stdout, r.litectrl("--task", "unpinned.json", "--repo", r.repo, "--from", string(first.RunID)).stdout)

		r.commit(files{"README.md": "moved\n"})
		moved := r.run(from...).ready()
		require.Equal(r, "moved\nfixed\nb", r.shIn(r.patched(moved), "cat README.md src/a.txt src/b"))

		r.task.Goal = "Nothing."
		r.model.does("true")
		r.run(from...).stopped(fault.NoChanges, 1)
		turns := r.model.turns()
		r.task.WritePaths = []taskspec.Pattern{"src/b"}
		require.Equal(r, []string{"src/a.txt"}, r.run(from...).stopped(fault.ScopeViolation, 1).violations())
		r.commit(files{"src/a.txt": "other\n"})
		recorded := r.litectrl("list", "--json").stdout
		require.Contains(r, r.run(from...).stopped(fault.InvalidUsage, 2).Message, "src/a.txt")
		require.Contains(r, r.run("--from", "task").stopped(fault.InvalidUsage, 2).Hint, "never a task id")
		require.Equal(r, recorded, r.litectrl("list", "--json").stdout)
		require.Equal(r, turns, r.model.turns())
	})
}

func TestWorkThatRanOutOfBudgetIsFinished(t *testing.T) {
	r := onNewest(t)
	r.task.Limits.TokenBudget = 1
	r.model.does(miss + hang)
	cut := r.run().stopped(fault.TokenBudgetExceeded, 1)
	r.task.Limits.TokenBudget = 1_000_000
	r.model.does("grep almost src/a.txt && " + fix)
	r.run("--from", string(cut.RunID[:6])).ready()
}

func TestNightlyRunsPayOnceForAnUnmergedFix(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		night := func(change files) outcome {
			r.commit(change)
			return r.run("--base", "main")
		}
		r.task.Baseline, r.task.Verify = taskspec.MustFail, commands("grep -q fixed src/a.txt && { test ! -e strict || test ! -e src/extra; }")
		r.model.does(fix + "; test -e strict || echo x > src/extra")
		first := night(nil).ready()
		second := night(files{"README.md": "moved\n"}).ready()
		require.Zero(r, second.Turns)
		require.Equal(r, first.RunID, second.StartedFrom)
		require.Equal(r, "fixed\n", r.read(r.patched(second)+"/src/a.txt"))
		require.Equal(r, 1, r.model.turns())

		// A patch that fails now, and one that conflicts, give way to a turn on the plain base.
		for _, change := range []files{{"strict": ""}, {"src/a.txt": "other\n"}} {
			o := night(change).ready()
			require.Equal(r, 1, o.Turns)
			require.Empty(r, o.StartedFrom)
			require.Empty(r, o.Earlier)
			require.Equal(r, []string{"src/a.txt"}, o.ChangedPaths)
			require.NotContains(r, r.model.prompts()[r.model.turns()-1], "diff_so_far")
		}

		r.commit(nil)
		require.Equal(r, 1, r.run().ready().Turns, "without --base")
		r.task.Goal = "Edited."
		require.Equal(r, 1, night(nil).ready().Turns, "an edited task")
		r.sh("git clone -q . ../clone")
		r.repo = r.dir + "/clone"
		require.Equal(r, 1, night(nil).ready().Turns, "another repository")
		night(files{"src/a.txt": "fixed\n"}).stopped(fault.BaselineMismatch, 1)
	})
}

func TestCheckOfAStoredRun(t *testing.T) {
	r := onNewest(t)
	r.task.Verify = commands("grep -q fixed src/a.txt && test ! -e incompatible")
	first := r.run().ready()
	r.commit(files{"README.md": "moved\n"})
	moved := r.litectrl("check", "task", "--base", "main").ready()
	require.EqualValues(r, r.task.BaseSHA, moved.BaseSHA)
	require.Equal(r, first.RunID, moved.StartedFrom)
	r.commit(files{"incompatible": ""})
	r.litectrl("check", "task", "--base", "main").stopped(fault.VerifyFailed, 1)
	r.commit(files{"src/a.txt": "other\n"})
	require.Contains(r, r.litectrl("check", "task", "--base", "main").stopped(fault.InvalidUsage, 2).Message, "src/a.txt")

	require.Equal(r, first.stdout, r.litectrl("show", "task", "--json").stdout, "a check is not the task's newest run")
	require.Equal(r, 2, strings.Count(r.litectrl("list").stdout, "task (check)"))
	require.Equal(r, 1, r.model.turns())
}

func TestCheckUsesTheCheckoutAtHand(t *testing.T) {
	r := onNewest(t)
	r.task.Verify = commands("grep -q fixed src/a.txt && test ! -e incompatible")
	workspace := string(r.run().ready().Workspace)
	r.sh("git worktree add -q ../feature; git clone -q . ../clone; git init -q ../unrelated")
	for dir, want := range map[string]string{"feature": "1", "clone": "1", "unrelated": "0"} {
		require.Equal(r, want, r.shIn(r.dir+"/"+dir, "touch incompatible; git add .; git commit -qm x; "+binary+" check task --base HEAD --quiet >/dev/null && echo 0 || echo $?"), dir)
	}
	r.shIn(workspace, binary+" check task --base main")
}

func TestCheckNeedsNoContextFile(t *testing.T) {
	r := onNewest(t)
	r.task.ContextPaths = []string{"README.md"}
	r.run().ready()
	r.sh("git mv README.md README.txt")
	r.commit(nil)
	r.litectrl("check", "task", "--base", "main").ready()
}

func TestInterruptedCheckIsOver(t *testing.T) {
	r := onNewest(t)
	r.task.Verify = commands(hold)
	r.run().ready()
	r.shutGate()
	p := r.command("check", "task").start()
	r.awaitHold()
	require.NoError(r, p.Process.Signal(syscall.SIGINT))
	require.EqualValues(r, "STOPPED", p.wait().stopped(fault.Cancelled, 130).State)
	require.Regexp(r, `\(check\) +STOPPED CANCELLED`, r.litectrl("list").stdout)
}

func TestTaskIDMeansTheRunInTheRepositoryAtHand(t *testing.T) {
	r := onNewest(t)
	r.sh("git clone -q . ../second; git clone -q . ../third")
	repos := []string{r.repo, r.dir + "/second"}
	r.model.does(fix + "; basename $PWD > src/name")
	for _, r.repo = range repos {
		r.commit(files{"README.md": r.repo})
		r.run().ready()
	}
	for _, repo := range repos {
		require.Equal(r, filepath.Base(repo), r.shIn(repo, binary+" apply task >/dev/null; cat src/name"))
	}
	require.Contains(r, r.litectrl("diff", "task", "--repo", "third").stdout, "+second")

	r.task.TaskID, r.task.Verify = "other", commands("false")
	r.run().stopped(fault.VerifyFailed, 1)
	listed := func(args ...string) (found []string) {
		var runs []struct{ Repo, Status string }
		require.NoError(r, json.Unmarshal([]byte(r.litectrl(append([]string{"list", "--json"}, args...)...).stdout), &runs))
		for _, run := range runs {
			found = append(found, filepath.Base(run.Repo)+" "+run.Status)
		}
		return found
	}
	require.Equal(r, []string{"second READY", "repo READY"}, listed("--task", "task"))
	require.Equal(r, []string{"second STOPPED"}, listed("--status", "stopped"))
	require.Empty(r, listed("--task", "task", "--status", "VERIFY_FAILED"))
}

func TestReusedPatchThatHangsIsDropped(t *testing.T) {
	r := onNewest(t)
	r.task.Baseline, r.task.Limits.MaxRuntimeMinutes = taskspec.MustFail, 0.2
	r.task.Verify = commands("if test -e src/old && test -e moved; then sleep 600; fi; " + isFixed)
	r.model.does(fix+"; touch src/old", fix)
	r.run("--base", "main").ready()
	r.commit(files{"moved": ""})
	r.run("--base", "main").stopped(fault.SetupFailed, 3)
	require.Equal(r, []string{"src/a.txt"}, r.run("--base", "main").ready().ChangedPaths)
}
