package e2e

import (
	"encoding/json"
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"litectrl/internal/disk"
	"litectrl/internal/fault"
	"litectrl/internal/scripted"
	"litectrl/state"
	"litectrl/taskspec"
)

func TestReadyAndItsStoredResult(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		r.sh("echo dirty >> README.md; echo staged > new.txt; git add new.txt; echo loose > loose.txt")
		const look = "git status --porcelain; git diff; git diff --cached; git for-each-ref; cat .git/config .git/HEAD"
		source := r.sh(look)

		first := r.run().ready()
		require.Equal(r, []string{"src/a.txt"}, first.ChangedPaths)
		require.Equal(r, 1, first.Turns)
		require.Equal(r, state.Usage{Total: 2000, Input: 1800, Output: 200}, first.Usage)
		require.EqualValues(r, "Done.", first.FinalMessage)
		require.EqualValues(r, r.version, first.CodexVersion)
		require.FileExists(r, first.Verification[0].Log)
		digest, err := disk.Digest(string(first.Patch))
		require.NoError(r, err)
		require.EqualValues(r, digest, first.PatchSHA256)
		require.Equal(r, "fixed\n", r.read(r.patched(first)+"/src/a.txt"))
		require.Regexp(r, `(?m)^\d{4}-\d\d-\d\dT[\d:.]+Z CODEX_RUNNING`, first.stderr)

		require.Equal(r, source, r.sh(look))
		require.Contains(r, r.sh("git worktree list; git fsck"), first.Workspace)
		require.Equal(r, "M src/a.txt", r.shIn(string(first.Workspace), "git status --porcelain"))
		require.Empty(r, r.survivors())

		again := r.run("--codex-bin", "/nonexistent", "--repo", "/nonexistent").ready()
		require.Equal(r, first.stdout, again.stdout)
		require.Len(r, r.model.seen(), 2)
		r.sh("git worktree remove --force " + string(first.Workspace))
	})
}

func TestResultHasEveryKeyWhateverHappens(t *testing.T) {
	r := onNewest(t)
	for _, o := range []outcome{r.litectrl("--no-such-flag"), r.litectrl("--task", "missing.json"), r.litectrl(), r.litectrl("check", "--task", r.taskFile())} {
		o.stopped(fault.InvalidUsage, 2)
		var keys map[string]json.RawMessage
		require.NoError(t, json.Unmarshal([]byte(o.stdout), &keys))
		require.Subset(t, slices.Collect(maps.Keys(keys)), strings.Fields(`result_version run_id task_id status state reason message hint
			retryable retry_at base_sha workspace patch patch_sha256 changed_paths violations discarded_paths verification turns usage final_message codex_version`))
		require.Equal(t, "[]null", string(keys["changed_paths"])+string(keys["patch"]))
	}
}

func TestVerdicts(t *testing.T) {
	t.Parallel()
	for reason, arrange := range map[fault.Reason]func(r *rig){
		fault.NoChanges:      func(r *rig) { r.model.does("touch src/a.txt") },
		fault.ScopeViolation: func(r *rig) { r.model.does(fix + "; echo x >> README.md") },
		fault.VerifyFailed:   func(r *rig) { r.task.Verify = commands("true", "exit 7", "touch ran") },
		fault.VerifyMutated:  func(r *rig) { r.task.Verify = commands("echo again > src/a.txt", fix) },
		fault.TokenBudgetExceeded: func(r *rig) {
			r.task.Limits.TokenBudget = stepTokens - 1
			r.model.does(fix + hang)
		},
		fault.RuntimeExceeded: func(r *rig) {
			r.task.Limits.MaxRuntimeMinutes = 0.15
			r.model.does(fix + hang)
		},
		fault.TurnFailed: func(r *rig) {
			r.model.follows(func(w http.ResponseWriter, _ *http.Request, request scripted.Request, _ int) {
				if len(request.Outputs) > 0 {
					http.Error(w, "overloaded", http.StatusServiceUnavailable)
					return
				}
				scripted.Write(w, request, scripted.Reply{Code: scripted.Shell(fix), Tokens: stepTokens})
			})
		},
	} {
		t.Run(string(reason), func(t *testing.T) {
			onEachCodex(t, func(r *rig) {
				arrange(r)
				first := r.run().stopped(reason, 1)
				require.DirExists(r, string(first.Workspace))
				if reason != fault.NoChanges {
					require.Equal(r, "fixed\n", r.read(r.patched(first)+"/src/a.txt"), "a stopped run keeps its patch")
				}
				switch reason {
				case fault.ScopeViolation:
					require.Equal(r, []string{"README.md"}, first.violations())
					require.Empty(r, first.Verification)
				case fault.VerifyFailed:
					require.Len(r, first.Verification, 2)
					require.Equal(r, 7, first.Verification[1].ExitCode)
				case fault.VerifyMutated:
					require.Equal(r, []string{"src/a.txt"}, first.violations())
				}
				require.Equal(r, first.stdout, r.run().stopped(reason, 1).stdout)
				require.Equal(r, 1, r.model.turns())
				require.Empty(r, r.survivors())
			})
		})
	}
}

func TestBudgetHoldsAtItsEdge(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		r.task.Limits.TokenBudget = 2 * stepTokens
		r.run().ready()
		r.task.Limits.TokenBudget--
		require.Empty(r, r.run().stopped(fault.TokenBudgetExceeded, 1).Verification, "the last response passed the budget")
	})
}

// Each of these costs nothing, and the same task goes on once the machine is fixed.
func TestMachineFaultsAreRetryable(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		reason fault.Reason
		says   string
		breaks func(r *rig) (remedy func())
	}{
		"no repository": {fault.RepoUnusable, "not a usable git repository", func(r *rig) func() {
			r.sh("mv .git ../aside")
			return func() { r.sh("mv ../aside .git") }
		}},
		"no commit": {fault.BaseNotFound, "fetch origin", func(r *rig) func() {
			r.task.BaseSHA = r.sh("git clone -q . ../ahead; cd ../ahead; git commit -qm next --allow-empty; git rev-parse HEAD")
			return func() { r.sh("git fetch -q ../ahead") }
		}},
		"no Codex": {fault.CodexUnavailable, "npm install", func(r *rig) func() {
			r.setenv("LITECTRL_CODEX_BIN=no-such-codex")
			return func() { r.setenv("LITECTRL_CODEX_BIN=" + codexBin(r.version)) }
		}},
		"old Codex": {fault.CodexUnavailable, "0.153.9 is too old", func(r *rig) func() {
			r.write(r.dir, files{"old": "#!/bin/sh\n[ $1 = --version ] && echo codex-cli 0.153.9\n"})
			r.setenv("LITECTRL_CODEX_BIN=" + r.dir + "/old")
			return func() { r.setenv("LITECTRL_CODEX_BIN=" + codexBin(r.version)) }
		}},
		"broken config": {fault.CodexUnavailable, "config.toml", func(r *rig) func() {
			r.configure("this is not toml", "")
			return func() { r.configure("", "") }
		}},
		"logged out": {fault.NotLoggedIn, "--with-api-key", func(r *rig) func() {
			r.configure("", "requires_openai_auth = true\n")
			r.setenv("OPENAI_API_KEY=sk-made-up")
			return func() {
				r.write(r.codexHome, files{"auth.json": `{"auth_mode": "apikey", "OPENAI_API_KEY": "sk-made-up"}`})
			}
		}},
		"no provider key": {fault.NotLoggedIn, "ACME_LOGIN", func(r *rig) func() {
			r.configure("", `env_key = "ACME_LOGIN"`)
			return func() { r.setenv("ACME_LOGIN=made-up-value") }
		}},
		"unlisted model": {fault.ModelUnavailable, "gpt-5.6-sol", func(r *rig) func() {
			r.logIn()
			r.task.Model.ID = "acme-1"
			return func() {
				r.configure("", "") // a custom provider's model is passed through
				r.model.follows(func(w http.ResponseWriter, _ *http.Request, request scripted.Request, _ int) {
					r.sh("for tree in $HOME/.litectrl/workspaces/runs/*/tree; do cd $tree; " + fix + "; done")
					scripted.Write(w, request, scripted.Reply{Message: "Done.", Tokens: 1})
				})
			}
		}},
		"broken sandbox": {fault.SandboxUnavailable, "--external-sandbox", func(r *rig) func() {
			r.breakSandbox()
			return func() { r.sh("rm ../bin/bwrap") }
		}},
		"a program that only the user's checkout has": {fault.CommandNotFound, "ignored/python", func(r *rig) func() {
			r.write(r.repo, files{"ignored/python": "#!/bin/sh\n"})
			r.task.Verify = [][]string{{"ignored/python"}}
			return func() { r.task.Setup = commands("mkdir ignored; cp /bin/true ignored/python") }
		}},
		"no program": {fault.CommandNotFound, "acme-test", func(r *rig) func() {
			r.task.Verify = [][]string{{"acme-test"}}
			r.setenv("PATH=" + r.dir + "/bin:" + os.Getenv("PATH"))
			return func() { r.write(r.dir, files{"bin/acme-test": "#!/bin/sh\n"}) }
		}},
		"full quota": {fault.QuotaExceeded, time.Unix(resetAt, 0).UTC().Format(time.RFC3339), func(r *rig) func() {
			r.logIn()
			r.model.setQuota(10, 90)
			return func() { r.model.setQuota(89, 89) }
		}},
		"unreadable quota": {fault.QuotaUnknown, "cannot be read", func(r *rig) func() {
			r.logIn()
			r.model.setUsage("")
			return func() { r.model.setQuota(0, 0) }
		}},
		"no usage window": {fault.QuotaUnknown, "no usage window", func(r *rig) func() {
			r.logIn()
			r.model.setUsage(`{"allowed": true, "limit_reached": false, "primary_window": null, "secondary_window": null}`)
			return func() { r.setenv("LITECTRL_MAX_QUOTA_USED_PERCENT=100") }
		}},
	} {
		t.Run(name, func(t *testing.T) {
			onEachCodex(t, func(r *rig) {
				remedy := c.breaks(r)
				require.Contains(r, r.run().stopped(c.reason, exitCodes[c.reason]).stdout, c.says)
				require.Empty(r, r.model.seen())
				remedy()
				r.run().ready()
			})
		})
	}
}

// breakSandbox puts a bubblewrap that fails first on PATH.
func (r *rig) breakSandbox() {
	r.write(r.dir, files{"bin/bwrap": "#!/bin/sh\n[ \"$1\" = --help ] && { echo --argv0 --perms --as-pid-1; exit; }\necho 'bwrap: No permissions to create a new namespace' >&2; exit 1\n"})
	r.setenv("PATH=" + r.dir + "/bin:" + os.Getenv("PATH"))
}

func TestEffortIsCheckedAndSent(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		r.task.Model = taskspec.Model{ID: "gpt-5.6-terra", Effort: "heroic"}
		require.Contains(r, r.run().stopped(fault.ModelUnavailable, 3).Message, "medium, high")
		r.task.Model.Effort = "high"
		r.run().ready()
		require.Regexp(r, `"model":"gpt-5.6-terra".*"effort":"high"`, string(r.model.seen()[0].Body))
	})
}

func TestInvalidTaskRecordsNothing(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		r.commit(files{"big": strings.Repeat("x", 32<<10+1), "binary": "\xff\x00", "a": strings.Repeat("a", 32<<10), "b": strings.Repeat("b", 32<<10)})
		r.task.WritePaths = []taskspec.Pattern{"src"}
		r.task.ContextPaths = []string{"missing", "big", "binary", "a", "b"}
		message := r.run().stopped(fault.InvalidTask, 2).Message
		for _, want := range []string{`write "src/**"`, `[0]: "missing"`, "32 KiB", "not UTF-8", `[4]: "b" takes the files above`} {
			require.Contains(r, message, want)
		}
		r.task.BaseSHA = "main"
		require.Contains(r, r.run().stopped(fault.InvalidTask, 2).Message, "--base")
		require.Equal(r, "[]\n", r.litectrl("list", "--json").stdout)
		require.Empty(r, r.sh("ls $HOME/.litectrl/workspaces/runs; git worktree list | tail -n +2"))
	})
}

func TestWorkspaceRootInsideTheCheckoutIsRefused(t *testing.T) {
	r := onNewest(t)
	r.sh("ln -s repo ../link")
	r.run("--workspace-root", r.dir+"/link/work").stopped(fault.InvalidUsage, 2)
	require.NoDirExists(t, r.repo+"/work")
}

func TestSourceThatChangesDuringCheckout(t *testing.T) {
	r := onNewest(t)
	r.write(r.dir, files{"bin/git": "#!/bin/sh\ncase \"$*\" in *read-tree*) echo '# edit' >> $RIG/repo/.git/config;; esac\nexec " + r.sh("command -v git") + " \"$@\"\n"})
	r.setenv("PATH=" + r.dir + "/bin:" + os.Getenv("PATH"))
	r.run().stopped(fault.SourceChanged, 75)
	require.NoError(t, os.Remove(r.dir+"/bin/git"))
	r.run().ready()
}

func TestPrompt(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		r.sh("ln -s RULES.md AGENTS.md")
		r.commit(files{"RULES.md": "root rule", "src/AGENTS.md": "src rule", "src/deep/AGENTS.md": "deep rule", "docs/AGENTS.md": "docs rule", "notes.txt": "named for change"})
		r.task.ContextPaths = []string{"README.md"}
		r.task.WritePaths = []taskspec.Pattern{"src/**", "notes.txt"}
		r.run().ready()
		prompt := r.model.prompts()[0]
		require.Regexp(r, regexp.MustCompile(`(?s)do not ask questions.*Do not stage or commit. Do not run the verify.*root rule.*src rule.*read: src/deep/AGENTS.md`+
			`.*Fix a.txt.*src/\*\*.*grep -q fixed.*src/a.txt.*readme.*named for change`), prompt)
		require.NotContains(r, prompt, "docs rule")
		require.Equal(r, 1, strings.Count(string(r.model.seen()[0].Body), "root rule"))

		r.run("--state-path", r.dir+"/other.sqlite", "--workspace-root", r.dir+"/other").ready()
		require.Equal(r, prompt, r.model.prompts()[1])
	})
}

func TestBaseFlag(t *testing.T) {
	r := onNewest(t)
	first := r.run("--base", "main").ready()
	require.Equal(t, first.stdout, r.run().stdout, "the same as the task with that base_sha")
	r.commit(nil)
	next := r.run("--base", "main").ready()
	require.NotEqual(t, first.RunID, next.RunID)
	require.Equal(t, first.stdout, r.run("--base", "main~").stdout)
	require.Equal(t, 2, r.model.turns())
	r.run("--base", "--output=x").stopped(fault.BaseNotFound, 3)
}

func TestDryRun(t *testing.T) {
	r := onNewest(t)
	r.task.Setup, r.task.Baseline = commands("touch $RIG/ran"), taskspec.MustFail
	r.task.Sandbox = taskspec.Off
	r.sh("mkdir ../tmp")
	r.setenv("TMPDIR=" + r.dir + "/tmp")
	o := r.run("--dry-run")
	require.Zero(t, o.code, o)
	require.NotContains(t, o.stdout, `"status"`)
	require.Contains(t, o.stdout, "Fix a.txt.")
	require.Contains(t, o.stdout, "touch $RIG/ran")
	require.Empty(t, r.model.seen())
	require.Empty(t, r.sh("ls -d ../ran ../home/.litectrl .git/worktrees ../tmp/litectrl* 2>/dev/null || true"))

	r.breakSandbox()
	r.run("--dry-run").stopped(fault.SandboxUnavailable, 3)
}

func TestDemo(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		o := r.litectrl("demo")
		require.Zero(r, o.code, o)
		require.Regexp(r, `(?s)model is scripted.*\+add\(\).*READY`, o.stdout)
		require.NoDirExists(r, r.home+"/.litectrl")
		require.Empty(r, r.model.seen())
	})
}
