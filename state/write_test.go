package state_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"litectrl/state"
)

func TestOnlyLegalTransitionsAreStored(t *testing.T) {
	t.Parallel()
	straight := []state.State{state.Created, state.Prepared, state.CodexRunning, state.CodexComplete, state.VerifyRunning, state.Ready}
	legal := map[state.State][]state.State{
		state.Created:       {state.Prepared, state.Stopped},
		state.Prepared:      {state.CodexRunning, state.VerifyRunning, state.Stopped},
		state.CodexRunning:  {state.CodexComplete, state.Prepared, state.VerifyRunning, state.Stopped},
		state.CodexComplete: {state.VerifyRunning, state.CodexRunning, state.Stopped},
		state.VerifyRunning: {state.Ready, state.CodexRunning, state.Prepared, state.Stopped},
		state.Ready:         nil,
		state.Stopped:       nil,
	}
	for from, next := range legal {
		t.Run(string(from), func(t *testing.T) {
			t.Parallel()
			store := open(t, newPath(t))
			route := []state.State{state.Created, state.Stopped}
			if from != state.Stopped {
				route = straight[:slices.Index(straight, from)+1]
			}
			for to := range legal {
				run := &state.Run{ID: string(to)}
				for _, run.State = range route {
					save(t, store, run)
				}
				run.State = to
				_, err := store.Save(run, state.KindState, "next")
				wantState, wantEvents := to, len(route)+1
				if to == from || slices.Contains(next, to) {
					require.NoError(t, err)
				} else {
					require.ErrorContains(t, err, "cannot go from "+string(from)+" to "+string(to))
					wantState, wantEvents = from, len(route)
				}
				stored, err := store.Load(run.ID)
				require.NoError(t, err)
				require.Equal(t, wantState, stored.State)
				events, err := store.Events(run.ID, 0)
				require.NoError(t, err)
				require.Len(t, events, wantEvents)
			}
		})
	}
}

func TestNoRunStartsReady(t *testing.T) {
	t.Parallel()
	store := open(t, newPath(t))
	_, err := store.Save(&state.Run{ID: "aa", State: state.Ready}, state.KindState, "ready")
	require.ErrorContains(t, err, "cannot go from CREATED to READY")
	stored, err := store.Load("aa")
	require.NoError(t, err)
	require.Nil(t, stored)
}

func TestRecordAndEventAreOneTransaction(t *testing.T) {
	t.Parallel()
	path := newPath(t)
	store := open(t, path)
	save(t, store, &state.Run{ID: "aa", State: state.Created})
	require.NoError(t, execute(t, path, "CREATE TRIGGER full BEFORE INSERT ON events BEGIN SELECT RAISE(ABORT, 'no room'); END"))

	_, err := store.Save(&state.Run{ID: "aa", State: state.Prepared}, state.KindState, "prepared")
	require.ErrorContains(t, err, "no room")
	stored, err := store.Load("aa")
	require.NoError(t, err)
	require.Equal(t, state.Created, stored.State)
}

func TestEventsAreAppendOnly(t *testing.T) {
	t.Parallel()
	path := newPath(t)
	store := open(t, path)
	run := &state.Run{ID: "aa", State: state.Created}
	first := save(t, store, run)
	save(t, store, &state.Run{ID: "bb", State: state.Created})
	run.Usage.Total = 7
	second, err := store.Log(run, state.KindNote, "a note")
	require.NoError(t, err)
	require.Equal(t, state.Event{Seq: 2, Time: second.Time, Kind: state.KindNote, State: state.Created, Message: "a note", Tokens: 7}, second)

	for _, statement := range []string{"UPDATE events SET message = ''", "DELETE FROM events"} {
		require.ErrorContains(t, execute(t, path, statement), "events are append-only")
	}
	for after, want := range [][]state.Event{{first, second}, {second}, nil} {
		events, err := store.Events("aa", after)
		require.NoError(t, err)
		require.Equal(t, want, events)
	}
	stored, err := store.Load("aa")
	require.NoError(t, err)
	require.Zero(t, stored.Usage, "Log leaves the record alone")
}
