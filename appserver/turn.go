package appserver

import (
	"cmp"
	"context"
	"time"

	"litectrl/internal/fault"
)

// interruptGrace is how long an interrupted turn has to end before Codex is killed.
const interruptGrace = 2 * time.Second

// Turn is the work that the model is given.
type Turn struct {
	Prompt string
	Effort string
	// OnUsage is told each rise of the usage. An error interrupts the turn.
	OnUsage func(Usage) error
	// OnActivity is told what the model does, OnRetry of each passing error,
	// and OnDeclined of each request from Codex.
	OnActivity, OnRetry, OnDeclined func(what string)
	// OnCommand, if set, is told of each command of the model that exits.
	OnCommand func(Command)
	// Steer, if set, is asked whenever a command starts, until it returns a
	// message for the model. It must be quick: Codex announces a short command
	// only as it ends, and a message that misses the last request buys another.
	Steer func() string
}

// Command is a command of the model that has ended.
type Command struct {
	Line     string
	ExitCode int
	// Duration is Codex's figure, which leaves out about the first tenth of a second.
	Duration time.Duration
}

// Outcome is how a turn ended.
type Outcome struct {
	FinalMessage string
	// Stop is nil if the turn completed, and otherwise the first reason why not.
	Stop *fault.Error
	// Refused is set when the turn is known to have cost nothing.
	Refused bool
}

// turnParams serves the requests that start, steer and interrupt a turn.
type turnParams struct {
	ThreadID     string      `json:"threadId"`
	TurnID       string      `json:"turnId,omitempty"`
	ExpectedTurn string      `json:"expectedTurnId,omitempty"`
	Input        []textInput `json:"input,omitempty"`
	Effort       string      `json:"effort,omitempty"`
}

type textInput struct {
	Type string `json:"type"`
	Text string `json:"text"`
}

func input(text string) []textInput { return []textInput{{"text", text}} }

// RunTurn runs the thread's one turn, and interrupts it when ctx ends. A turn
// can be silent for minutes, so only ctx bounds it. Close must follow: what the
// model started in the background is still running.
func (s *Server) RunTurn(ctx context.Context, turn Turn) Outcome {
	s.takeNotices()
	calls, endCalls := context.WithCancel(context.WithoutCancel(ctx))
	defer endCalls()
	var reply struct{ Turn struct{ ID string } }
	replied := make(chan error, 1)
	go func() {
		replied <- s.call(calls, "turn/start", turnParams{ThreadID: s.thread, Input: input(turn.Prompt), Effort: turn.Effort}, &reply)
	}()
	// Codex 0.154 does not answer for a turn that has finished, so tell does not wait.
	tell := func(method string, params turnParams) {
		params.ThreadID = s.thread
		go func() { _, _ = s.conn.DispatchCall(calls, method, params) }()
	}

	f := &follower{Turn: turn, thread: s.thread, workspace: s.options.Workspace}
	f.send = func(message string) { tell("turn/steer", turnParams{ExpectedTurn: f.id, Input: input(message)}) }
	cancelled, interrupted := ctx.Done(), false
	var giveUp <-chan time.Time
	for !f.done {
		select {
		case <-s.wake:
			s.deliver(f)
		case err := <-replied:
			s.deliver(f)
			if err == nil {
				f.id = cmp.Or(reply.Turn.ID, f.id)
			} else if !f.done && f.id == "" {
				f.notStarted(err)
			}
		case <-cancelled:
			cancelled = nil
			f.stop(context.Cause(ctx))
		case <-giveUp:
			f.finish()
		case <-s.conn.DisconnectNotify():
			// The completion can be the last thing that Codex wrote.
			s.deliver(f)
			if !f.done {
				f.stop(s.gone())
				f.finish()
			}
		}
		if f.Stop != nil && giveUp == nil {
			giveUp = time.After(interruptGrace)
		}
		if f.Stop != nil && !f.done && !interrupted && f.id != "" {
			interrupted = true
			tell("turn/interrupt", turnParams{TurnID: f.id})
		}
	}
	return f.Outcome
}

// deliver hands the follower what has arrived from Codex.
func (s *Server) deliver(f *follower) {
	for _, request := range s.TakeDeclined() {
		f.OnDeclined(request)
	}
	for _, n := range s.takeNotices() {
		f.handle(n)
	}
}
