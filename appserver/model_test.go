package appserver

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestResolve(t *testing.T) {
	var models []listedModel
	require.NoError(t, json.Unmarshal([]byte(`[
		{"id": "sol", "isDefault": true, "defaultReasoningEffort": "low", "serviceTiers": [{"id": "priority"}],
			"supportedReasoningEfforts": [{"reasoningEffort": "low"}, {"reasoningEffort": "high"}]},
		{"id": "luna", "hidden": true, "defaultReasoningEffort": "low", "supportedReasoningEfforts": [{"reasoningEffort": "low"}]}]`), &models))
	for name, c := range map[string]struct {
		settings    config
		account     Account
		asked, want Choice
		err         string
	}{
		"defaults":            {want: Choice{"sol", "low", "default"}},
		"inherited":           {settings: config{Model: "sol", Effort: "high"}, want: Choice{"sol", "high", "default"}},
		"the task decides":    {settings: config{Model: "luna", Effort: "high"}, asked: Choice{"sol", "low", "fast"}, want: Choice{"sol", "low", "fast"}},
		"a custom model":      {account: Account{custom: true}, asked: Choice{ID: "own"}, want: Choice{"own", "", "default"}},
		"no such model":       {asked: Choice{ID: "own"}, err: `Codex offers no model "own"; it offers sol`},
		"no such effort":      {asked: Choice{ID: "luna", Effort: "high"}, err: `model luna has no effort "high"; it has low`},
		"an inherited effort": {settings: config{Effort: "high"}, asked: Choice{ID: "luna"}, err: `model luna has no effort "high", which Codex's settings ask for; it has low`},
		"no such tier":        {asked: Choice{ID: "luna", ServiceTier: "fast"}, err: `Codex cannot use the service tier "fast" with model luna`},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := c.settings.resolve(c.asked, models, c.account)
			if c.err != "" {
				require.EqualError(t, err, c.err)
			} else {
				require.NoError(t, err)
			}
			require.Equal(t, c.want, got)
		})
	}
}
