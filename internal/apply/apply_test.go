package apply

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"litectrl/internal/git"
)

// checkout is a repository and a patch against its HEAD.
type checkout struct {
	*testing.T
	repo    *git.Repo
	request Request
}

func newCheckout(t *testing.T, base, patch string) checkout {
	t.Parallel()
	c := checkout{T: t, repo: &git.Repo{Top: t.TempDir()}, request: Request{Patch: filepath.Join(t.TempDir(), "patch")}}
	c.request.Base = c.sh("git init -q; " + base + "; git add -A; git -c user.name=T -c user.email=t@example.com commit -qm base; git rev-parse HEAD")
	c.request.Head = c.request.Base
	c.sh(patch + "; git add -A; git diff --cached --binary > " + c.request.Patch + "; git reset -q --hard")
	var err error
	c.repo, err = git.Open(t.Context(), c.repo.Top)
	require.NoError(t, err)
	return c
}

func (c checkout) sh(script string) string {
	c.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = c.repo.Top, []string{"PATH=" + os.Getenv("PATH"), "LC_ALL=C", "GIT_CONFIG_NOSYSTEM=1"}
	out, err := cmd.CombinedOutput()
	require.NoError(c, err, "%s\n%s", script, out)
	return strings.TrimSpace(string(out))
}

// tree lists directories, links and the files' contents, except for git's and the scratch directory.
func (c checkout) tree() string {
	return c.sh(`find * -type d -printf '%p/\n' -o -type l -printf '%p>%l\n' -o -exec grep -H . {} + | sort | xargs`)
}

func (c checkout) apply() Outcome {
	outcome, err := Patch(c.Context(), c.repo, c.request)
	require.NoError(c, err)
	return outcome
}

// watched calls a function whenever it is asked whether it is cancelled, as it is before each step.
type watched struct {
	context.Context
	asked func()
}

func (w watched) Err() error {
	w.asked()
	return w.Context.Err()
}

const (
	everyKindBase  = "mkdir -p dir/sub gone/sub; for f in edit file dir/sub/x gone/sub/x; do echo old > $f; done; ln -s edit link"
	everyKindPatch = "rm -r file dir gone link; mkdir -p file new/sub; for f in edit dir file/x new/sub/x; do echo new > $f; done; ln -s dir link"
	everyKindAfter = "dir:new edit:new file/ file/x:new link>dir new/ new/sub/ new/sub/x:new"
)

func TestCancellationAtAnyStepLeavesTheTreeAsItWas(t *testing.T) {
	c := newCheckout(t, everyKindBase, everyKindPatch)
	const all = `find . -name .git -prune -o -printf '%p %y %m %i\n' -type f -exec cat {} ';' | sort`
	before, untouched, undone := c.sh(all), c.tree(), 0
	for steps := 0; ; steps++ {
		ctx, cancel := context.WithCancel(t.Context())
		left := steps
		_, err := Patch(watched{ctx, func() {
			if left--; left == -1 {
				cancel()
				if c.tree() != untouched {
					undone++
				}
			}
		}}, c.repo, c.request)
		cancel()
		if err == nil {
			break
		}
		require.ErrorIs(t, err, context.Canceled)
		require.Equal(t, before, c.sh(all), "after %d steps", steps)
	}
	require.Equal(t, 7, undone, "cancellations with part of the patch in place")
	require.Equal(t, everyKindAfter, c.tree())
}

func TestAKillAtAnyStepLeavesWholeFilesAndCanBeFinished(t *testing.T) {
	c := newCheckout(t, everyKindBase, everyKindPatch)
	// A copy of the checkout is what a kill at that moment would leave.
	copies := map[string]string{}
	_, err := Patch(watched{t.Context(), func() {
		if tree := c.tree(); copies[tree] == "" {
			copies[tree] = t.TempDir()
			c.sh("cp -a . " + copies[tree])
		}
	}}, c.repo, c.request)
	require.NoError(t, err)
	require.Len(t, copies, 8)
	for tree, dir := range copies {
		require.Regexp(t, `edit:(old|new) .*link>(edit|dir)`, tree)
		c.repo, err = git.Open(t.Context(), dir)
		require.NoError(t, err)
		require.NotEmpty(t, c.apply().Changed, tree)
		require.Equal(t, everyKindAfter, strings.Replace(c.tree(), "gone/ gone/sub/ ", "", 1), "empty directories may stay")
	}
}

func TestPermissionsAreKept(t *testing.T) {
	c := newCheckout(t, "touch gains loses private shared; chmod +x loses", "echo new | tee private shared; chmod +x gains; chmod -x loses")
	c.sh("chmod 640 gains; chmod 750 loses; chmod 600 private; chmod 666 shared")
	require.Equal(t, Outcome{Changed: []string{"gains", "loses", "private", "shared"}}, c.apply())
	require.Equal(t, "750 640 600 666", c.sh("stat -c %a * | xargs"))
}

func TestTheGitDirectoryIsNotWritten(t *testing.T) {
	c := newCheckout(t, everyKindBase, everyKindPatch)
	const look = "find .git -type f -exec cksum {} + | sort"
	before := c.sh("git config core.splitIndex true; " + look)
	c.apply()
	require.Equal(t, everyKindAfter, c.tree())
	require.Equal(t, before, c.sh(look))
}

func TestACommittedCRLFIsNoUncommittedChange(t *testing.T) {
	c := newCheckout(t, `printf 'a\r\nb\r\n' > f`, `printf 'a\r\nc\r\n' > f`)
	c.sh("git config core.autocrlf input")
	require.Equal(t, Outcome{Changed: []string{"f"}}, c.apply())
	require.Equal(t, "a\r\nc\r\n.", c.sh("cat f; echo ."))
}

func TestAStagedChangeIsUncommitted(t *testing.T) {
	c := newCheckout(t, "echo old > f", "echo new > f")
	c.sh("echo staged > f; git add f; echo old > f")
	require.Equal(t, Outcome{Uncommitted: []string{"f"}}, c.apply())
	require.Equal(t, "f:old", c.tree())
}

func TestOnlyTheSpellingOnDiskIsPresent(t *testing.T) {
	c := newCheckout(t, "mkdir Dir; touch Dir/a B b c", ":")
	require.Equal(t, []string{"B", "Dir/a", "b", "c"}, withoutAliases(c.repo.Top, []string{"B", "C", "Dir/a", "b", "c", "dir/a"}))
}
