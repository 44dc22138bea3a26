package appserver

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/sourcegraph/jsonrpc2"
)

// The notifications that a turn follows.
const (
	turnStarted   = "turn/started"
	turnCompleted = "turn/completed"
	itemStarted   = "item/started"
	itemCompleted = "item/completed"
	usageUpdated  = "thread/tokenUsage/updated"
	errorReported = "error"
	// responseEnded is sent after each model response, with or without usage,
	// except to an API key over a WebSocket.
	responseEnded = "account/rateLimits/updated"
)

// notice holds the parts that we read of any of those.
type notice struct {
	method   string
	ThreadID string
	TurnID   string
	Turn     struct {
		ID, Status string
		Error      *turnError
	}
	Item       item
	TokenUsage struct{ Total, Last Usage }
	RateLimits limit
	Error      *turnError
	WillRetry  bool
}

// item is one thing that the model, the user or Codex does in a turn.
type item struct {
	Type, Text string
	Command    string
	ExitCode   *int
	DurationMs int64
	Changes    []struct{ Path string }
}

// declines holds the answer "no" for the requests that have one. Any other
// request gets an error, since one left unanswered would hang the turn.
var declines = map[string]json.RawMessage{
	"item/commandExecution/requestApproval": []byte(`{"decision":"decline"}`),
	"item/fileChange/requestApproval":       []byte(`{"decision":"decline"}`),
	"item/permissions/requestApproval":      []byte(`{"permissions":{}}`),
	"item/tool/requestUserInput":            []byte(`{"answers":{}}`),
	"mcpServer/elicitation/request":         []byte(`{"action":"decline"}`),
}

// handler runs in the connection's reader, in order, and never waits for a turn.
type handler struct{ *Server }

func (s handler) Handle(ctx context.Context, conn *jsonrpc2.Conn, request *jsonrpc2.Request) {
	defer func() {
		select {
		case s.wake <- struct{}{}:
		default:
		}
	}()
	if !request.Notif {
		s.mutex.Lock()
		s.declined = append(s.declined, request.Method)
		s.mutex.Unlock()
		if answer, ok := declines[request.Method]; ok {
			_ = conn.Reply(ctx, request.ID, answer)
		} else {
			_ = conn.ReplyWithError(ctx, request.ID, &jsonrpc2.Error{Code: jsonrpc2.CodeMethodNotFound, Message: "litectrl runs unattended and declines every request"})
		}
		return
	}
	if request.Params == nil {
		return
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	switch request.Method {
	case "configWarning":
		// Only its wording tells this warning from the harmless ones.
		var warning struct{ Summary, Details string }
		if json.Unmarshal(*request.Params, &warning) == nil && strings.HasPrefix(warning.Summary, "Invalid configuration") {
			s.badConfig = warning.Summary + " " + warning.Details
		}
	case turnStarted, turnCompleted, itemStarted, itemCompleted, usageUpdated, errorReported, responseEnded:
		// A member of an unexpected type is left empty, and the rest is still read.
		received := notice{method: request.Method}
		_ = json.Unmarshal(*request.Params, &received)
		s.notices = append(s.notices, received)
	}
}

// TakeDeclined returns the requests from Codex that were declined since the last call.
func (s *Server) TakeDeclined() []string {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	declined := s.declined
	s.declined = nil
	return declined
}

func (s *Server) takeNotices() []notice {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	notices := s.notices
	s.notices = nil
	return notices
}
