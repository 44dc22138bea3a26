package audit_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"litectrl/audit"
)

func TestALaterInvocationKnowsEveryFile(t *testing.T) {
	t.Parallel()
	source := newSource(t)
	for i := range 600 {
		require.NoError(t, os.WriteFile(filepath.Join(source, fmt.Sprint("file", i)), fmt.Append(nil, i), 0o666))
	}
	commit := commitAll(t, source)
	first := checkOut(t, source, commit, t.TempDir())
	require.NoError(t, os.Remove(filepath.Join(first.Tree, "file599")))

	later := audit.At(first.Home)
	later.Load()
	require.True(t, later.Loaded())
	require.Equal(t, []string{"file599"}, inspect(t, later).Paths())

	require.NoError(t, os.Truncate(filepath.Join(first.Home, "manifest"), 30_000))
	later.Load()
	require.False(t, later.Loaded(), "with part of the manifest")
}
