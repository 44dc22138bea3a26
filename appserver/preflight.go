package appserver

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sourcegraph/jsonrpc2"

	"litectrl/internal/disk"
	"litectrl/internal/fault"
	"litectrl/internal/proc"
)

// config holds what we read of the user's effective settings.
type config struct {
	Model     string
	Provider  string `json:"model_provider"`
	Providers map[string]struct {
		KeyVariable string `json:"env_key"`
	} `json:"model_providers"`
	MCPServers map[string]struct{} `json:"mcp_servers"`
}

// Account is the login that a turn would use.
type Account struct {
	// Kind says what the login is, for a person.
	Kind string
	// Metered is set for a ChatGPT plan, the only login that has a quota.
	Metered bool
	// custom providers need no OpenAI login and have models of their own.
	custom bool
}

const loginHint = "run `codex login` as this user, or `codex login --with-api-key`; a key in the environment alone is no login"

// Account reads the settings and the login. It comes before Model and StartThread.
func (s *Server) Account(ctx context.Context) (Account, error) {
	var settings struct{ Config config }
	err := s.call(ctx, "config/read", struct {
		Cwd string `json:"cwd"`
	}{s.options.Workspace}, &settings)
	s.mutex.Lock()
	if s.badConfig != "" {
		err = errors.New(s.badConfig)
	}
	s.mutex.Unlock()
	if err != nil {
		return Account{}, unavailable(err)
	}
	s.config = settings.Config

	var reply struct {
		Account            *struct{ Type string }
		RequiresOpenaiAuth bool
	}
	if err := s.call(ctx, "account/read", struct{}{}, &reply); err != nil {
		if _, refused := errors.AsType[*jsonrpc2.Error](err); refused {
			return Account{}, fault.New(fault.ProviderUnavailable, "Codex cannot confirm its login: %v", err).
				WithHint("try again later; if it lasts, %s", loginHint)
		}
		return Account{}, unavailable(err)
	}
	key := s.config.Providers[s.config.Provider].KeyVariable
	switch {
	case key != "" && proc.Getenv(s.codex.Env, key) == "" && !disk.Exists(filepath.Join(Home(s.codex.Env), ".env")):
		return Account{}, fault.New(fault.NotLoggedIn, "provider %q takes its key from %s, which is not set", s.config.Provider, key).
			WithHint("set %s in litectrl's environment", key)
	case !reply.RequiresOpenaiAuth:
		return Account{Kind: "the provider " + s.config.Provider, custom: true}, nil
	case reply.Account == nil:
		return Account{}, fault.New(fault.NotLoggedIn, "Codex is not logged in").WithHint(loginHint)
	case reply.Account.Type == "chatgpt":
		return Account{Kind: "a ChatGPT login", Metered: true}, nil
	default:
		return Account{Kind: "an API key"}, nil
	}
}

type listedModel struct {
	ID, Model                 string
	Hidden, IsDefault         bool
	SupportedReasoningEfforts []struct{ ReasoningEffort string }
}

// Model checks a model and an effort, either of which may be "", against what
// Codex lists now, and returns the model that a turn would use.
func (s *Server) Model(ctx context.Context, account Account, id, effort string) (string, error) {
	models, err := s.listModels(ctx)
	if err != nil {
		return "", unavailable(err)
	}
	id = cmp.Or(id, s.config.Model)
	i := slices.IndexFunc(models, func(m listedModel) bool { return id == "" && m.IsDefault || id != "" && (m.ID == id || m.Model == id) })
	if i < 0 {
		if account.custom || id == "" {
			return id, nil
		}
		var choices []string
		for _, model := range models {
			if !model.Hidden {
				choices = append(choices, model.ID)
			}
		}
		return "", fault.New(fault.ModelUnavailable, "Codex offers no model %q; it offers %s", id, strings.Join(choices, ", ")).
			WithHint("set model.id to one of those")
	}
	var efforts []string
	for _, supported := range models[i].SupportedReasoningEfforts {
		efforts = append(efforts, supported.ReasoningEffort)
	}
	id = cmp.Or(models[i].Model, models[i].ID)
	if effort != "" && !slices.Contains(efforts, effort) {
		return "", fault.New(fault.ModelUnavailable, "model %s has no effort %q; it has %s", id, effort, strings.Join(efforts, ", ")).
			WithHint("set model.effort to one of those")
	}
	return id, nil
}

func (s *Server) listModels(ctx context.Context) ([]listedModel, error) {
	const maxPages = 100
	var models []listedModel
	params := struct {
		IncludeHidden bool   `json:"includeHidden"`
		Cursor        string `json:"cursor,omitempty"`
	}{IncludeHidden: true}
	for range maxPages {
		var page struct {
			Data       []listedModel
			NextCursor string
		}
		if err := s.call(ctx, "model/list", params, &page); err != nil {
			return nil, err
		}
		if models, params.Cursor = append(models, page.Data...), page.NextCursor; page.NextCursor == "" {
			return models, nil
		}
	}
	return nil, errors.New("the list of models does not end")
}

