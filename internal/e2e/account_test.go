package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"litectrl/internal/fault"
)

func TestCreditsAdmitATurn(t *testing.T) {
	const credits = `, "credits": {"has_credits": true, "unlimited": false}`
	const full = `{"allowed": false, "limit_reached": true, "primary_window": {"used_percent": 100, "limit_window_seconds": 18000, "reset_after_seconds": 60, "reset_at": 2000000000}}`
	onEachCodex(t, func(r *rig) {
		r.useBuiltInProvider()
		r.model.setUsage("null" + credits)
		r.run().ready()

		r.task.TaskID = "full"
		r.model.setUsage(full)
		r.run("--max-quota-used-percent", "100").stopped(fault.QuotaExceeded, 75)
		r.model.setUsage(full + credits)
		r.run().stopped(fault.QuotaExceeded, 75)
		r.run("--max-quota-used-percent", "100").ready()
	})
}

// joinBusiness gives Codex a login whose settings are managed in the cloud.
func (r *rig) joinBusiness(settings http.HandlerFunc) {
	r.useBuiltInProvider()
	r.saveLogin(madeUpToken("business", farFuture))
	// Without those settings Codex falls back to its default addresses.
	r.setenv("HTTPS_PROXY=" + r.model.URL)
	r.model.routes.HandleFunc("/backend-api/wham/config/bundle", settings)
}

func (m *model) refusesRefresh() {
	m.routes.HandleFunc("/oauth/token", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"error": {"code": "refresh_token_expired"}}`, http.StatusUnauthorized)
	})
}

func TestCloudSettingsThatAreDown(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		var status atomic.Int32
		r.joinBusiness(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "{}", int(status.Load())) })
		status.Store(503)
		require.NotContains(r, r.run().stopped(fault.ProviderUnavailable, 75).Hint, "config.toml")
		status.Store(401)
		r.model.refusesRefresh()
		r.run().stopped(fault.NotLoggedIn, 3)
		status.Store(200)
		r.run().ready()
	})
}

func TestManagedSettingsThatWidenTheModelGetNoTurn(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ requirements, names string }{
		"feature":     {"features.hooks = true", "features.hooks"},
		"older-name":  {"features.collab = true", "features.multi_agent"},
		"login-shell": {"allow_login_shell = true", "allow_login_shell"},
		"harmless":    {"features.sleep_tool = true", ""},
	} {
		t.Run(name, func(t *testing.T) {
			onEachCodex(t, func(r *rig) {
				r.joinBusiness(func(w http.ResponseWriter, _ *http.Request) {
					_, _ = fmt.Fprintf(w, `{"requirements_toml": {"enterprise_managed": [{"id": "a", "name": "a", "contents": %q}]}}`, c.requirements)
				})
				if c.names == "" {
					r.run().ready()
					return
				}
				require.Contains(r, r.run().stopped(fault.SandboxUnavailable, 3).Message, c.names)
				require.Empty(r, r.model.seen())
			})
		})
	}
}

func TestUsersOwnSettingsCannotWidenTheModel(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		settings := []string{`notify = ["true"]`, `web_search = "live"`, "agents.enabled = true", "features.multi_agent_v2.enabled = true"}
		for name := range strings.FieldsSeq("codex_hooks collab connectors imagegenext memory_tool request_permissions") {
			settings = append(settings, "features."+name+" = true")
		}
		r.useBuiltInProvider(settings...)
		r.run().ready()
	})
}

// A refresh token can be used once, so an answer that Codex does not live to save logs the user out.
func TestStopLetsALoginRefreshFinish(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		r.useBuiltInProvider()
		r.saveLogin(madeUpToken("pro", 1))
		var asked atomic.Bool
		r.model.routes.HandleFunc("/oauth/token", func(w http.ResponseWriter, _ *http.Request) {
			asked.Store(true)
			time.Sleep(3 * time.Second) // a slow service
			_, _ = fmt.Fprintf(w, `{"id_token": %q, "access_token": %[1]q, "refresh_token": "renewed"}`, madeUpToken("pro", farFuture))
		})
		p := r.start()
		r.until("the refresh", asked.Load)
		require.NoError(r, p.Process.Signal(syscall.SIGTERM))
		p.wait().stopped(fault.Cancelled, 143)
		require.Contains(r, r.read(r.codexHome+"/auth.json"), "renewed")
		require.Empty(r, r.survivors())
		r.run().ready()
	})
}
