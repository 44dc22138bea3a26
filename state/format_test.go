package state_test

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"litectrl/state"
)

// The file stands for what users have on disk, so it is never made again. A
// new format gets a file of its own, and this one must still read the same.
func TestFormat1StaysReadable(t *testing.T) {
	t.Parallel()
	content, err := os.ReadFile("../testdata/state-format-1.sqlite")
	require.NoError(t, err)
	golden, err := os.ReadFile("../testdata/state-format-1.json")
	require.NoError(t, err)
	path := newPath(t)
	require.NoError(t, os.WriteFile(path, content, 0o600))
	store := open(t, path)
	require.NoError(t, store.Verify())

	type history struct {
		Summary state.Summary `json:"summary"`
		Run     *state.Run    `json:"run"`
		Events  []state.Event `json:"events"`
	}
	summaries, err := store.List()
	require.NoError(t, err)
	var histories []history
	for _, summary := range summaries {
		run, err := store.Load(summary.ID)
		require.NoError(t, err)
		events, err := store.Events(summary.ID, 0)
		require.NoError(t, err)
		histories = append(histories, history{summary, run, events})
	}
	read, err := json.Marshal(histories)
	require.NoError(t, err)
	require.JSONEq(t, string(golden), string(read))

	// A run that was waiting can go on.
	id, err := store.Find("waiting", nil)
	require.NoError(t, err)
	run, err := store.Load(id)
	require.NoError(t, err)
	run.State = state.CodexRunning
	require.Equal(t, 4, save(t, store, run).Seq)
}
