package appserver

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/sourcegraph/jsonrpc2"

	"litectrl/internal/disk"
	"litectrl/internal/fault"
	"litectrl/internal/proc"
)

// Account is the login that a turn would use.
type Account struct {
	// Kind says what the login is, for a person.
	Kind string
	// metered is set for a ChatGPT plan, the only login that has a quota.
	metered bool
	// custom providers need no OpenAI login and have models of their own.
	custom bool
}

const loginHint = "run `codex login` as this user, or `codex login --with-api-key`; a key in the environment alone is no login"

// account reads the login. It comes after readConfig.
func (s *Server) account(ctx context.Context) (Account, error) {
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
		return Account{Kind: "a ChatGPT login", metered: true}, nil
	default:
		return Account{Kind: "an API key"}, nil
	}
}
