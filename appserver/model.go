package appserver

import (
	"cmp"
	"slices"
	"strings"

	"litectrl/internal/fault"
)

// DefaultTier is the service tier of a task that names none.
const DefaultTier = "default"

// fastTier is Codex's id for the tier "fast".
const fastTier = "priority"

func tierID(tier string) string {
	if tier == "fast" {
		return fastTier
	}
	return cmp.Or(tier, DefaultTier)
}

type listedModel struct {
	ID, Model                 string
	Hidden, IsDefault         bool
	DefaultReasoningEffort    string
	SupportedReasoningEfforts []struct{ ReasoningEffort string }
	ServiceTiers              []struct{ ID string }
}

// resolve fills in a choice from the user's settings and the defaults, and
// checks it against the models that Codex lists.
func (c config) resolve(asked Choice, models []listedModel, account Account) (Choice, error) {
	choice := Choice{cmp.Or(asked.ID, c.Model), cmp.Or(asked.Effort, c.Effort), cmp.Or(asked.ServiceTier, DefaultTier)}
	i := slices.IndexFunc(models, func(m listedModel) bool {
		return choice.ID == "" && m.IsDefault || choice.ID != "" && (m.ID == choice.ID || m.Model == choice.ID)
	})
	if i < 0 {
		if account.custom || choice.ID == "" {
			return choice, nil
		}
		var offered []string
		for _, model := range models {
			if !model.Hidden {
				offered = append(offered, model.ID)
			}
		}
		return Choice{}, fault.New(fault.ModelUnavailable, "Codex offers no model %q; it offers %s", choice.ID, strings.Join(offered, ", ")).
			WithHint("set model.id to one of those")
	}

	model := models[i]
	choice.ID = cmp.Or(model.Model, model.ID)
	var efforts []string
	for _, supported := range model.SupportedReasoningEfforts {
		efforts = append(efforts, supported.ReasoningEffort)
	}
	if choice.Effort != "" && !slices.Contains(efforts, choice.Effort) {
		origin := ""
		if asked.Effort == "" {
			origin = ", which Codex's settings ask for"
		}
		return Choice{}, fault.New(fault.ModelUnavailable, "model %s has no effort %q%s; it has %s", choice.ID, choice.Effort, origin, strings.Join(efforts, ", ")).
			WithHint("set model.effort to one of those")
	}
	choice.Effort = cmp.Or(choice.Effort, model.DefaultReasoningEffort)
	// No model lists "flex": only the thread shows whether Codex can send it.
	if tierID(choice.ServiceTier) == fastTier && !slices.Contains(model.ServiceTiers, struct{ ID string }{fastTier}) {
		return Choice{}, noTier(choice.ID, choice.ServiceTier)
	}
	return choice, nil
}

func noTier(model, tier string) error {
	return fault.New(fault.ModelUnavailable, "Codex cannot use the service tier %q with model %s", tier, model).
		WithHint("change model.service_tier or model.id, or upgrade Codex")
}
