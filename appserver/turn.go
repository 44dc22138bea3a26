package appserver

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sourcegraph/jsonrpc2"

	"litectrl/internal/fault"
)

const (
	// interruptGrace is how long an interrupted turn has to end before Codex is killed.
	interruptGrace = 2 * time.Second
	// errorGrace is how long an error may follow a response that had no usage,
	// which shows that the response broke off instead.
	errorGrace = 50 * time.Millisecond
)

// Usage counts the tokens of a turn. Input includes the cached ones.
type Usage struct {
	Total       int64 `json:"totalTokens"`
	Input       int64 `json:"inputTokens"`
	CachedInput int64 `json:"cachedInputTokens"`
	Output      int64 `json:"outputTokens"`
	// Estimated is the part of Total that Codex did not report.
	Estimated int64 `json:"-"`
}

// Turn is the work that the model is given.
type Turn struct {
	Prompt string
	Effort string
	// OnUsage is told each rise of the usage. An error interrupts the turn.
	OnUsage func(Usage) error
	// OnActivity is told what the model does, OnRetry of each passing error,
	// and OnDeclined of each request from Codex.
	OnActivity, OnRetry, OnDeclined func(what string)
}

// Outcome is how a turn ended.
type Outcome struct {
	FinalMessage string
	// Stop is nil if the turn completed, and otherwise the first reason why not.
	Stop *fault.Error
	// Refused is set when the turn is known to have cost nothing.
	Refused bool
}

// follower is the state of a turn under way.
type follower struct {
	Turn
	Outcome
	server *Server
	id     string
	done   bool

	highest, latest Usage
	// unmetered is set from the model's first act in a response until its usage arrives.
	unmetered bool
	// billable is set once anything shows that a request may have been served.
	billable bool
	streamed bool
	// noUsage fires when a response turns out to have had none; giveUp, when a
	// turn that should end has not.
	noUsage, giveUp <-chan time.Time
}

// RunTurn runs the thread's one turn, and interrupts it when ctx ends. A turn
// can be silent for minutes, so only ctx bounds it. Close must follow: what the
// model started in the background is still running.
func (s *Server) RunTurn(ctx context.Context, turn Turn) Outcome {
	type text struct {
		Type string `json:"type"`
		Text string `json:"text"`
	}
	params := struct {
		ThreadID string `json:"threadId"`
		Input    []text `json:"input"`
		Effort   string `json:"effort,omitempty"`
	}{s.thread, []text{{"text", turn.Prompt}}, turn.Effort}

	s.takeNotices()
	calls, endCalls := context.WithCancel(context.WithoutCancel(ctx))
	defer endCalls()
	var reply struct{ Turn struct{ ID string } }
	replied := make(chan error, 1)
	go func() { replied <- s.call(calls, "turn/start", params, &reply) }()

	f := &follower{Turn: turn, server: s}
	cancelled, interrupted := ctx.Done(), false
	for !f.done {
		select {
		case <-s.wake:
			f.read()
		case err := <-replied:
			if f.read(); err == nil {
				f.id = cmp.Or(reply.Turn.ID, f.id)
			} else if !f.done && f.id == "" {
				f.notStarted(err)
			}
		case <-cancelled:
			cancelled = nil
			f.stop(context.Cause(ctx))
		case <-f.noUsage:
			if f.read(); f.noUsage != nil {
				f.noUsage = nil
				f.stop(unreported())
			}
		case <-f.giveUp:
			f.done = true
		case <-s.conn.DisconnectNotify():
			// The completion can be the last thing that Codex wrote.
			if f.read(); !f.done {
				f.stop(s.gone())
				f.done = true
			}
		}
		if f.Stop != nil && !f.done && !interrupted && f.id != "" {
			interrupted = true
			go s.interrupt(calls, f.id)
		}
	}
	return f.Outcome
}

// interrupt does not wait for an answer: Codex 0.154 gives none for a finished turn.
func (s *Server) interrupt(ctx context.Context, turnID string) {
	_, _ = s.conn.DispatchCall(ctx, "turn/interrupt", struct {
		ThreadID string `json:"threadId"`
		TurnID   string `json:"turnId"`
	}{s.thread, turnID})
}

// stop notes why the turn must end. The first reason stands.
func (f *follower) stop(why error) {
	if f.Stop == nil {
		f.Stop = fault.From(fault.Or(why, failed(why.Error())))
		f.giveUp = time.After(interruptGrace)
	}
}

func (f *follower) notStarted(err error) {
	if _, refused := errors.AsType[*jsonrpc2.Error](err); refused && !f.billable {
		err, f.Refused = unavailable(err), f.Stop == nil
	}
	f.stop(err)
	f.done = true
}

func (f *follower) read() {
	for _, request := range f.server.TakeDeclined() {
		f.OnDeclined(request)
	}
	for _, n := range f.server.takeNotices() {
		turnID := cmp.Or(n.TurnID, n.Turn.ID)
		ours := n.ThreadID == f.server.thread && (f.id == "" || turnID == "" || turnID == f.id)
		if !f.done && (ours || n.method == responseEnded) {
			f.handle(n)
		}
	}
}

func (f *follower) handle(n notice) {
	switch n.method {
	case turnStarted:
		f.id = n.Turn.ID
	case itemStarted:
		f.billable = f.billable || n.Item.Type != "userMessage"
		// Codex's own items have no usage: it leaves a compaction out of its total.
		f.unmetered = f.unmetered || slices.Contains([]string{"agentMessage", "reasoning", "commandExecution", "fileChange"}, n.Item.Type)
		f.report(n)
	case itemCompleted:
		if n.Item.Type == "agentMessage" {
			f.billable, f.FinalMessage = true, n.Item.Text
		}
	case usageUpdated:
		f.count(n.TokenUsage.Total)
	case responseEnded:
		if f.streamed = true; f.unmetered && f.noUsage == nil {
			f.noUsage = time.After(errorGrace)
		}
	case errorReported:
		f.unmetered, f.noUsage = false, nil
		if n.Error != nil && n.WillRetry {
			f.billable = f.billable || n.Error.refusal() == nil
			f.OnRetry(n.Error.String())
		} else {
			f.fail(n.Error)
		}
	case turnCompleted:
		switch f.done = true; {
		case n.Turn.Error != nil:
			f.fail(n.Turn.Error)
		case n.Turn.Status != "completed":
			f.stop(failed("it ended as " + n.Turn.Status))
		case f.highest.Total == 0 || f.noUsage != nil:
			f.stop(unreported())
		}
	}
}

// count keeps the highest total, since the one that Codex reports can fall.
func (f *follower) count(total Usage) {
	if total != f.latest {
		f.latest, f.billable, f.unmetered, f.noUsage = total, true, false, nil
	}
	if total.Total > f.highest.Total {
		f.highest = total
		if err := f.OnUsage(total); err != nil {
			f.stop(err)
		}
	}
}

func (f *follower) fail(cause *turnError) {
	if cause == nil {
		f.stop(failed("Codex gave no reason"))
		return
	}
	// A full quota comes with the account's limits, as a served response does.
	refusal := cause.refusal()
	if refusal != nil && f.Stop == nil && !f.billable && (!f.streamed || refusal.Reason == fault.QuotaExceeded) {
		f.Refused = true
		f.stop(refusal)
	}
	f.stop(failed(cause.String()))
}

func (f *follower) report(n notice) {
	switch n.Item.Type {
	case "commandExecution":
		f.OnActivity("runs " + n.Item.Command)
	case "fileChange":
		var names []string
		for _, change := range n.Item.Changes {
			names = append(names, strings.TrimPrefix(change.Path, f.server.options.Workspace+string(filepath.Separator)))
		}
		f.OnActivity("edits " + strings.Join(names, ", "))
	}
}

func failed(why string) *fault.Error {
	return fault.New(fault.TurnFailed, "the turn failed: %s", why).
		WithHint("it may have been billed, so it is not repeated; to try again, change the task or its id")
}

func unreported() *fault.Error {
	return fault.New(fault.UsageUnreported, "the provider reported no token usage, so the budget cannot be held").
		WithHint("use a provider that sends usage with each response")
}
