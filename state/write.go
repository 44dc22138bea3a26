package state

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"litectrl/internal/fault"
)

// Save stores the record and appends an event in one transaction, and returns
// the event. It refuses a state that the stored one does not lead to.
// All but a rise in usage, which is frequent, is synced before Save returns.
func (s *Store) Save(run *Run, kind Kind, message string) (Event, error) {
	event := newEvent(run, kind, message)
	if run.Updated = event.Time; run.Created.IsZero() {
		run.Created = event.Time
	}
	level := durable
	if kind == KindUsage {
		level = quick
	}
	err := s.transact(level, func(tx *sql.Tx) error {
		from := Created
		if err := tx.QueryRow("SELECT state FROM runs WHERE id = ?", run.ID).Scan(&from); err != nil && !errors.Is(err, sql.ErrNoRows) {
			return err
		}
		if from != run.State && !slices.Contains(transitions[from], run.State) {
			return fmt.Errorf("run %s cannot go from %s to %s", run.ID, from, run.State)
		}
		if err := putRun(tx, run); err != nil {
			return err
		}
		return putEvent(tx, run.ID, &event)
	})
	return event, s.unusable(err)
}

// Log appends an event and leaves the record as it is stored.
func (s *Store) Log(run *Run, kind Kind, message string) (Event, error) {
	event := newEvent(run, kind, message)
	err := s.transact(quick, func(tx *sql.Tx) error { return putEvent(tx, run.ID, &event) })
	return event, s.unusable(err)
}

func newEvent(run *Run, kind Kind, message string) Event {
	now := time.Now().UTC().Truncate(time.Microsecond)
	return Event{Time: now, Kind: kind, State: run.State, Message: message, Tokens: run.Usage.Total}
}

func putRun(tx *sql.Tx, run *Run) error {
	record, err := json.Marshal(run)
	if err != nil {
		return err
	}
	var reason fault.Reason
	if run.Stop != nil {
		reason = run.Stop.Reason
	}
	_, err = tx.Exec("REPLACE INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
		run.ID, run.TaskID, run.BaseSHA, run.State, reason, run.Turns, run.Usage.Total,
		len(run.Attempt.ChangedPaths), run.Home, run.Created.UnixMicro(), run.Updated.UnixMicro())
	if err != nil {
		return err
	}
	_, err = tx.Exec("REPLACE INTO records VALUES (?, ?)", run.ID, string(record))
	return err
}

func putEvent(tx *sql.Tx, runID string, event *Event) error {
	return tx.QueryRow(`INSERT INTO events
		VALUES (?1, (SELECT coalesce(max(seq), 0) + 1 FROM events WHERE run_id = ?1), ?2, ?3, ?4, ?5, ?6) RETURNING seq`,
		runID, event.Time.UnixMicro(), event.Kind, event.State, event.Message, event.Tokens).Scan(&event.Seq)
}
