package audit_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"litectrl/audit"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of the property test")
	seeds     = flag.Uint64("seeds", 8, "how many seeds the property test tries")
)

func TestRandomChangesToRandomTrees(t *testing.T) {
	t.Parallel()
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			runHistory(t, rand.New(rand.NewPCG(seed, 0)))
		})
	}
}

// runHistory hands one workspace through the pool from commit to commit.
func runHistory(t *testing.T, random *rand.Rand) {
	source, pool := newSource(t), t.TempDir()
	author := &editor{t: t, rand: random, root: source}
	author.grow(30)
	commits := make([]string, 3)
	for i := range commits {
		author.change(8)
		commits[i] = commitAll(t, source)
	}

	var untouched map[string]heldFile
	for _, i := range random.Perm(len(commits)) {
		clone := t.TempDir()
		runGit(t, clone, "clone", "--template=", "--shared", "--no-checkout", source, ".")
		runGit(t, clone, "checkout", "--detach", commits[i])
		base := readTree(t, clone)

		w := checkOut(t, source, commits[i], pool)
		require.Equal(t, base, readTree(t, w.Tree), "the checkout")
		require.Equal(t, commits[i], runGit(t, w.Tree, "rev-parse", "HEAD"))
		require.Empty(t, runGit(t, w.Tree, "diff-files", "--name-only"), "files whose entries in the index are stale")
		require.Empty(t, inspect(t, w).Paths())
		requireReused(t, w, base, untouched)

		untouched = hold(t, w, base)
		worker := &editor{t: t, rand: random, root: w.Tree}
		worker.change(1 + random.IntN(12))
		requireAuditAndPatch(t, w, base, clone)

		w.Invalidate()
		worker.change(4)
		// Release cleans up only what an inspection has seen; Checkout must cope with both.
		if random.IntN(2) == 0 {
			inspect(t, w)
		}
		require.NoError(t, w.Release(pool))
		require.NoDirExists(t, w.Home)
		for name := range untouched {
			if within(name, worker.touched) {
				delete(untouched, name)
			}
		}
	}
}

// requireAuditAndPatch checks the audit of a changed workspace. The clone is at its base.
func requireAuditAndPatch(t *testing.T, w *audit.Workspace, base tree, clone string) {
	t.Helper()
	changed := readTree(t, w.Tree)
	intended := changed.content(base)
	paths := differences(base.content(base), intended)

	diff := inspect(t, w)
	require.Equal(t, paths, diff.Paths(), "the changed paths")
	for _, change := range diff.Changes {
		require.Empty(t, change.Defect, change.Path)
	}

	patch := filepath.Join(t.TempDir(), "patch")
	require.NoError(t, w.WritePatch(t.Context(), diff, patch))
	require.NoError(t, w.Revert(t.Context()))
	reverted := readTree(t, w.Tree)
	require.Equal(t, base.content(base), reverted.content(base), "after Revert")
	require.NoError(t, w.Reset(t.Context()))
	require.Equal(t, base, readTree(t, w.Tree), "after Reset")
	text, err := os.ReadFile(patch)
	require.NoError(t, err)
	named, err := w.Apply(t.Context(), patch)
	require.NoError(t, err, "the patch:\n%s", text)
	require.Subset(t, paths, named)
	require.Subset(t, named, paths)

	if len(paths) > 0 {
		runGit(t, clone, "apply", patch)
	}
	applied := readTree(t, w.Tree)
	require.Equal(t, readTree(t, clone), applied, "against git apply in a clone")
	require.Equal(t, intended, applied.content(applied), "against the intended content")
	require.Empty(t, inspect(t, w).Since(diff))

	for name := range changed {
		_, stayed := applied[name]
		require.Equal(t, !stayed, within(name, diff.Discarded), "%q among the discarded %q", name, diff.Discarded)
	}
}

type heldFile struct {
	node
	info os.FileInfo
}

// hold keeps the regular files open, so that no new file can get their inodes.
func hold(t *testing.T, w *audit.Workspace, base tree) map[string]heldFile {
	t.Helper()
	held := map[string]heldFile{}
	for name, found := range base {
		if !found.Mode.IsRegular() {
			continue
		}
		file, err := os.Open(filepath.Join(w.Tree, name))
		require.NoError(t, err)
		t.Cleanup(func() { _ = file.Close() })
		info, err := file.Stat()
		require.NoError(t, err)
		held[name] = heldFile{found, info}
	}
	return held
}

// requireReused always has a file to check after the first checkout: .gitignore never changes.
func requireReused(t *testing.T, w *audit.Workspace, base tree, untouched map[string]heldFile) {
	t.Helper()
	for name, old := range untouched {
		if now, listed := base[name]; listed && now == old.node {
			info, err := os.Lstat(filepath.Join(w.Tree, name))
			require.NoError(t, err)
			require.True(t, os.SameFile(old.info, info), "%q was written again", name)
		}
	}
}
