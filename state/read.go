package state

import (
	"database/sql"
	"encoding/json"
	"errors"
	"time"

	"litectrl/internal/fault"
)

// Load returns a run's record, or nil if there is none.
func (s *Store) Load(runID string) (*Run, error) {
	var record []byte
	err := s.db.QueryRow("SELECT record FROM records WHERE run_id = ?", runID).Scan(&record)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, nil
	}
	run := &Run{}
	if err == nil {
		err = json.Unmarshal(record, run)
	}
	if err != nil {
		return nil, s.unusable(err)
	}
	return run, nil
}

// Find returns the id of the run that a person means: a run id, a task id (its
// newest run), or the start of exactly one run id.
func (s *Store) Find(name string) (string, error) {
	for _, query := range []string{
		"SELECT id FROM runs WHERE id = ?1",
		"SELECT id FROM runs WHERE task_id = ?1 ORDER BY created DESC LIMIT 1",
		"SELECT id FROM runs WHERE ?1 != '' AND id >= ?1 AND id < ?1 || 'g' LIMIT 2",
	} {
		ids, err := collect(s, func(rows *sql.Rows, id *string) error { return rows.Scan(id) }, query, name)
		switch {
		case err != nil:
			return "", err
		case len(ids) == 1:
			return ids[0], nil
		case len(ids) > 1:
			return "", fault.New(fault.InvalidUsage, "%q starts more than one run id, such as %s and %s", name, ids[0], ids[1]).WithHint("give more of the id")
		}
	}
	return "", NoSuchRun(name, s.path)
}

// NoSuchRun is the error for a name that the state file at path does not hold.
func NoSuchRun(name, path string) error {
	return fault.New(fault.InvalidUsage, "no run or task %q in %s", name, path).WithHint("`litectrl list` shows the runs; --state-path names another state file")
}

// List returns a summary of every run, newest first.
func (s *Store) List() ([]Summary, error) {
	return collect(s, func(rows *sql.Rows, run *Summary) error {
		var created, updated int64
		err := rows.Scan(&run.ID, &run.TaskID, &run.BaseSHA, (*string)(&run.State), (*string)(&run.Reason),
			&run.Turns, &run.Tokens, &run.Changed, &run.Home, &created, &updated)
		run.Created, run.Updated = time.UnixMicro(created).UTC(), time.UnixMicro(updated).UTC()
		return err
	}, "SELECT id, task_id, base_sha, state, reason, turns, tokens, changed, home, created, updated FROM runs ORDER BY created DESC")
}

// Events returns a run's events whose Seq is above after, in order.
func (s *Store) Events(runID string, after int) ([]Event, error) {
	return collect(s, func(rows *sql.Rows, event *Event) error {
		var micros int64
		err := rows.Scan(&event.Seq, &micros, &event.Kind, &event.State, &event.Message, &event.Tokens)
		event.Time = time.UnixMicro(micros).UTC()
		return err
	}, "SELECT seq, time, kind, state, message, tokens FROM events WHERE run_id = ? AND seq > ? ORDER BY seq", runID, after)
}

func collect[T any](s *Store, scan func(*sql.Rows, *T) error, query string, args ...any) ([]T, error) {
	rows, err := s.db.Query(query, args...)
	if err != nil {
		return nil, s.unusable(err)
	}
	defer rows.Close()
	var items []T
	for rows.Next() {
		items = append(items, *new(T))
		if err := scan(rows, &items[len(items)-1]); err != nil {
			return nil, s.unusable(err)
		}
	}
	return items, s.unusable(rows.Err())
}
