package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"litectrl/internal/fault"
	"litectrl/internal/scripted"
	"litectrl/state"
	"litectrl/taskspec"
)

const (
	miss = "echo almost > src/a.txt"
	// loudCheck fails with output that a prompt can be searched for.
	loudCheck = `grep -q fixed src/a.txt || { echo "got $(cat src/a.txt)"; exit 1; }`
)

func (r *rig) allowRepairs(n int, turns ...string) {
	r.task.Verify, r.task.Limits.MaxRepairs = commands(loudCheck), n
	r.model.does(turns...)
}

func TestSetupInstallsANodeDependency(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		r.write(r.repo, files{
			".gitignore": "node_modules\n", "lib/index.js": "module.exports = 1\n", "lib/package.json": `{"name": "lib", "version": "1.0.0"}`,
			"package.json": `{"name": "app", "dependencies": {"lib": "file:lib"}, "scripts": {"test": "node -e \"process.exit(require('lib') - 2)\""}}`,
		})
		r.setenv("npm_config_offline=true", "npm_config_install_links=true", "npm_config_audit=false", "npm_config_update_notifier=false")
		r.sh("npm install --package-lock-only")
		r.commit(nil)
		r.task.Setup, r.task.Verify = [][]string{{"npm", "ci"}}, [][]string{{"npm", "test"}}
		r.task.WritePaths = []taskspec.Pattern{"src/**", "lib/**"}
		r.model.does("test -f node_modules/lib/index.js && echo 'module.exports = 2' > lib/index.js")
		require.Equal(r, []string{"lib/index.js"}, r.run().ready().ChangedPaths)

		r.task.TaskID = "cheat"
		r.model.does("echo 'module.exports = 2' > node_modules/lib/index.js && " + fix)
		require.Equal(r, []string{"node_modules"}, r.run().stopped(fault.VerifyFailed, 1).DiscardedPaths)
	})
}

func TestSetupFailures(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		for script, says := range map[string]string{
			"echo x >> README.md":         "changed repository content: README.md",
			"mkdir deps; echo x > deps/x": "does not ignore: deps/x",
		} {
			r.task.Setup = commands(script)
			require.Contains(r, r.run().stopped(fault.SetupFailed, 3).Message, says)
		}

		r.task.Setup = commands("test ! -e half.log && touch half.log && ! cat $RIG/open/outage")
		r.write(r.dir, files{"open/outage": "the registry is down"})
		o := r.run().stopped(fault.SetupFailed, 3)
		require.Equal(r, "the registry is down", r.read(o.Setup[0].Log))
		require.Contains(r, o.Hint, o.Setup[0].Log)
		require.Empty(r, r.model.seen())

		// The outage returns during the turn.
		r.sh("rm ../open/outage")
		r.model.does(fix + "; " + hold)
		r.shutGate()
		p := r.start()
		r.awaitHold()
		r.write(r.dir, files{"open/outage": ""})
		r.openGate()
		require.EqualValues(r, state.CodexComplete, p.wait().stopped(fault.SetupFailed, 3).State)
		r.sh("rm ../open/outage")
		r.run().ready()
		require.Equal(r, 1, r.model.turns())

		r.task.Setup = commands("grep broken src/a.txt")
		o = r.run().stopped(fault.VerifyFailed, 1)
		require.Contains(r, o.Message, "succeeds without the patch")
		require.Equal(r, "fixed\n", r.read(string(o.Workspace)+"/src/a.txt"))
	})
}

func TestBaseline(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		r.task.Baseline, r.task.Verify = taskspec.MustPass, commands(loudCheck)
		require.Len(r, r.run().stopped(fault.BaselineMismatch, 1).Baseline, 1)
		r.task.Baseline, r.task.Verify = taskspec.MustFail, commands("true")
		r.run().stopped(fault.BaselineMismatch, 1)
		require.Empty(r, r.model.seen())

		r.task.Baseline = taskspec.MustPass
		r.run().ready()
		r.task.Baseline, r.task.Verify = taskspec.MustFail, commands(loudCheck)
		r.run().ready()
		require.Contains(r, r.model.prompts()[1], "got broken")

		r.task.Verify = commands("ls left.log || ls left || ls $TMPDIR/left || { touch left.log left $TMPDIR/left; exit 1; }")
		require.Equal(r, []string{"src/a.txt"}, r.run().stopped(fault.VerifyFailed, 1).ChangedPaths)
	})
}

func TestRepairs(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]func(r *rig){
		"a failed check": func(r *rig) {
			r.allowRepairs(3, miss, "grep almost src/a.txt && "+fix)
			o := r.run().ready()
			require.Equal(r, 2, o.Turns)
			require.EqualValues(r, 4*stepTokens, o.Usage.Total)
			require.Regexp(r, `(?s)Fix a.txt.*\+almost.*got almost`, r.model.prompts()[1])
			require.Contains(r, r.read(string(o.Earlier[0].Patch)), "+almost")
			require.Equal(r, "got almost\n", r.read(o.Earlier[0].Verification[0].Log))
		},
		"a scope violation": func(r *rig) {
			r.task.Setup = commands("! grep stray README.md")
			r.allowRepairs(1, fix+"; echo stray >> README.md", "git show HEAD:README.md > README.md")
			require.Equal(r, []string{"src/a.txt"}, r.run().ready().ChangedPaths)
			require.Contains(r, r.model.prompts()[1], "README.md: outside write_paths")
		},
		"none by default": func(r *rig) {
			r.allowRepairs(0, miss, fix)
			require.Equal(r, 1, r.run().stopped(fault.VerifyFailed, 1).Turns)
		},
		"all used up": func(r *rig) {
			r.allowRepairs(2, "echo more >> src/a.txt")
			require.Equal(r, 3, r.run().stopped(fault.VerifyFailed, 1).Turns)
		},
		"one that changes nothing": func(r *rig) {
			r.allowRepairs(5, miss)
			require.Equal(r, 2, r.run().stopped(fault.VerifyFailed, 1).Turns)
		},
		"the budget spans the turns": func(r *rig) {
			r.allowRepairs(5, miss, fix)
			r.task.Limits.TokenBudget = 3 * stepTokens
			o := r.run().stopped(fault.TokenBudgetExceeded, 1)
			require.Equal(r, 2, o.Turns)
			require.Contains(r, r.followHint(o, "litectrl check"), `"status": "READY"`)
			require.Equal(r, o.stdout, r.run().stdout)
		},
		"held up by the quota and the provider": func(r *rig) {
			r.logIn()
			r.allowRepairs(1, miss+"; "+hold)
			r.shutGate()
			p := r.start()
			r.awaitHold()
			r.model.setQuota(95, 0)
			r.openGate()
			p.wait().stopped(fault.QuotaExceeded, 75)
			require.NotContains(r, r.run().stopped(fault.QuotaExceeded, 75).stderr, "verify:")

			r.model.setQuota(0, 0)
			r.model.follows(func(w http.ResponseWriter, _ *http.Request, _ scripted.Request, _ int) {
				w.WriteHeader(http.StatusServiceUnavailable)
			})
			require.Equal(r, 1, r.run().stopped(fault.ProviderUnavailable, 75).Turns)
			r.model.does("grep almost src/a.txt && " + fix)
			require.Equal(r, 2, r.run().ready().Turns)
		},
	} {
		t.Run(name, func(t *testing.T) { onEachCodex(t, test) })
	}
}

func TestCrashInEachStateOfARepair(t *testing.T) {
	t.Parallel()
	const holdIfFixed = "! grep -q fixed src/a.txt || " + hold
	for name, c := range map[string]struct {
		arrange func(r *rig)
		state   state.State
		reason  fault.Reason
	}{
		"decided": {func(r *rig) {
			r.task.Setup = commands("true")
			// The repair's own Codex is slow to start.
			r.write(r.dir, files{"slow": "#!/bin/sh\n[ $1 != app-server ] || mkdir $RIG/first 2>/dev/null || " + hold + "\nexec " + codexBin(r.version) + ` "$@"`})
			r.setenv("LITECTRL_CODEX_BIN=" + r.dir + "/slow")
		}, state.VerifyRunning, ""},
		"in the turn": {func(r *rig) { r.model.does(miss, fix+"; "+hold) }, state.CodexRunning, fault.RunUncertain},
		"complete":    {func(r *rig) { r.task.Setup = commands(holdIfFixed) }, state.CodexComplete, ""},
		"verifying":   {func(r *rig) { r.task.Verify = commands(holdIfFixed, loudCheck) }, state.VerifyRunning, ""},
	} {
		t.Run(name, func(t *testing.T) {
			onEachCodex(t, func(r *rig) {
				r.allowRepairs(5, miss, fix)
				c.arrange(r)
				r.crashAtGate(c.state)
				o := r.run()
				require.EqualValues(r, c.reason, o.Reason, o)
				require.Equal(r, 2, r.model.turns())
				require.Equal(r, "fixed\n", r.read(r.patched(o)+"/src/a.txt"))
			})
		})
	}
}

func TestCheck(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		r.configure("", "requires_openai_auth = true\n") // and no login
		r.task.Setup, r.task.Verify = commands("touch installed.log"), commands("ls installed.log && "+loudCheck)
		check := func(change string) outcome {
			r.sh(change + "; git add -Af; git diff --cached --binary -M > ../patch; git reset -q --hard")
			return r.litectrl(append([]string{"check", "--patch", "patch"}, r.taskArgs()...)...)
		}
		first := check(fix).ready()
		require.Zero(r, first.Turns)
		require.Equal(r, r.read(r.dir+"/patch"), r.read(string(first.Patch)))
		require.NotEqual(r, first.RunID, check(fix).ready().RunID)
		check(miss).stopped(fault.VerifyFailed, 1)
		check("true").stopped(fault.NoChanges, 1)
		for change, want := range map[string]string{
			"echo x >> README.md":        "README.md",
			"git mv README.md src/moved": "README.md",
			"echo x > src/forced.log":    "src/forced.log",
			"ln -s /etc src/link":        "src/link",
		} {
			require.Equal(r, []string{want}, check(fix+"; "+change).stopped(fault.ScopeViolation, 1).violations())
		}

		recorded := r.litectrl("list", "--json").stdout
		for _, path := range []string{"README.md", "../escape", ".git/config"} {
			r.write(r.dir, files{"patch": fmt.Sprintf("diff --git a/%[1]s b/%[1]s\nnew file mode 100644\n--- /dev/null\n+++ b/%[1]s\n@@ -0,0 +1 @@\n+x\n", path)})
			r.litectrl(append([]string{"check", "--patch", "patch"}, r.taskArgs()...)...).stopped(fault.InvalidUsage, 2)
		}
		require.Equal(r, recorded, r.litectrl("list", "--json").stdout)
		require.Empty(r, r.model.seen())
	})
}
