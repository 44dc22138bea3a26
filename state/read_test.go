package state_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"litectrl/internal/fault"
	"litectrl/state"
)

func TestFind(t *testing.T) {
	t.Parallel()
	store := open(t, newPath(t))
	for _, run := range []struct {
		id, task string
		created  int64
	}{{"ab01", "uploads", 2}, {"abff", "uploads", 1}, {"cd01", "ab01", 3}, {"ef01", "cd", 4}} {
		save(t, store, &state.Run{ID: run.id, TaskID: run.task, State: state.Created, Created: time.Unix(run.created, 0)})
	}
	for why, c := range map[string]struct{ name, id string }{
		"a run id before a task id": {"ab01", "ab01"},
		"a task id before a prefix": {"cd", "ef01"},
		"a task's newest run":       {"uploads", "ab01"},
		"a unique prefix":           {"abf", "abff"},
	} {
		id, err := store.Find(c.name, nil)
		require.NoError(t, err, why)
		require.Equal(t, c.id, id, why)
	}
	for name, message := range map[string]string{
		"ab": "more than one run id", "": "no run or task", "upload": "no run or task", "c%": "no run or task", "ab011": "no run or task",
	} {
		_, err := store.Find(name, nil)
		require.ErrorContains(t, err, message, name)
		require.Equal(t, fault.InvalidUsage, fault.From(err).Reason)
	}
}

func TestTaskIDMeansItsRunInTheRepositoryAtHand(t *testing.T) {
	t.Parallel()
	store := open(t, newPath(t))
	for i, run := range []state.Run{{ID: "a1", GitDir: "/a"}, {ID: "a2", GitDir: "/a", Check: true}, {ID: "b1", GitDir: "/b"}, {ID: "c1", GitDir: "/c", Check: true}} {
		run.TaskID, run.State, run.Created = "task", state.Created, time.Unix(int64(i+1), 0)
		save(t, store, &run)
	}
	for here, want := range map[string]string{"/a": "a1", "/b": "b1", "/c": "c1", "/elsewhere": "b1"} {
		id, err := store.Find("task", func() string { return here })
		require.NoError(t, err)
		require.Equal(t, want, id, here)
	}
}
