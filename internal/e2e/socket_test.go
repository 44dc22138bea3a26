package e2e

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"

	"github.com/coder/websocket"
)

// socket is one WebSocket of Codex's built-in provider. It hands each message to
// the script as an HTTP request, and turns the script's answer into messages.
type socket struct {
	model *model
	conn  *websocket.Conn
	// history is the conversation so far: a message brings only what is new.
	history []json.RawMessage
	// metered is set for a ChatGPT login, whose responses start with its limits.
	metered bool
}

// dropsSocket makes the model close its WebSocket in place of sending an event,
// whenever drop says so. Event is the type, such as "response.completed".
func (m *model) dropsSocket(drop func(event string) bool) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.drop = drop
}

func (m *model) serveSocket(w http.ResponseWriter, r *http.Request) {
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	defer func() { _ = conn.CloseNow() }()
	conn.SetReadLimit(-1)
	s := &socket{model: m, conn: conn, metered: r.Header.Get("Chatgpt-Account-Id") != ""}

	// Reading goes on during an answer, so that a script that hangs sees Codex leave.
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	messages := make(chan []byte, 1)
	go func() {
		defer close(messages)
		defer cancel()
		for ctx.Err() == nil {
			_, message, err := conn.Read(ctx)
			if err != nil {
				return
			}
			messages <- message
		}
	}()
	for message := range messages {
		if !s.answer(ctx, message) {
			return
		}
	}
}

// answer reports whether the response came to an end. If not, it broke off.
func (s *socket) answer(ctx context.Context, message []byte) bool {
	var create struct {
		Type     string
		Generate *bool
		Previous string `json:"previous_response_id"`
		Input    []json.RawMessage
	}
	var members map[string]json.RawMessage
	if json.Unmarshal(message, &create) != nil || json.Unmarshal(message, &members) != nil || create.Type != "response.create" {
		return false
	}
	if create.Previous == "" {
		s.history = nil
	}
	s.history = append(s.history, create.Input...)
	if create.Generate != nil && !*create.Generate {
		return s.send(ctx, `{"type":"response.created","response":{"id":"warm"}}`) && s.send(ctx, `{"type":"response.completed","response":{"id":"warm"}}`)
	}
	members["input"], _ = json.Marshal(s.history)
	body, _ := json.Marshal(members)
	response := httptest.NewRecorder()
	s.model.answer(response, httptest.NewRequestWithContext(ctx, http.MethodPost, "/v1/responses", bytes.NewReader(body)))
	if response.Code != http.StatusOK {
		return s.send(ctx, errorEvent(response))
	}
	return s.stream(ctx, response.Body.String())
}

// stream sends server-sent events as messages, and adds what the real provider sends besides.
func (s *socket) stream(ctx context.Context, sent string) bool {
	s.model.mutex.Lock()
	drop := s.model.drop
	s.model.mutex.Unlock()
	ended := false
	for line := range strings.Lines(sent) {
		text, isEvent := strings.CutPrefix(strings.TrimSpace(line), "data: ")
		var event struct {
			Type string
			Item json.RawMessage
		}
		if !isEvent || json.Unmarshal([]byte(text), &event) != nil {
			continue
		}
		if drop != nil && drop(event.Type) {
			return false
		}
		texts := []string{text}
		switch event.Type {
		case "response.created":
			if s.metered {
				texts = []string{limitsEvent, text}
			}
		case "response.output_item.done":
			thought := fmt.Appendf(nil, `{"type":"reasoning","id":"rs_%d","summary":[],"encrypted_content":"x"}`, len(s.history))
			s.history = append(s.history, thought, event.Item)
			texts = slices.Concat(itemEvents(thought), itemEvents(event.Item))
		case "response.completed", "response.failed":
			ended = true
		}
		for _, text := range texts {
			if !s.send(ctx, text) {
				return false
			}
		}
	}
	return ended
}

func (s *socket) send(ctx context.Context, event string) bool {
	return s.conn.Write(ctx, websocket.MessageText, []byte(event)) == nil
}

const limitsEvent = `{"type":"codex.rate_limits","rate_limits":{"allowed":true,"primary":{"used_percent":1,"window_minutes":300,"reset_at":1999996400}}}`

func itemEvents(item []byte) []string {
	return []string{
		fmt.Sprintf(`{"type":"response.output_item.added","item":%s}`, item),
		fmt.Sprintf(`{"type":"response.output_item.done","item":%s}`, item),
	}
}

// errorEvent is how an HTTP error travels over the socket.
func errorEvent(response *httptest.ResponseRecorder) string {
	var event struct {
		Type    string            `json:"type"`
		Status  int               `json:"status"`
		Error   json.RawMessage   `json:"error"`
		Headers map[string]string `json:"headers"`
	}
	if json.Unmarshal(response.Body.Bytes(), &event) != nil {
		event.Error = fmt.Appendf(nil, `{"message":%q}`, cmp.Or(response.Body.String(), http.StatusText(response.Code)))
	}
	event.Type, event.Status, event.Headers = "error", response.Code, map[string]string{}
	for name := range response.Header() {
		event.Headers[name] = response.Header().Get(name)
	}
	text, _ := json.Marshal(event)
	return string(text)
}
