package audit_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"litectrl/audit"
	"litectrl/internal/git"
)

// runGit calls git past internal/git and without the user's settings.
func runGit(t *testing.T, dir string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "git", args...)
	cmd.Dir = dir
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=test", "GIT_AUTHOR_EMAIL=test@example.com", "GIT_COMMITTER_NAME=test", "GIT_COMMITTER_EMAIL=test@example.com",
	}
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "git %q: %s", args, out)
	return strings.TrimSpace(string(out))
}

func newSource(t *testing.T) string {
	t.Helper()
	source := t.TempDir()
	runGit(t, source, "init", "--template=")
	require.NoError(t, os.WriteFile(filepath.Join(source, ".gitignore"), []byte(ignoreRules), 0o666))
	return source
}

// commitAll commits ignored files too, since real repositories track some.
func commitAll(t *testing.T, source string) string {
	t.Helper()
	runGit(t, source, "add", "--all", "--force")
	runGit(t, source, "-c", "maintenance.auto=false", "commit", "--allow-empty", "--message=Change")
	return runGit(t, source, "rev-parse", "HEAD")
}

// checkOut prepares a workspace as a run does, from the pool if that holds one.
func checkOut(t *testing.T, source, commit, pool string) *audit.Workspace {
	t.Helper()
	repo, err := git.Open(t.Context(), source)
	require.NoError(t, err)
	w := audit.At(filepath.Join(t.TempDir(), "home"))
	w.Take(pool)
	require.NoError(t, w.Create())
	w.Load()
	require.NoError(t, w.Attach(t.Context(), repo, commit))
	require.NoError(t, w.Checkout(t.Context()))
	require.NoError(t, w.Register(t.Context()))
	return w
}

func inspect(t *testing.T, w *audit.Workspace) *audit.Diff {
	t.Helper()
	w.Invalidate()
	diff, err := w.Current(t.Context())
	require.NoError(t, err)
	return diff
}
