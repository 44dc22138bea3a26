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

// Find returns the id of the run that a person means: a run id, a task id, or the
// start of exactly one run id. A task id means its newest run in the repository
// at hand, or else anywhere, and a check only if there is no other run. Here
// returns that repository's git directory, and is called only if it matters.
func (s *Store) Find(name string, here func() string) (string, error) {
	gitDirs, err := s.texts("SELECT DISTINCT git_dir FROM runs WHERE task_id = ?1 AND NOT EXISTS (SELECT 1 FROM runs WHERE id = ?1) LIMIT 2", name)
	if err != nil {
		return "", err
	}
	if len(gitDirs) == 0 {
		return s.FindRun(name)
	}
	if len(gitDirs) > 1 {
		gitDirs[0] = here()
	}
	ids, err := s.texts("SELECT id FROM runs WHERE task_id = ? ORDER BY git_dir != ?, is_check, created DESC LIMIT 1", name, gitDirs[0])
	if err != nil {
		return "", err
	}
	return ids[0], nil
}

// FindRun returns the one run id that starts with prefix.
func (s *Store) FindRun(prefix string) (string, error) {
	ids, err := s.texts("SELECT id FROM runs WHERE ?1 != '' AND id >= ?1 AND id < ?1 || 'g' AND instr(id, ?1) = 1 LIMIT 2", prefix)
	switch {
	case err != nil:
		return "", err
	case len(ids) == 0:
		return "", NoSuchRun(prefix, s.path)
	case len(ids) > 1:
		return "", fault.New(fault.InvalidUsage, "%q starts more than one run id, such as %s and %s", prefix, ids[0], ids[1]).WithHint("give more of the id")
	}
	return ids[0], nil
}

// ReadyRuns returns the ids of a task's READY runs in a repository, newest first. Checks are left out.
func (s *Store) ReadyRuns(taskID, gitDir string) ([]string, error) {
	return s.texts("SELECT id FROM runs WHERE task_id = ? AND git_dir = ? AND state = ? AND NOT is_check ORDER BY created DESC", taskID, gitDir, Ready)
}

// Spending is a number of tokens that a run used at one time.
type Spending struct {
	Time   time.Time
	Tokens int64
}

// SpentSince returns what all runs have used after a time, oldest first.
func (s *Store) SpentSince(since time.Time) ([]Spending, error) {
	return collect(s, func(rows *sql.Rows, spent *Spending) error {
		var micros int64
		err := rows.Scan(&micros, &spent.Tokens)
		spent.Time = time.UnixMicro(micros).UTC()
		return err
	}, `SELECT time, rise FROM (
			SELECT time, tokens - lag(tokens, 1, 0) OVER (PARTITION BY run_id ORDER BY seq) AS rise
			FROM events WHERE run_id IN (SELECT id FROM runs WHERE updated > ?1 AND tokens > 0)
		) WHERE time > ?1 AND rise > 0 ORDER BY time`, since.UnixMicro())
}

func (s *Store) texts(query string, args ...any) ([]string, error) {
	return collect(s, func(rows *sql.Rows, text *string) error { return rows.Scan(text) }, query, args...)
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
			&run.Turns, &run.Tokens, &run.Changed, &run.Home, &run.Repo, &run.Check, &created, &updated)
		run.Created, run.Updated = time.UnixMicro(created).UTC(), time.UnixMicro(updated).UTC()
		return err
	}, "SELECT id, task_id, base_sha, state, reason, turns, tokens, changed, home, repo, is_check, created, updated FROM runs ORDER BY created DESC")
}

// Events returns a run's events whose Seq is above after, in order.
func (s *Store) Events(runID string, after int) ([]Event, error) {
	return collect(s, func(rows *sql.Rows, event *Event) error {
		var micros int64
		err := rows.Scan(&event.Seq, &micros, &event.Kind, &event.State, &event.Message, &event.Tokens, &event.Step, &event.ExitCode, &event.DurationMS)
		event.Time = time.UnixMicro(micros).UTC()
		return err
	}, "SELECT seq, time, kind, state, message, tokens, step, exit_code, duration_ms FROM events WHERE run_id = ? AND seq > ? ORDER BY seq", runID, after)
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
