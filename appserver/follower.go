package appserver

import (
	"cmp"
	"errors"
	"path/filepath"
	"strings"
	"time"

	"github.com/sourcegraph/jsonrpc2"

	"litectrl/internal/fault"
)

// follower works out the outcome of a turn from its notices alone.
type follower struct {
	Turn
	Outcome
	thread, workspace string
	// send gives the model a message in mid-turn.
	send func(message string)

	id            string
	done, steered bool
	meter         meter
	// told is the total that OnUsage knows.
	told int64
	// billable is set once anything shows that a request may have been served.
	billable bool
	// limits is the account's limit as the last response gave it.
	limits limit
}

func (f *follower) handle(n notice) {
	turnID := cmp.Or(n.TurnID, n.Turn.ID)
	ours := n.ThreadID == f.thread && (f.id == "" || turnID == "" || turnID == f.id)
	if f.done || !ours && n.method != responseEnded {
		return
	}
	// A command in the background can complete at any time, so that shows no progress.
	if f.meter.blind() && n.method != errorReported && n.method != itemCompleted {
		f.stop(unreported())
	}
	switch n.method {
	case turnStarted:
		f.id = n.Turn.ID
	case itemStarted:
		f.begin(n.Item)
	case itemCompleted:
		f.complete(n.Item)
	case usageUpdated:
		f.meter.report(n.TokenUsage.Total, n.TokenUsage.Last.Total)
		f.billable = f.billable || n.TokenUsage.Total.Total > 0
	case responseEnded:
		f.meter.endResponse()
		f.limits = n.RateLimits
	case errorReported:
		refused := n.Error != nil && n.Error.refusal() != nil
		f.meter.failResponse(refused)
		if n.Error != nil && n.WillRetry {
			f.billable = f.billable || !refused
			f.OnRetry(n.Error.String())
		} else {
			f.fail(n.Error)
		}
	case turnCompleted:
		switch {
		case n.Turn.Error != nil:
			f.fail(n.Turn.Error)
		case n.Turn.Status != "completed":
			f.stop(failed("it ended as " + n.Turn.Status))
		case f.meter.reported.Total == 0:
			f.stop(unreported())
		}
		f.finish()
	}
	f.tellUsage()
}

func (f *follower) begin(item item) {
	f.billable = f.billable || item.Type != "userMessage"
	switch item.Type {
	case "agentMessage", "reasoning":
		f.meter.act()
	case "commandExecution":
		f.meter.act()
		f.steer()
		f.OnActivity("runs " + item.Command)
	case "fileChange":
		f.meter.act()
		var names []string
		for _, change := range item.Changes {
			names = append(names, strings.TrimPrefix(change.Path, f.workspace+string(filepath.Separator)))
		}
		f.OnActivity("edits " + strings.Join(names, ", "))
	case "contextCompaction":
		f.meter.beginCompaction()
	}
}

func (f *follower) complete(item item) {
	switch item.Type {
	case "agentMessage":
		f.billable, f.FinalMessage = true, item.Text
	case "commandExecution":
		if f.OnCommand != nil && item.ExitCode != nil {
			f.OnCommand(Command{item.Command, *item.ExitCode, time.Duration(item.DurationMs) * time.Millisecond})
		}
	case "contextCompaction":
		f.meter.endCompaction()
	}
}

func (f *follower) steer() {
	if f.Steer == nil || f.steered || f.Stop != nil {
		return
	}
	if message := f.Steer(); message != "" {
		f.steered = true
		f.send(message)
		f.OnActivity("is told: " + message)
	}
}

func (f *follower) tellUsage() {
	usage := f.meter.usage()
	if usage.Total <= f.told {
		return
	}
	f.told = usage.Total
	if err := f.OnUsage(usage); err != nil {
		f.stop(err)
	}
}

// finish ends the turn, and counts whatever was under way.
func (f *follower) finish() {
	f.done = true
	f.meter.failResponse(false)
	f.meter.endCompaction()
	f.tellUsage()
}

// stop notes why the turn must end. The first reason stands.
func (f *follower) stop(why error) {
	if f.Stop == nil {
		f.Stop = fault.From(fault.Or(why, failed(why.Error())))
	}
}

func (f *follower) notStarted(err error) {
	if _, refused := errors.AsType[*jsonrpc2.Error](err); refused && !f.billable {
		err, f.Refused = unavailable(err), f.Stop == nil
	}
	f.stop(err)
	f.finish()
}

func (f *follower) fail(cause *turnError) {
	if cause == nil {
		f.stop(failed("Codex gave no reason"))
		return
	}
	refusal := cause.refusal()
	if refusal == nil || f.Stop != nil || f.billable {
		f.stop(failed(cause.String()))
		return
	}
	if refusal.Reason == fault.QuotaExceeded {
		refusal.RetryAt = cmp.Or(roomAt(f.limits.windows(), 100), cause.retryAt(time.Now()))
	}
	f.Stop, f.Refused = refusal, true
}

func failed(why string) *fault.Error {
	return fault.New(fault.TurnFailed, "the turn failed: %s", why).
		WithHint("it may have been billed, so it is not repeated; to try again, change the task or its id")
}

func unreported() *fault.Error {
	return fault.New(fault.UsageUnreported, "the provider reported no token usage, so the budget cannot be held").
		WithHint("use a provider that sends usage with each response")
}
