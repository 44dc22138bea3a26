package appserver

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"litectrl/internal/fault"
)

// config holds what we read of the user's effective settings.
type config struct {
	Model     string
	Effort    string `json:"model_reasoning_effort"`
	Provider  string `json:"model_provider"`
	Providers map[string]struct {
		KeyVariable string `json:"env_key"`
	} `json:"model_providers"`
	MCPServers map[string]struct{} `json:"mcp_servers"`

	InstructionsFile      string `json:"model_instructions_file"`
	DeveloperInstructions string `json:"developer_instructions"`

	// Only managed settings can switch these on again.
	Agents     struct{ Enabled bool }
	LoginShell bool   `json:"allow_login_shell"`
	WebSearch  string `json:"web_search"`
	Notify     []string
}

const managedHint = "look for managed Codex settings or requirements that override litectrl's"

// cloudIsDown is Codex's wording for managed settings that it could not fetch.
var cloudIsDown = regexp.MustCompile(`(Failed to load|timed out waiting for) cloud config bundle`)

func (s *Server) readConfig(ctx context.Context) error {
	var reply struct{ Config config }
	err := s.call(ctx, "config/read", struct {
		Cwd string `json:"cwd"`
	}{s.options.Workspace}, &reply)
	s.mutex.Lock()
	if s.badConfig != "" {
		err = errors.New(s.badConfig)
	}
	s.mutex.Unlock()
	switch {
	case err == nil:
		s.config = reply.Config
		return nil
	case cloudIsDown.MatchString(err.Error()):
		return fault.New(fault.ProviderUnavailable, "Codex cannot fetch the account's managed settings: %v", err).WithHint("run the same command later")
	case strings.Contains(err.Error(), "sign in again"):
		return fault.New(fault.NotLoggedIn, "Codex's login has expired: %v", err).WithHint(loginHint)
	default:
		return unavailable(err)
	}
}

// checkNarrowed refuses a Codex whose managed settings have overridden ours.
func (s *Server) checkNarrowed(ctx context.Context) error {
	type feature struct {
		Name    string
		Enabled bool
	}
	// The features in config/read are those asked for; these are the ones in force.
	features, err := list[feature](ctx, s, "experimentalFeature/list", listParams{})
	if err != nil {
		return unavailable(err)
	}
	var widened []string
	note := func(name string, on bool) {
		if on {
			widened = append(widened, name)
		}
	}
	note("agents.enabled", s.config.Agents.Enabled)
	note("allow_login_shell", s.config.LoginShell)
	note("notify", len(s.config.Notify) > 0)
	note("web_search", s.config.WebSearch != "" && s.config.WebSearch != "disabled")
	for _, feature := range features {
		name := "features." + feature.Name
		note(name, feature.Enabled && slices.Contains(widening, name))
	}
	if len(widened) > 0 {
		return fault.New(fault.SandboxUnavailable, "managed settings switch on %s, which widens what the model can do, so no turn starts", strings.Join(widened, ", ")).
			WithHint(managedHint)
	}
	return nil
}

// instructions names the settings that instruct the model, which thread/start does not list.
func (c config) instructions(baseReplaced bool) (sources []string) {
	if c.InstructionsFile != "" && !baseReplaced {
		sources = append(sources, c.InstructionsFile)
	}
	if c.DeveloperInstructions != "" {
		sources = append(sources, "developer_instructions in Codex's settings")
	}
	return sources
}
