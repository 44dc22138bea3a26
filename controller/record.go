package controller

import (
	"fmt"
	"path"
	"strings"
	"time"

	"litectrl/state"
)

// maxEventText bounds an event's message, in bytes.
const maxEventText = 2000

// advance commits a transition, before the side effect that it announces.
func (r *run) advance(to state.State, format string, args ...any) error {
	r.record.State = to
	return r.save(state.KindState, format, args...)
}

// save commits the record with an event. If that fails, the record falls back
// to what is stored, so that no result reports what is not.
func (r *run) save(kind state.Kind, format string, args ...any) error {
	if err := r.emit((*state.Store).Save, kind, fmt.Sprintf(format, args...)); err != nil {
		if r.recorded() {
			r.record = r.saved
		} else {
			r.record.State = ""
		}
		return err
	}
	r.saved = r.record
	return nil
}

// log records an event that nothing depends on. A store that fails here fails
// the next save too.
func (r *run) log(kind state.Kind, format string, args ...any) {
	_ = r.emit((*state.Store).Log, kind, fmt.Sprintf(format, args...))
}

func (r *run) emit(write func(*state.Store, *state.Run, state.Kind, string) (state.Event, error), kind state.Kind, message string) (err error) {
	event := state.Event{Time: time.Now(), Kind: kind, State: r.record.State, Message: clip(r.mask(message), maxEventText)}
	if r.store != nil {
		if event, err = write(r.store, &r.record, kind, event.Message); err != nil {
			return err
		}
	}
	if r.Observe != nil {
		r.Observe(event, r.task.Limits.TokenBudget)
	}
	return nil
}

// evidenceName names a file of the current attempt in the run's evidence.
func (r *run) evidenceName(file string) string {
	switch {
	case r.record.Check:
		return path.Join("check", file)
	case r.record.Turns == 0:
		return path.Join("base", file)
	default:
		return path.Join(fmt.Sprintf("turn-%d", r.record.Turns), file)
	}
}

func (r *run) evidence(name string) string { return r.store.Evidence(r.record.ID, name) }

// clip cuts text that is longer than size bytes.
func clip(text string, size int) string {
	if len(text) <= size {
		return text
	}
	return strings.ToValidUTF8(text[:size], "") + "…"
}

// some names the first few items of a list.
func some(items []string) string {
	const few = 5
	if len(items) > few {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:few], ", "), len(items)-few)
	}
	return strings.Join(items, ", ")
}
