package appserver

import "context"

// Choice is a model as a task asks for it. An empty field leaves the choice to Codex.
type Choice struct{ ID, Effort string }

// Admission is what Codex would use for a turn. After an error, the fields from
// the failed check on are empty.
type Admission struct {
	Account Account
	Model   string
	// Quota says how much of the quota is used, for a person.
	Quota string
}

// Admit checks the login, the model and the quota, at no cost. Later holds the
// models that later turns may use, which are checked too.
func (s *Server) Admit(ctx context.Context, maxQuotaPercent float64, choice Choice, later ...Choice) (admission Admission, err error) {
	admission.Account, err = s.Account(ctx)
	if err != nil {
		return admission, err
	}
	for _, other := range later {
		if _, err := s.Model(ctx, admission.Account, other.ID, other.Effort); err != nil {
			return admission, err
		}
	}
	admission.Model, err = s.Model(ctx, admission.Account, choice.ID, choice.Effort)
	if err != nil {
		return admission, err
	}
	admission.Quota, err = s.Quota(ctx, admission.Account, admission.Model, maxQuotaPercent)
	return admission, err
}
