//go:build tools

package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"litectrl/internal/fault"
	"litectrl/taskspec"
)

func TestToolGitLFS(t *testing.T) {
	onEachSandbox(t, func(r *rig) {
		r.sh("git lfs install --skip-repo; git lfs track '*.bin'; git config -f .lfsconfig lfs.url " + r.model.URL)
		r.commit(files{"src/large.bin": "large\x00content", "kept.bin": "kept\x00content"})
		const look = "find .git/lfs/objects .git/hooks -type f | sort"
		source := r.sh(look)
		r.model.does(fix + "; echo more >> src/large.bin")
		r.task.Verify = commands("grep -aq content kept.bin && grep -aq contentmore src/large.bin", `test -z "$(git status --porcelain)" && rm kept.bin && git restore kept.bin && grep -aq content kept.bin`)
		require.Equal(r, []string{"src/a.txt", "src/large.bin"}, r.run().ready().ChangedPaths)
		require.Equal(r, source, r.sh(look))
		require.Zero(r, r.litectrl("apply", "task", "--repo", r.repo).code)
		require.Equal(r, "large\x00contentmore\n", r.read(r.repo+"/src/large.bin"))

		r.sh("git clone -q --bare . ../origin; git remote add origin $RIG/origin; mv .git/lfs ../origin/lfs; git config lfs.url file://$RIG/origin")
		r.task.TaskID = "missing"
		r.followHint(r.run().stopped(fault.RepoUnusable, 3), "git -C")
		r.run().ready()
	})
}

func TestToolPythonTestsThePatchAndNotAnInstalledCopy(t *testing.T) {
	for _, module := range []string{"src/calc.py", "calc.py"} {
		t.Run(module, func(t *testing.T) {
			r := onNewest(t)
			const good = "def add(a, b): return a + b\n"
			r.commit(files{"pyproject.toml": "", module: good, "tests/add.py": "import calc; assert calc.add(1, 2) == 3\n"})
			r.write(r.sh("python3 -m site --user-site"), files{"calc.py": good})
			r.task.WritePaths, r.task.Verify = []taskspec.Pattern{"**"}, [][]string{{"python3", "tests/add.py"}}
			r.model.does("sed -i s/+/-/ " + module)
			for _, r.task.Sandbox = range []string{taskspec.Guarded, taskspec.Strict, taskspec.Off} {
				require.Contains(r, r.run().stopped(fault.VerifyFailed, 1).String(), "AssertionError")
			}
			r.task.Verify = [][]string{{"env", "-u", "PYTHONPATH", "python3", "tests/add.py"}}
			r.run().ready()
		})
	}
}

func TestToolPythonForTheModel(t *testing.T) {
	onEachSandbox(t, func(r *rig) {
		r.commit(files{"pyproject.toml": "", "src/calc.py": "where = 'workspace'\n", "tests/run.py": `import asyncio, calc
async def main(): print(await asyncio.to_thread(lambda: calc.where))
asyncio.run(main())`})
		r.write(r.sh("python3 -m site --user-site"), files{"calc.py": "where = 'installed'\n"})
		r.model.does(fix + "; python3 tests/run.py")
		r.task.Verify = [][]string{{"python3", "tests/run.py"}}
		require.Equal(r, "workspace\n", r.read(r.run().ready().Verification[0].Log))
		require.Contains(r, r.model.printed(), "workspace\n")
	})
}

func TestToolPreCommitSeesANewFile(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		r.commit(files{".pre-commit-config.yaml": "repos: [{repo: local, hooks: [{id: bad, name: bad, language: pygrep, entry: '^bad$'}]}]\n"})
		r.task.Setup, r.task.Verify = [][]string{{"pre-commit", "install"}}, [][]string{{"pre-commit", "run", "--all-files"}}
		r.run().ready()
		r.task.Goal = "Add a file."
		r.model.does("echo bad > src/new")
		require.Contains(r, r.run().stopped(fault.VerifyFailed, 1).String(), "src/new:1:bad")
	})
}
