package state

import "time"

// Save and Log let the tests store records that a journal would not.
func (s *Store) Save(run *Run, kind Kind, message string) (Event, error) {
	event := eventOf(run, kind, message)
	err := s.save(run, &event)
	return event, err
}

func (s *Store) Log(run *Run, kind Kind, message string) (Event, error) {
	event := eventOf(run, kind, message)
	err := s.log(run.ID, &event)
	return event, err
}

func eventOf(run *Run, kind Kind, message string) Event {
	return Event{Time: time.Now().UTC().Truncate(time.Microsecond), Kind: kind, State: run.State, Message: message, Tokens: run.Usage.Total}
}
