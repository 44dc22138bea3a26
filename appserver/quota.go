package appserver

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"litectrl/internal/fault"
)

type rateLimits struct {
	RateLimits           *limit
	RateLimitsByLimitID  map[string]*limit
	OrdinaryUsageAllowed *bool
}

type limit struct {
	LimitID, LimitName, NormalModelSlug string
	Primary, Secondary                  *window
	IndividualLimit                     *struct {
		RemainingPercent float64
		ResetsAt         int64
	}
	Credits              struct{ Unlimited bool }
	RateLimitReachedType string
	SpendControlReached  bool
}

// window is one usage window. A missing percentage is unknown, not zero.
type window struct {
	UsedPercent        *float64
	WindowDurationMins int64
	ResetsAt           int64
}

// Quota admits a turn unless a usage window that applies to the model is at or
// above maxPercent. It returns the highest use, for a person.
func (s *Server) Quota(ctx context.Context, account Account, model string, maxPercent float64) (string, error) {
	if !account.Metered {
		return "no quota applies", nil
	}
	var reply rateLimits
	err := s.call(ctx, "account/rateLimits/read", nil, &reply)
	if ctx.Err() != nil {
		return "", context.Cause(ctx)
	}
	if err != nil {
		return unknownQuota(err.Error(), maxPercent)
	}
	return reply.admit(model, maxPercent)
}

// unknownQuota lets a turn start only at 100 %, a limit that the provider holds by itself.
func unknownQuota(why string, maxPercent float64) (string, error) {
	if maxPercent >= 100 {
		return "the quota is unknown", nil
	}
	return "", fault.New(fault.QuotaUnknown, "the quota cannot be read: %s", why).
		WithHint("try again later; if it lasts, run `codex login`, or leave the limit to the provider with --max-quota-used-percent 100")
}

// applying returns the account's general limit and those of the model.
func (r rateLimits) applying(model string) []*limit {
	limits := []*limit{r.RateLimits}
	for _, id := range slices.Sorted(maps.Keys(r.RateLimitsByLimitID)) {
		if l := r.RateLimitsByLimitID[id]; l != nil && (id == "codex" || model != "" && slices.ContainsFunc(
			[]string{id, l.LimitName, l.NormalModelSlug}, func(name string) bool { return strings.EqualFold(name, model) })) {
			limits = append(limits, l)
		}
	}
	return slices.DeleteFunc(limits, func(l *limit) bool { return l == nil })
}

func (r rateLimits) admit(model string, maxPercent float64) (string, error) {
	var windows []*window
	reached, unlimited := r.OrdinaryUsageAllowed != nil && !*r.OrdinaryUsageAllowed, false
	for _, l := range r.applying(model) {
		windows = append(windows, l.Primary, l.Secondary)
		if own := l.IndividualLimit; own != nil {
			windows = append(windows, &window{UsedPercent: new(100 - own.RemainingPercent), ResetsAt: own.ResetsAt})
		}
		reached = reached || l.RateLimitReachedType != "" || l.SpendControlReached
		unlimited = unlimited || l.Credits.Unlimited
	}

	var fullest *window
	var resetsAt int64
	for _, w := range windows {
		if w == nil || w.UsedPercent == nil {
			continue
		}
		if fullest == nil || *w.UsedPercent > *fullest.UsedPercent {
			fullest = w
		}
		if *w.UsedPercent >= maxPercent {
			resetsAt = max(resetsAt, w.ResetsAt) // there is room only when every full window has reset
		}
	}
	switch {
	case fullest != nil && *fullest.UsedPercent >= maxPercent:
		stop := fault.New(fault.QuotaExceeded, "%s, and no turn starts at %g %% or more", fullest, maxPercent).
			WithHint("run the same command when the window has reset, or raise --max-quota-used-percent")
		if resetsAt > 0 {
			stop.RetryAt = new(time.Unix(resetsAt, 0).UTC())
		}
		return "", stop
	case reached:
		return "", fault.New(fault.QuotaExceeded, "the account has reached a usage or spending limit").WithHint("run the same command when the account has room again")
	case fullest != nil:
		return fullest.String(), nil
	case unlimited:
		return "the plan is unlimited", nil
	default:
		return unknownQuota("Codex reports no usage window", maxPercent)
	}
}

func (w *window) String() string {
	name := "usage"
	switch minutes := w.WindowDurationMins; {
	case minutes >= 48*60:
		name = fmt.Sprintf("%d-day", minutes/(24*60))
	case minutes >= 60:
		name = fmt.Sprintf("%d-hour", minutes/60)
	}
	return fmt.Sprintf("the %s window is %g %% used", name, *w.UsedPercent)
}
