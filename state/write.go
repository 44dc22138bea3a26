package state

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"litectrl/internal/fault"
)

// save stores the record and appends the event in one transaction. It refuses a
// state that the stored one does not lead to. It is synced before it returns,
// except for a rise in usage or a command's end, on which no side effect rests.
func (s *Store) save(run *Run, event *Event) error {
	run.Updated = event.Time
	if run.Created.IsZero() {
		run.Created = event.Time
	}
	level := durable
	if event.Kind == KindUsage || event.Kind == KindCommand {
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
		return putEvent(tx, run.ID, event)
	})
	return s.unusable(err)
}

// log appends an event and leaves the record as it is stored.
func (s *Store) log(runID string, event *Event) error {
	return s.unusable(s.transact(quick, func(tx *sql.Tx) error { return putEvent(tx, runID, event) }))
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
	_, err = tx.Exec("REPLACE INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
		run.ID, run.TaskID, run.BaseSHA, run.State, reason, run.Turns, run.Usage.Total,
		len(run.Attempt.ChangedPaths), run.Home, run.Created.UnixMicro(), run.Updated.UnixMicro(), run.Repo, run.GitDir, run.Check)
	if err != nil {
		return err
	}
	_, err = tx.Exec("REPLACE INTO records VALUES (?, ?)", run.ID, string(record))
	return err
}

func putEvent(tx *sql.Tx, runID string, event *Event) error {
	return tx.QueryRow(`INSERT INTO events
		VALUES (?1, (SELECT coalesce(max(seq), 0) + 1 FROM events WHERE run_id = ?1), ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9) RETURNING seq`,
		runID, event.Time.UnixMicro(), event.Kind, event.State, event.Message, event.Tokens, event.Step, event.ExitCode, event.DurationMS).Scan(&event.Seq)
}
