// Package state owns the SQLite file: run records, their append-only events,
// the format's migrations, the run lock, and where evidence lives.
package state

import (
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"litectrl/internal/disk"
	"litectrl/internal/fault"
)

// applicationID is "lctl", and tells our files from other SQLite databases.
const applicationID = 0x6c63746c

// migrations[n] takes a file from format n to n+1. Released ones never change.
var migrations = [...]string{`
	CREATE TABLE runs (
		id       TEXT PRIMARY KEY,
		task_id  TEXT NOT NULL,
		base_sha TEXT NOT NULL,
		state    TEXT NOT NULL,
		reason   TEXT NOT NULL,
		turns    INTEGER NOT NULL,
		tokens   INTEGER NOT NULL,
		changed  INTEGER NOT NULL,
		home     TEXT NOT NULL,
		created  INTEGER NOT NULL,
		updated  INTEGER NOT NULL
	) STRICT;
	CREATE INDEX runs_by_task ON runs (task_id, created);
	CREATE TABLE records (
		run_id TEXT PRIMARY KEY REFERENCES runs,
		record TEXT NOT NULL
	) STRICT;
	CREATE TABLE events (
		run_id  TEXT NOT NULL REFERENCES runs,
		seq     INTEGER NOT NULL,
		time    INTEGER NOT NULL,
		kind    TEXT NOT NULL,
		state   TEXT NOT NULL,
		message TEXT NOT NULL,
		tokens  INTEGER NOT NULL,
		PRIMARY KEY (run_id, seq)
	) STRICT, WITHOUT ROWID;
	CREATE TRIGGER events_stay BEFORE UPDATE ON events BEGIN SELECT RAISE(ABORT, 'events are append-only'); END;
	CREATE TRIGGER events_last BEFORE DELETE ON events BEGIN SELECT RAISE(ABORT, 'events are append-only'); END;`, `
	ALTER TABLE runs ADD COLUMN repo TEXT NOT NULL DEFAULT '';
	ALTER TABLE runs ADD COLUMN git_dir TEXT NOT NULL DEFAULT '';
	ALTER TABLE runs ADD COLUMN is_check INTEGER NOT NULL DEFAULT 0;
	UPDATE runs SET repo = record ->> 'repo', git_dir = record ->> 'git_dir', is_check = coalesce(record ->> 'check', 0)
		FROM records WHERE run_id = id;
	UPDATE records SET record = json_set(record, '$.sandbox', coalesce(record ->> '$.task.sandbox', 'guarded'));
	ALTER TABLE events ADD COLUMN step TEXT NOT NULL DEFAULT '';
	ALTER TABLE events ADD COLUMN exit_code INTEGER;
	ALTER TABLE events ADD COLUMN duration_ms INTEGER;`,
}

// Format is the state format that this build writes.
const Format = len(migrations)

const busyTimeout = 30 * time.Second

// Store is an open state file. Its methods take no context: a commit must not
// be lost to the cancellation that it records, and busyTimeout bounds them all.
type Store struct {
	path    string
	db      *sql.DB
	locks   *os.File
	writing sync.Mutex
}

// EvidenceDir is the directory beside a state file that holds its evidence.
func EvidenceDir(path string) string { return path + ".d" }

// Open opens the state file at an absolute path, creating it if need be. A
// file that is not ours, or is newer than this build, is left untouched.
func Open(path string) (*Store, error) {
	store := &Store{path: path}
	if err := store.open(); err != nil {
		_ = store.Close()
		return nil, store.unusable(err)
	}
	return store, nil
}

func (s *Store) open() error {
	if err := disk.MkdirAll(filepath.Dir(s.path)); err != nil {
		return err
	}
	// SQLite gives its side files the permissions of the main one.
	file, err := os.OpenFile(s.path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if err := file.Close(); err != nil {
		return err
	}
	// Without fullfsync, a commit on macOS stops at the drive's cache.
	dsn := url.URL{Scheme: "file", Path: s.path, RawQuery: fmt.Sprintf("_txlock=immediate&_pragma=busy_timeout(%d)&_pragma=fullfsync(1)", busyTimeout.Milliseconds())}
	if s.db, err = sql.Open("sqlite", dsn.String()); err != nil {
		return err
	}
	s.db.SetMaxOpenConns(1)

	// The first switch to WAL can meet another process and fail at once,
	// whatever the busy timeout.
	for deadline := time.Now().Add(busyTimeout); ; time.Sleep(5 * time.Millisecond) {
		err = s.migrate()
		if failure, ok := errors.AsType[*sqlite.Error](err); !ok || failure.Code()&0xff != sqlite3.SQLITE_BUSY || time.Now().After(deadline) {
			break
		}
	}
	if err != nil {
		return err
	}
	evidence := EvidenceDir(s.path)
	if err := disk.MkdirAll(evidence); err != nil {
		return err
	}
	// A CI cache restores files with wider permissions than they had.
	_, _ = os.Chmod(s.path, 0o600), os.Chmod(evidence, 0o700)
	s.locks, err = os.OpenFile(filepath.Join(evidence, "locks"), os.O_RDWR|os.O_CREATE, 0o600)
	return err
}

func (s *Store) migrate() error {
	if format, err := s.format(s.db.QueryRow); err != nil || format == Format {
		return err
	}
	if _, err := s.db.Exec("PRAGMA journal_mode = WAL"); err != nil {
		return err
	}
	return s.transact(durable, func(tx *sql.Tx) error {
		format, err := s.format(tx.QueryRow)
		if err != nil {
			return err
		}
		for _, migration := range migrations[format:] {
			if _, err := tx.Exec(migration); err != nil {
				return err
			}
		}
		_, err = tx.Exec(fmt.Sprintf("PRAGMA application_id = %d; PRAGMA user_version = %d", applicationID, Format))
		return err
	})
}

func (s *Store) format(queryRow func(string, ...any) *sql.Row) (int, error) {
	var format, application, tables int
	err := queryRow(`SELECT user_version, application_id, (SELECT count(*) FROM sqlite_schema)
		FROM pragma_user_version, pragma_application_id`).Scan(&format, &application, &tables)
	switch {
	case err != nil:
		return 0, err
	case format < 0 || application != applicationID && tables+format > 0:
		return 0, fault.New(fault.StateUnusable, "%s is another program's database", s.path).WithHint("give --state-path a file of litectrl's own")
	case format > Format:
		return 0, fault.New(fault.StateUnusable, "%s has state format %d, and this litectrl reads up to %d", s.path, format, Format).
			WithHint("upgrade litectrl")
	}
	return format, nil
}

// safety is SQLite's "synchronous" setting. Either survives a killed process.
type safety string

const (
	// durable commits, and all before them, survive a power loss too.
	durable safety = "FULL"
	quick   safety = "NORMAL"
)

func (s *Store) transact(level safety, work func(*sql.Tx) error) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if _, err := s.db.Exec("PRAGMA synchronous = " + string(level)); err != nil {
		return err
	}
	tx, err := s.db.Begin()
	if err != nil {
		return err
	}
	if err := work(tx); err != nil {
		_ = tx.Rollback()
		return err
	}
	return tx.Commit()
}

func (s *Store) unusable(err error) error {
	if err == nil {
		return nil
	}
	return fault.Or(err, fault.New(fault.StateUnusable, "state file %s: %v", s.path, err).
		WithHint("make it writable, free disk space, or restore it from a backup; with a new --state-path finished tasks would run again"))
}

// Path is the state file's path.
func (s *Store) Path() string { return s.path }

// Evidence is the path of a run's evidence file, by its name in the record.
func (s *Store) Evidence(runID, name string) string {
	return filepath.Join(EvidenceDir(s.path), runID, name)
}

// Verify runs SQLite's integrity check.
func (s *Store) Verify() error {
	var verdict string
	err := s.db.QueryRow("PRAGMA integrity_check(1)").Scan(&verdict)
	if err == nil && verdict != "ok" {
		err = errors.New(verdict)
	}
	return s.unusable(err)
}

// Close closes the file and releases every lock.
func (s *Store) Close() error {
	var errs []error
	if s.db != nil {
		errs = append(errs, s.db.Close())
	}
	if s.locks != nil {
		errs = append(errs, s.locks.Close())
	}
	return errors.Join(errs...)
}
