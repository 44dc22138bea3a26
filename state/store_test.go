package state_test

import (
	"database/sql"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"litectrl/internal/fault"
	"litectrl/state"
)

func newPath(t *testing.T) string {
	t.Helper()
	return filepath.Join(t.TempDir(), "state.sqlite")
}

func open(t *testing.T, path string) *state.Store {
	t.Helper()
	store, err := state.Open(path)
	require.NoError(t, err)
	t.Cleanup(func() { _ = store.Close() })
	return store
}

func save(t *testing.T, store *state.Store, run *state.Run) state.Event {
	t.Helper()
	event, err := store.Save(run, state.KindState, "entered "+string(run.State))
	require.NoError(t, err)
	return event
}

// execute runs SQL past the package, as another program would.
func execute(t *testing.T, path, statement string) error {
	t.Helper()
	db, err := sql.Open("sqlite", path)
	require.NoError(t, err)
	defer db.Close()
	_, err = db.Exec(statement)
	return err
}

func TestPathIsNoURL(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	path := filepath.Join(root, "a dir?mode=ro#x", "50%25 é?#.sqlite")
	store := open(t, path)
	save(t, store, &state.Run{ID: "aa", State: state.Created})
	require.NoError(t, store.Close())

	beside, err := os.ReadDir(root)
	require.NoError(t, err)
	require.Len(t, beside, 1)
	moved := newPath(t)
	require.NoError(t, os.Rename(path, moved))
	id, err := open(t, moved).Find("aa", nil)
	require.NoError(t, err)
	require.Equal(t, "aa", id)
}

func TestOnlyTheOwnerCanRead(t *testing.T) {
	t.Parallel()
	path := newPath(t)
	save(t, open(t, path), &state.Run{ID: "aa", State: state.Created})
	for name, mode := range map[string]fs.FileMode{path: 0o600, path + "-wal": 0o600, state.EvidenceDir(path): 0o700} {
		info, err := os.Stat(name)
		require.NoError(t, err)
		require.Equal(t, mode, info.Mode().Perm(), name)
	}
}

func TestUnusableFileIsLeftAsItIs(t *testing.T) {
	t.Parallel()
	ours := func(t *testing.T, path string) { require.NoError(t, open(t, path).Close()) }
	for name, c := range map[string]struct {
		make    func(t *testing.T, path string)
		message string
	}{
		"text": {func(t *testing.T, path string) {
			require.NoError(t, os.WriteFile(path, []byte("my notes\n"), 0o644))
		}, "not a database"},
		"cut short": {func(t *testing.T, path string) {
			ours(t, path)
			require.NoError(t, os.Truncate(path, 5000))
		}, "malformed"},
		"foreign": {func(t *testing.T, path string) {
			require.NoError(t, execute(t, path, "CREATE TABLE notes (text)"))
		}, "another program's database"},
		"foreign with our format number": {func(t *testing.T, path string) {
			require.NoError(t, execute(t, path, "CREATE TABLE runs (id); PRAGMA user_version = 1"))
		}, "another program's database"},
		"newer": {func(t *testing.T, path string) {
			ours(t, path)
			require.NoError(t, execute(t, path, fmt.Sprint("PRAGMA user_version = ", state.Format+1)))
		}, fmt.Sprint("has state format ", state.Format+1)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			path := newPath(t)
			c.make(t, path)
			before := readAround(t, path)
			_, err := state.Open(path)
			require.ErrorContains(t, err, c.message)
			require.ErrorContains(t, err, path)
			require.True(t, fault.Is(err, fault.StateUnusable))
			require.Equal(t, before, readAround(t, path))
		})
	}
}

// readAround returns a file's content, followed by the names in its directory.
func readAround(t *testing.T, path string) []string {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	names, err := fs.Glob(os.DirFS(filepath.Dir(path)), "*")
	require.NoError(t, err)
	return append([]string{string(content)}, names...)
}

func TestManyStoresOpenOneNewFile(t *testing.T) {
	t.Parallel()
	const stores = 16
	path := newPath(t)
	var group errgroup.Group
	for i := range stores {
		group.Go(func() error {
			store, err := state.Open(path)
			if err != nil {
				return err
			}
			defer store.Close()
			_, err = store.Save(&state.Run{ID: strconv.Itoa(i), State: state.Created}, state.KindState, "created")
			return err
		})
	}
	require.NoError(t, group.Wait())
	store := open(t, path)
	runs, err := store.List()
	require.NoError(t, err)
	require.Len(t, runs, stores)
	require.NoError(t, store.Verify())
}
