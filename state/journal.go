package state

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"sync"
	"time"

	"litectrl/internal/disk"
	"litectrl/internal/fault"
	"litectrl/internal/text"
)

// maxEventText bounds an event's message, in bytes.
const maxEventText = 2000

// Journal is the only writer of a run's record. What it holds is what is stored,
// so no result can report a change that was not committed.
type Journal struct {
	// Mask, if set, hides secrets in messages. Observe, if set, is told each event, one at a time.
	Mask    func(string) string
	Observe func(Event)

	store  *Store
	mutex  sync.Mutex
	record Run
	step   string
}

// Journal takes the lock of a run, unless the run is over, and returns its
// journal. A run that is not stored yet starts as blank, whose State is "".
func (s *Store) Journal(blank Run) (*Journal, error) {
	stored, err := s.Load(blank.ID)
	if err == nil && (stored == nil || !stored.State.Final()) {
		if err := s.Lock(blank.ID); err != nil {
			return nil, err
		}
		// The lock's last holder may have moved the run on since.
		stored, err = s.Load(blank.ID)
	}
	if err != nil {
		return nil, err
	}
	j := &Journal{store: s, record: blank}
	if stored != nil {
		j.record = *stored
	}
	return j, j.recoverSpare()
}

// Record returns a copy of the record. Its lists and pointers are shared, so a
// change replaces them and never writes into them.
func (j *Journal) Record() Run {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	return j.record
}

// Evidence is the path of one of the run's evidence files.
func (j *Journal) Evidence(name string) string { return j.store.Evidence(j.Record().ID, name) }

// Enter names the step that the following events belong to.
func (j *Journal) Enter(step string) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	j.step = step
}

// Commit changes the record and appends an event, both or neither. The event's
// kind is KindState if the state changes.
func (j *Journal) Commit(kind Kind, message string, change func(*Run)) error {
	return j.write(Event{Kind: kind, Message: message}, change)
}

// CommitCommand is Commit for the end of one of the task's commands.
func (j *Journal) CommitCommand(message string, command Command, change func(*Run)) error {
	return j.write(Event{Kind: KindCommand, Message: message, ExitCode: &command.ExitCode, DurationMS: &command.DurationMS}, change)
}

// Log appends an event that nothing depends on. A store that fails here fails the next commit too.
func (j *Journal) Log(kind Kind, message string) {
	_ = j.write(Event{Kind: kind, Message: message}, nil)
}

// LogCommand is Log for the end of one of the model's commands.
func (j *Journal) LogCommand(message string, exitCode int, took time.Duration) {
	_ = j.write(Event{Kind: KindModel, Message: message, ExitCode: &exitCode, DurationMS: new(took.Milliseconds())}, nil)
}

func (j *Journal) write(event Event, change func(*Run)) (err error) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	record := j.record
	if change != nil {
		change(&record)
	}
	if record.State != j.record.State {
		event.Kind = KindState
	}
	if j.Mask != nil {
		event.Message = j.Mask(event.Message)
	}
	event.Time, event.Message = time.Now().UTC().Truncate(time.Microsecond), text.Clip(event.Message, maxEventText)
	event.State, event.Step, event.Tokens = record.State, j.step, record.Usage.Total
	switch {
	case change != nil:
		err = j.store.save(&record, &event)
	case record.State != "":
		err = j.store.log(record.ID, &event)
	}
	if err != nil {
		return err
	}
	j.record = record
	if j.Observe != nil {
		j.Observe(event)
	}
	return nil
}

// spareFile is room that is set aside during a turn. If the disk is full when
// the turn ends, the record is written there, and the paid turn is not lost.
const spareFile = "spare"

// Reserve sets room aside for CommitReserved.
func (j *Journal) Reserve() error {
	const growth = 512 << 10
	record, err := json.Marshal(j.Record())
	if err != nil {
		return err
	}
	return os.WriteFile(j.Evidence(spareFile), make([]byte, len(record)+growth), 0o600)
}

// CommitReserved is Commit, except that after a failure the next invocation makes the change.
func (j *Journal) CommitReserved(message string, change func(*Run)) error {
	failure := j.Commit(KindStep, message, change)
	if failure == nil {
		return os.RemoveAll(j.Evidence(spareFile))
	}
	record := j.Record()
	change(&record)
	if spare, err := os.OpenFile(j.Evidence(spareFile), os.O_WRONLY|os.O_SYNC, 0); err == nil {
		defer spare.Close()
		_ = json.NewEncoder(spare).Encode(record)
	}
	return failure
}

func (j *Journal) recoverSpare() error {
	if j.record.State != CodexRunning {
		return nil
	}
	var spare Run
	content, _ := os.ReadFile(j.Evidence(spareFile))
	if json.Unmarshal(bytes.TrimRight(content, "\x00"), &spare) == nil && spare.Updated.Equal(j.record.Updated) {
		return j.CommitReserved(fmt.Sprintf("turn %d ended while the disk was full", j.record.Turns), func(run *Run) { *run = spare })
	}
	return os.RemoveAll(j.Evidence(spareFile))
}

// PatchFile returns the path of a run's patch, once it has checked its digest.
func (s *Store) PatchFile(runID, name, sha256 string) (string, error) {
	patch := s.Evidence(runID, name)
	if digest, err := disk.Digest(patch); err != nil || digest != sha256 {
		return "", fault.New(fault.StateUnusable, "the patch %s is missing, or is not the one that was recorded", patch).
			WithHint("restore it; the state file and %s move together", EvidenceDir(s.path))
	}
	return patch, nil
}
