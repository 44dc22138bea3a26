// Package scripted owns a stand-in for the model: a loopback server that speaks
// enough of the Responses API for the real Codex, and answers from a script.
package scripted

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// Request is one request that Codex made of the model.
type Request struct {
	// Thread is the same in all the requests of one conversation.
	Thread string
	// Prompt is the last thing that the user said.
	Prompt string
	// Outputs holds what each tool call of the turn has returned so far.
	Outputs []string
	// Size counts the bytes of instructions, tools and input.
	Size int
	Body []byte
}

// Reply is the model's answer: a tool call if Code is set, and otherwise a message.
type Reply struct {
	// Code is JavaScript, from which the model calls its tools.
	Code    string
	Message string
	// Tokens is the response's usage. With 0, none is reported.
	Tokens int
}

// Shell returns the code that runs a shell command.
func Shell(command string) string {
	return fmt.Sprintf("text(await tools.exec_command({cmd: %s, yield_time_ms: 30000}))", quote(command))
}

// Edit returns the code that replaces one line of a file.
func Edit(path, from, to string) string {
	patch := fmt.Sprintf("*** Begin Patch\n*** Update File: %s\n@@\n-%s\n+%s\n*** End Patch\n", path, from, to)
	return fmt.Sprintf("text(await tools.apply_patch(%s))", quote(patch))
}

func quote(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted)
}

// Config returns a config.toml that points Codex at a server on loopback, and
// at nothing else. It ends inside the provider's table.
func Config(url string) string {
	return fmt.Sprintf(`model = "gpt-5.6-sol"
model_provider = "scripted"
chatgpt_base_url = "%[1]s/backend-api/"
check_for_update_on_startup = false
[analytics]
enabled = false
[model_providers.scripted]
name = "scripted"
base_url = "%[1]s/v1"
wire_api = "responses"
`, url)
}

// Route is the pattern under which Codex asks the model.
const Route = "POST /v1/responses"

// Read parses a request to Route.
func Read(r *http.Request) (Request, error) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return Request{}, err
	}
	var parts struct {
		Instructions, Tools, Input json.RawMessage
		Thread                     string `json:"prompt_cache_key"`
	}
	if err := json.Unmarshal(body, &parts); err != nil {
		return Request{}, err
	}
	var input []struct {
		Type, Role      string
		Content, Output json.RawMessage
	}
	if err := json.Unmarshal(parts.Input, &input); err != nil {
		return Request{}, err
	}
	request := Request{Thread: parts.Thread, Body: body, Size: len(parts.Instructions) + len(parts.Tools) + len(parts.Input)}
	for _, item := range input {
		if item.Role == "user" {
			request.Prompt = text(item.Content)
		} else if strings.HasSuffix(item.Type, "_call_output") {
			request.Outputs = append(request.Outputs, text(item.Output))
		}
	}
	return request, nil
}

// text reads content, which is a string or a list of parts.
func text(content json.RawMessage) string {
	var whole string
	var parts []struct{ Text string }
	if json.Unmarshal(content, &whole) != nil && json.Unmarshal(content, &parts) == nil {
		for _, part := range parts {
			whole += part.Text
		}
	}
	return whole
}

// Write answers a request with the three events of a response.
func Write(w http.ResponseWriter, request Request, reply Reply) {
	step := len(request.Outputs)
	item := fmt.Sprintf(`{"type":"message","role":"assistant","id":"m%d","content":[{"type":"output_text","text":%s}]}`, step, quote(reply.Message))
	if reply.Code != "" {
		item = fmt.Sprintf(`{"type":"custom_tool_call","call_id":"c%d","name":"exec","input":%s}`, step, quote(reply.Code))
	}
	usage := ""
	if output := reply.Tokens / 10; reply.Tokens > 0 {
		usage = fmt.Sprintf(`,"usage":{"input_tokens":%d,"output_tokens":%d,"total_tokens":%d}`, reply.Tokens-output, output, reply.Tokens)
	}
	w.Header().Set("Content-Type", "text/event-stream")
	_, _ = fmt.Fprintf(w, `data: {"type":"response.created","response":{"id":"r%d"}}

data: {"type":"response.output_item.done","item":%s}

data: {"type":"response.completed","response":{"id":"r%[1]d"%[3]s}}

`, step, item, usage)
}
