package appserver

import (
	"context"
	"fmt"
)

// Choice is a model as a task asks for it. An empty ID or Effort leaves the
// choice to Codex, and an empty ServiceTier is the default one.
type Choice struct{ ID, Effort, ServiceTier string }

// Admission is what Codex would use for a turn. After an error, the fields from
// the failed check on are empty.
type Admission struct {
	Account                    Account
	Model, Effort, ServiceTier string
	// Quota says how much of the quota is used, for a person.
	Quota string
}

// Admit checks the settings, the login, the model and the quota, at no cost. It
// comes before StartThread. Later holds the models that later turns may use,
// which are checked too.
func (s *Server) Admit(ctx context.Context, maxQuotaPercent float64, choice Choice, later ...Choice) (admission Admission, err error) {
	if err := s.readConfig(ctx); err != nil {
		return admission, err
	}
	admission.Account, err = s.account(ctx)
	if err != nil {
		return admission, err
	}
	if err := s.checkNarrowed(ctx); err != nil {
		return admission, err
	}
	models, err := list[listedModel](ctx, s, "model/list", listParams{IncludeHidden: true})
	if err != nil {
		return admission, unavailable(err)
	}
	for _, other := range later {
		if _, err := s.config.resolve(other, models, admission.Account); err != nil {
			return admission, err
		}
	}
	choice, err = s.config.resolve(choice, models, admission.Account)
	if err != nil {
		return admission, err
	}
	admission.Model, admission.Effort, admission.ServiceTier = choice.ID, choice.Effort, choice.ServiceTier
	admission.Quota, err = s.quota(ctx, admission.Account, admission.Model, maxQuotaPercent)
	return admission, err
}

type listParams struct {
	IncludeHidden bool   `json:"includeHidden,omitempty"`
	Cursor        string `json:"cursor,omitempty"`
}

// list reads all the pages of a list.
func list[T any](ctx context.Context, s *Server, method string, params listParams) ([]T, error) {
	const maxPages = 100
	var all []T
	for range maxPages {
		var page struct {
			Data       []T
			NextCursor string
		}
		if err := s.call(ctx, method, params, &page); err != nil {
			return nil, err
		}
		all = append(all, page.Data...)
		if page.NextCursor == "" {
			return all, nil
		}
		params.Cursor = page.NextCursor
	}
	return nil, fmt.Errorf("the answer to %s does not end", method)
}
