package audit_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"litectrl/audit"
	"litectrl/internal/fault"
)

func emptyWorkspace(t *testing.T) *audit.Workspace {
	t.Helper()
	source := newSource(t)
	return checkOut(t, source, commitAll(t, source), t.TempDir())
}

func writeSparse(t *testing.T, file string, size int64) {
	t.Helper()
	require.NoError(t, os.WriteFile(file, nil, 0o666))
	require.NoError(t, os.Truncate(file, size))
}

func requireExceeded(t *testing.T, w *audit.Workspace, message string) {
	t.Helper()
	w.Invalidate()
	_, err := w.Current(t.Context())
	require.ErrorContains(t, err, message)
	require.Equal(t, fault.LimitExceeded, fault.From(err).Reason)
}

func TestTooManyChangedPaths(t *testing.T) {
	t.Parallel()
	w := emptyWorkspace(t)
	// Hard links are much cheaper than files, but one file takes only so many.
	const linksPerFile = 10_000
	var original string
	for i := range audit.MaxChangedPaths + 1 {
		if file := filepath.Join(w.Tree, strconv.Itoa(i)); i%linksPerFile == 0 {
			original = file
			require.NoError(t, os.WriteFile(file, nil, 0o666))
		} else {
			require.NoError(t, os.Link(original, file))
		}
	}
	requireExceeded(t, w, fmt.Sprintf("%d paths changed", audit.MaxChangedPaths+1))
}

func TestChangedFilesTooLargeTogether(t *testing.T) {
	t.Parallel()
	w := emptyWorkspace(t)
	writeSparse(t, filepath.Join(w.Tree, "one"), audit.MaxPatchSize/2)
	writeSparse(t, filepath.Join(w.Tree, "two"), audit.MaxPatchSize/2+1)
	requireExceeded(t, w, "the limit is 256 MiB")

	require.NoError(t, w.Reset(t.Context()))
	require.Equal(t, []string{".gitignore"}, readTree(t, w.Tree).names())
}

func TestIgnoredFilesCountTowardsNoLimit(t *testing.T) {
	t.Parallel()
	w := emptyWorkspace(t)
	writeSparse(t, filepath.Join(w.Tree, "huge.log"), audit.MaxPatchSize+1)
	diff := inspect(t, w)
	require.Empty(t, diff.Paths())
	require.Equal(t, []string{"huge.log"}, diff.Discarded)
}
