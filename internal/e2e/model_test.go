package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"litectrl/internal/scripted"
)

// stepTokens is what each scripted response costs.
const stepTokens = 1000

// script answers one request. Turn counts from 0 over the model's life.
type script func(w http.ResponseWriter, r *http.Request, request scripted.Request, turn int)

// model is the scripted model, and the account service of a ChatGPT login.
type model struct {
	*httptest.Server
	mutex    sync.Mutex
	script   script
	requests []scripted.Request
	// usage is the account's rate_limit, as JSON; "" makes it unreadable.
	usage string
}

func newModel(t testing.TB) *model {
	m := &model{}
	routes := http.NewServeMux()
	routes.HandleFunc(scripted.Route, func(w http.ResponseWriter, r *http.Request) {
		request, err := scripted.Read(r)
		if err != nil {
			return // Codex was killed while it asked
		}
		m.mutex.Lock()
		m.requests = append(m.requests, request)
		script := m.script
		m.mutex.Unlock()
		script(w, r, request, m.turns()-1)
	})
	routes.HandleFunc("/backend-api/wham/usage", func(w http.ResponseWriter, _ *http.Request) {
		m.mutex.Lock()
		defer m.mutex.Unlock()
		if m.usage == "" {
			w.WriteHeader(http.StatusInternalServerError)
		}
		_, _ = fmt.Fprintf(w, `{"plan_type": "pro", "rate_limit": %s}`, m.usage)
	})
	routes.HandleFunc("/backend-api/wham/accounts/check", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprint(w, `{"accounts": [{"id": "account", "workspace_backend_origin": "https://127.0.0.1", "account_routing_override": "NO_CONSTRAINT"}]}`)
	})
	m.Server = httptest.NewServer(routes)
	t.Cleanup(func() {
		m.CloseClientConnections()
		m.Close()
	})
	return m
}

func (m *model) follows(s script) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.script = s
}

// hang, as a turn's last step, leaves the request unanswered.
const hang = " && HANG"

// does makes each turn run one shell command and then finish. The last command
// serves all further turns.
func (m *model) does(turns ...string) {
	m.follows(func(w http.ResponseWriter, r *http.Request, request scripted.Request, turn int) {
		command, hangs := strings.CutSuffix(turns[min(turn, len(turns)-1)], hang)
		reply := scripted.Reply{Message: "Done.", Tokens: stepTokens}
		if len(request.Outputs) == 0 {
			reply.Code = scripted.Shell(command)
		} else if hangs {
			<-r.Context().Done()
			return
		}
		scripted.Write(w, request, reply)
	})
}

func (m *model) seen() []scripted.Request {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return slices.Clone(m.requests)
}

// prompts lists the prompt of each turn that was started.
func (m *model) prompts() (prompts []string) {
	for _, request := range m.seen() {
		if len(request.Outputs) == 0 {
			prompts = append(prompts, request.Prompt)
		}
	}
	return prompts
}

func (m *model) turns() int { return len(m.prompts()) }

// output is what the model's last command gave it.
func (m *model) output() string {
	requests := m.seen()
	return strings.Join(requests[len(requests)-1].Outputs, "\n")
}

// resetAt is when the weekly window resets. The five-hour one does an hour before.
const resetAt = 2_000_000_000

// setQuota sets how full the five-hour and the weekly window are.
func (m *model) setQuota(primary, weekly int) {
	const window = `{"used_percent": %d, "limit_window_seconds": %d, "reset_after_seconds": 60, "reset_at": %d}`
	m.setUsage(fmt.Sprintf(`{"allowed": true, "limit_reached": false, "primary_window": `+window+`, "secondary_window": `+window+`}`,
		primary, 5*3600, resetAt-3600, weekly, 7*86400, resetAt))
}

func (m *model) setUsage(usage string) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.usage = usage
}

// configure writes config.toml, with lines for its top and for its end, which
// is inside the provider's table.
func (r *rig) configure(top, end string) {
	r.write(r.codexHome, files{"config.toml": top + "\n" + scripted.Config(r.model.URL) + "request_max_retries = 0\nstream_max_retries = 0\n" + end})
}

// logIn gives Codex a made-up ChatGPT login with an empty quota.
func (r *rig) logIn() {
	encode := func(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }
	token := encode(`{"alg":"none"}`) + "." +
		encode(`{"exp":4000000000,"email":"user@example.com","https://api.openai.com/auth":{"chatgpt_plan_type":"pro","chatgpt_account_id":"account"}}`) + ".c2ln"
	r.write(r.codexHome, files{"auth.json": fmt.Sprintf(
		`{"auth_mode": "chatgpt", "last_refresh": %q, "tokens": {"id_token": %q, "access_token": %[2]q, "refresh_token": "made-up-refresh", "account_id": "account"}}`,
		time.Now().UTC().Format(time.RFC3339), token)})
	r.configure("", "requires_openai_auth = true\n")
	r.model.setQuota(0, 0)
}
