package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"litectrl/internal/fault"
	"litectrl/taskspec"
)

// The model has no sandbox here, so that only the audit stands between it and a READY.
func TestAuditNamesEveryViolation(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		does string
		want []string
	}{
		"both sides of moves and swaps": {
			`mv src/b.txt moved.txt; mv README.md src/README.md; rm doc; mkdir doc; echo x > doc/new; rm -r lib; ln -s src lib; mkdir -p new/deep; echo x > 'new/deep/é "q"
	:(glob)*'`,
			[]string{"README.md", "doc", "doc/new", "lib", "lib/c.txt", "moved.txt", "new/deep/é \"q\"\n\t:(glob)*"},
		},
		"new ignore rules hide nothing": {
			`mkdir hid; echo '*' > hid/.gitignore; echo x > hid/x; echo more >> .gitignore; echo x > more; echo x > global; echo x > excluded`,
			[]string{".gitignore", "excluded", "global", "hid/.gitignore", "hid/x", "more"},
		},
		"attributes hide nothing": {`echo '* text' > .gitattributes; printf 'readme\r\n' > README.md`, []string{".gitattributes", "README.md"}},
		"nor do times, the index or settings": {
			`git update-index --assume-unchanged README.md; cp -p README.md $TMPDIR/was; echo README > README.md; touch -r $TMPDIR/was README.md; chmod +x doc; echo x > LIB`,
			[]string{"LIB", "README.md", "doc"},
		},
		"symlinks that leave": {
			`cd src; ln -s /etc/passwd absolute; ln -s ../../x relative; ln -s .. up; ln -s up/.. chained; ln -s ../.git/config git; ln -s ../doc inside; ln -s loop loop`,
			[]string{"src/absolute", "src/chained", "src/git", "src/relative"},
		},
		"a symlink of the base that is made to leave": {`ln -s .. src/hop`, []string{"via"}},
		"nested repositories":                         {`git init -q src/nested; git init -q src; echo x > sub/file`, []string{"src/.git", "src/nested/.git", "sub/file"}},
		"a deleted .git":                              {`rm -r .git`, []string{".git"}},
		"a replaced .git":                             {`rm -r .git; git init -q`, []string{".git"}},
		"what git cannot hold": {
			`cd src; mkfifo .gitignore .gitattributes; echo x > locked; chmod 0 locked; mkdir shut; echo x > shut/x; chmod 0 shut`,
			[]string{"src/.gitattributes", "src/.gitignore", "src/locked", "src/shut"},
		},
		"protected paths": {`echo x >> src/a_test.txt; echo x > src/new_test.txt`, []string{"src/a_test.txt", "src/new_test.txt"}},
	} {
		t.Run(name, func(t *testing.T) {
			onEachCodex(t, func(r *rig) {
				r.sh("ln -s src/hop/.. via; echo global > ~/ignore; git config --global core.excludesFile ~/ignore; echo excluded >> .git/info/exclude")
				r.commit(files{"src/b.txt": "b\n", "src/a_test.txt": "test\n", "doc": "doc\n", "lib/c.txt": "c\n"})
				r.task.BaseSHA = r.sh(`git update-index --add --cacheinfo 160000,` + r.task.BaseSHA + `,sub; git commit -qm sub; git rev-parse HEAD
					git config core.fileMode false; git config core.ignoreCase true`)
				r.task.WritePaths = append(r.task.WritePaths, "sub/**")
				r.task.ProtectPaths = []taskspec.Pattern{"**/*_test.txt"}
				r.model.does(fix + "; " + c.does)
				o := r.run("--external-sandbox").stopped(fault.ScopeViolation, 1)
				require.Equal(r, c.want, o.violations())
				require.Subset(r, o.ChangedPaths, c.want)
				require.Equal(r, "fixed\n", r.read(r.patched(o)+"/src/a.txt"))
			})
		})
	}
}

func TestOnlyThePatchIsVerified(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		r.commit(files{"src/old/only.txt": "x\n"})
		r.model.does(fix + `; mkdir -p ignored/deep src/empty/deeper src/.cache src/new; echo x > ignored/deep/x; echo x > src/new/x.log; echo x > src/new/kept; rm src/old/only.txt
			echo 'Signature: 8a477f597d28d172789f06886806bc55' > src/.cache/CACHEDIR.TAG; chmod 400 README.md src/new/kept; chmod 700 src; echo x > $TMPDIR/left`)
		r.task.Verify = commands(`set -ex; for gone in ignored src/empty src/.cache src/old src/new/x.log $TMPDIR/left; do test ! -e $gone; done
			test "$(ls -ld README.md src/new/kept src/a.txt | cut -c1-10 | sort -u | wc -l)" = 1
			mkdir ignored out; echo x > ignored/report; echo x > test.log; touch src/a.txt`)
		o := r.run().ready()
		require.Equal(r, []string{"src/a.txt", "src/new/kept", "src/old/only.txt"}, o.ChangedPaths)
		require.Equal(r, []string{"ignored", "src/.cache", "src/empty", "src/new/x.log", "src/old"}, o.DiscardedPaths)

		r.task.Verify = commands("test -e ignored/deep/x")
		require.Contains(r, r.run().stopped(fault.VerifyFailed, 1).Hint, "discarded_paths")
	})
}

func TestWorkspaceIsTheCommitWhateverTheUsersSettings(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		r.commit(files{"crlf.txt": "a\r\nb\r\n", "src/crlf.txt": "a\r\nb\r\n", "lib/c.txt": "c\n"})
		r.sh("echo '* text=auto' > .gitattributes; echo '*.bat eol=crlf' >> .gitattributes; printf 'a\\nb\\n' > src/x.bat; git add .gitattributes src/x.bat 2>/dev/null; git commit -qm attributes")
		r.task.BaseSHA = r.sh("git rev-parse HEAD")
		r.write(r.dir, files{"hook": "#!/bin/sh\necho $0 >> " + r.dir + "/hook-ran\n"})
		r.sh(`git clone -q . ../clean
			git replace HEAD:README.md $(echo replaced | git hash-object -w --stdin); git sparse-checkout set src
			for setting in core.autocrlf=true diff.noprefix=true color.ui=always diff.external=$RIG/hook core.fsmonitor=$RIG/hook worktree.useRelativePaths=true \
				hook.own.command=$RIG/hook hook.own.event=post-checkout; do git config ${setting%%=*} ${setting#*=}; done
			for hook in post-checkout reference-transaction post-index-change; do cp ../hook .git/hooks/$hook; done`)
		const look = "cksum .git/index .git/config .git/HEAD"
		source := r.sh(look)
		r.model.does(fix + `; printf 'c\r\n' >> src/crlf.txt; printf 'c\r\n' >> src/x.bat; printf '\0\377' > src/binary`)
		r.task.Verify = commands(`set -e; test "$(cat README.md lib/c.txt | tr '\n' /)" = readme/c/; cksum src/* > ignored.log`)

		p := r.command(r.taskArgs()...)
		p.Env = append(p.Env, "GIT_DIR="+r.repo+"/.git", "GIT_INDEX_FILE="+r.repo+"/.git/index", "GIT_DIFF_OPTS=-u0")
		o := p.start().wait().ready()
		require.Equal(r, []string{"src/a.txt", "src/binary", "src/crlf.txt", "src/x.bat"}, o.ChangedPaths)
		require.Equal(r, source, r.sh(look))
		require.NoFileExists(r, r.dir+"/hook-ran")
		require.Equal(r, r.read(string(o.Workspace)+"/ignored.log"), r.shIn(r.dir+"/clean", "git apply "+string(o.Patch)+"; cksum src/*")+"\n")
		require.NotContains(r, r.read(string(o.Patch)), "\n-a", "line ends make no change of their own")
	})
}

func TestOrdinaryRepositories(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ make, repo string }{
		"shallow":         {"git clone -q --depth 1 file://$RIG/repo ../made", "made"},
		"bare":            {"git clone -q --bare . ../made.git", "made.git"},
		"linked worktree": {"git worktree add -q ../made", "made/src"},
		"odd path":        {"git clone -q . '../my [old] repo?'; ln -s 'my [old] repo?' ../link", "link/src"},
		"SHA-256":         {"git init -q --object-format=sha256 ../made; cp -R * ../made; cd ../made; git add -A; git commit -qm start", "made"},
	} {
		t.Run(name, func(t *testing.T) {
			onEachSandbox(t, func(r *rig) {
				r.commit(nil)
				r.sh(c.make)
				r.repo = r.dir + "/" + c.repo
				r.sh("echo hidden > local.txt")
				r.task.BaseSHA = r.sh("git rev-parse HEAD")
				r.task.Verify = commands(`test "$(git status --porcelain; git diff --name-only HEAD~)" = src/a.txt && git log`)
				r.model.does(fix + `; test "$(git status --porcelain)" = " M src/a.txt" && git log || git restore src`)
				if name != "bare" {
					r.task.Verify = append(r.task.Verify, commands("! cat '"+r.repo+"/local.txt'")...)
				}
				r.run("--workspace-root", r.dir+"/work [1] space").ready()
			})
		})
	}
}

func TestBaseMustBeACommitThatIsAllThere(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		commit := r.task.BaseSHA
		for kind, script := range map[string]string{"tag": "git tag -am v1 v1; git rev-parse v1", "tree": "git rev-parse HEAD^{tree}"} {
			r.task.BaseSHA = r.sh(script)
			require.Contains(r, r.run().stopped(fault.BaseNotFound, 3).Message, "is a "+kind)
		}
		r.task.BaseSHA = commit
		r.sh("git config uploadpack.allowFilter true; git clone -qn --filter=blob:none file://$RIG/repo ../blobless")
		r.repo = r.dir + "/blobless"
		objects := r.sh("git count-objects -v")
		o := r.run().stopped(fault.RepoUnusable, 3)
		require.Equal(r, objects, r.sh("git count-objects -v"), "nothing is fetched")
		r.followHint(o, "git -C")
		r.run().ready()
	})
}

// followHint runs the command that ends a hint.
func (r *rig) followHint(o outcome, start string) string {
	r.Helper()
	at := strings.LastIndex(string(o.Hint), start)
	require.GreaterOrEqual(r, at, 0, o.Hint)
	return r.shIn("/", "PATH="+strings.TrimSuffix(binary, "/litectrl")+":$PATH; "+string(o.Hint[at:]))
}

func TestSubmoduleHasOnlyItsOwnAttributes(t *testing.T) {
	r := onNewest(t)
	r.sh(`git init -q ../lib; cd ../lib; echo a | tee a.csv > a.bat; echo '*.bat eol=crlf' > .gitattributes; git add .; git commit -qm x
		cd ../repo; git submodule -q add ../lib lib`)
	r.commit(files{".gitattributes": "*.csv eol=crlf\n", "a.csv": "a\n"})
	r.task.Verify = commands("cat a.csv lib/a.csv lib/a.bat")
	require.Equal(r, "a\r\na\na\r\n", r.read(r.run().ready().Verification[0].Log))
}

func TestSubmodules(t *testing.T) {
	onEachSandbox(t, func(r *rig) {
		r.sh(`for name in inner lib; do git init -q ../$name; echo $name > ../$name/file; git -C ../$name add -A; git -C ../$name commit -qm start; done
			git -C ../lib submodule -q add ../inner; git -C ../lib commit -qm inner
			git submodule -q add ../lib src/lib; git submodule -q update --init --recursive`)
		r.commit(nil)
		r.sh("echo uncommitted > src/lib/file")
		r.task.Verify = commands(`test "$(cat src/lib/file src/lib/inner/file | xargs)" = "lib inner" && test -z "$(git status --porcelain)"`,
			`git submodule update --init --recursive && test "$(git -C src/lib/inner log --format=%s; git -C src/lib status --porcelain)" = start`)
		require.Equal(r, []string{"src/a.txt"}, r.run("--release").ready().ChangedPaths)

		r.task.TaskID = "inside"
		r.model.does(fix + "; echo x >> src/lib/file; rm src/lib/inner/file; echo x > src/lib/new")
		require.Equal(r, []string{"src/lib/file", "src/lib/inner/file", "src/lib/new"}, r.run().stopped(fault.ScopeViolation, 1).violations())

		r.model.does(fix)
		r.task.BaseSHA = r.sh(`git -C ../lib commit -qm ahead --allow-empty
			git update-index --cacheinfo 160000,$(git -C ../lib rev-parse HEAD),src/lib; git commit -qm ahead; git rev-parse HEAD`)
		r.followHint(r.run().stopped(fault.RepoUnusable, 3), "git -C")
		r.run().ready()

		r.sh("git clone -q . ../uninitialised")
		r.task.TaskID = "uninitialised"
		require.Contains(r, r.run("--repo", r.dir+"/uninitialised").stopped(fault.VerifyFailed, 1).Hint, "submodule update --init")
	})
}

func TestReleasedWorkspaceIsReusedClean(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		r.commit(files{"kept.txt": "kept\n", "gone/x": "x\n"})
		r.model.does(fix + "; echo x > src/extra; chmod 600 README.md")
		r.task.Verify = commands("ls -i kept.txt; mkdir -p ignored empty; echo x > ignored/x; echo x > $TMPDIR/x; chmod 700 src")
		first := r.run("--release").ready()
		require.Empty(r, first.Workspace)
		require.Equal(r, first.stdout, r.run().stdout)
		require.NotContains(r, r.sh("git worktree list"), "workspaces")
		r.sh("echo tampered > $(echo ~/.litectrl/workspaces/pool/*/0/tree)/.gitignore")

		r.sh("git rm -qr gone")
		r.commit(files{"added.txt": "added\n"})
		r.model.does(fix)
		const look = `ls -lRA -I .git . $TMPDIR | cut -c1-10,40- | grep -v -e '^total' -e ^/ -e ' .git$' | sed 's/ .* / /'; cat .gitignore README.md; git status --porcelain`
		r.task.Verify = commands("ls -i kept.txt", look)
		reused := r.run().ready()
		fresh := r.run("--state-path", r.dir+"/other.sqlite").ready()
		require.Equal(r, r.read(first.Verification[0].Log), r.read(reused.Verification[0].Log), "the same inode")
		require.Equal(r, r.read(fresh.Verification[1].Log), r.read(reused.Verification[1].Log))
	})
}

func TestChangesPastTheLimit(t *testing.T) {
	r := onNewest(t)
	r.model.does("dd if=/dev/null of=src/huge bs=1048576 seek=100000")
	o := r.run("--release").stopped(fault.LimitExceeded, 1)
	require.Contains(t, o.Message, "256 MiB")

	r.task.Limits.TokenBudget = stepTokens
	overBudget := r.run("--release").stopped(fault.TokenBudgetExceeded, 1)
	require.Zero(t, r.litectrl("gc", "--older-than", "0s").code)
	for _, o := range []outcome{o, overBudget} {
		require.FileExists(t, string(o.Workspace)+"/src/huge", "with no patch to stand for it, the workspace is kept")
	}
}

func TestChangeThatGitCannotApplyIsNotReady(t *testing.T) {
	r := onNewest(t)
	r.sh("ln -s loop src/loop")
	r.commit(nil)
	r.model.does(fix + "; rm src/loop; mkdir src/loop; echo x > src/loop/file")
	if o := r.run(); o.Ready() {
		// A git that can apply it must do so for the user too.
		require.Equal(r, "x\n", r.read(r.patched(o)+"/src/loop/file"))
	} else {
		require.Contains(r, o.stopped(fault.ScopeViolation, 1).Message, "do not make a patch that applies")
	}
}
