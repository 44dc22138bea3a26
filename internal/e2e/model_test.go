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
	// usage is the account's rate_limit, as JSON, with any members that follow it; "" makes it unreadable.
	usage string
	drop  func(event string) bool
	// routes takes the further services that a test needs.
	routes *http.ServeMux
}

func newModel(t testing.TB) *model {
	routes := http.NewServeMux()
	m := &model{routes: routes}
	routes.HandleFunc(scripted.Route, m.answer)
	routes.HandleFunc("GET /v1/responses", m.serveSocket)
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

func (m *model) answer(w http.ResponseWriter, r *http.Request) {
	request, err := scripted.Read(r)
	if err != nil {
		return // Codex was killed while it asked
	}
	m.mutex.Lock()
	m.requests = append(m.requests, request)
	script := m.script
	m.mutex.Unlock()
	script(w, r, request, m.turns()-1)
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

// prompts lists the prompt of each turn that was started. A request that Codex
// sends again is no new turn.
func (m *model) prompts() (prompts []string) {
	threads := map[string]bool{}
	for _, request := range m.seen() {
		if !threads[request.Thread] {
			threads[request.Thread] = true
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
	r.saveLogin(madeUpToken("pro", farFuture))
	r.configure("", "requires_openai_auth = true\n")
}

// useBuiltInProvider gives Codex what real users have: a ChatGPT login, and its
// own provider over a WebSocket. Settings are lines for the top of config.toml.
func (r *rig) useBuiltInProvider(settings ...string) {
	r.saveLogin(madeUpToken("pro", farFuture))
	// Where Codex falls back to HTTP, it would compress its requests.
	r.write(r.codexHome, files{"config.toml": strings.Join(settings, "\n") + fmt.Sprintf(`
model = "gpt-5.6-sol"
openai_base_url = "%[1]s/v1"
chatgpt_base_url = "%[1]s/backend-api/"
analytics.enabled = false
features.enable_request_compression = false
`, r.model.URL)})
}

// farFuture is when a login that needs no refresh expires.
const farFuture = 4_000_000_000

func madeUpToken(plan string, expires int64) string {
	encode := func(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }
	return encode(`{"alg":"none"}`) + "." + encode(fmt.Sprintf(`{"exp":%d,"email":"user@example.com","https://api.openai.com/auth":`+
		`{"chatgpt_plan_type":%q,"chatgpt_account_id":"account","chatgpt_user_id":"user","user_id":"user"}}`, expires, plan)) + ".c2ln"
}

// saveLogin also sends any refresh of the login to the model's server.
func (r *rig) saveLogin(token string) {
	r.write(r.codexHome, files{"auth.json": fmt.Sprintf(
		`{"auth_mode": "chatgpt", "last_refresh": %q, "tokens": {"id_token": %q, "access_token": %[2]q, "refresh_token": "made-up-refresh", "account_id": "account"}}`,
		time.Now().UTC().Format(time.RFC3339), token)})
	r.setenv("CODEX_REFRESH_TOKEN_URL_OVERRIDE=" + r.model.URL + "/oauth/token")
	r.model.setQuota(0, 0)
}
