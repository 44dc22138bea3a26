package appserver

import (
	"cmp"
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
	Credits              struct{ HasCredits, Unlimited bool }
	RateLimitReachedType string
	SpendControlReached  bool
}

// window is one usage window. A missing percentage is unknown, not zero.
type window struct {
	UsedPercent        *float64
	WindowDurationMins int64
	ResetsAt           int64
}

// quota admits a turn unless a usage window that applies to the model is at or
// above maxPercent. It returns the highest use, for a person.
func (s *Server) quota(ctx context.Context, account Account, model string, maxPercent float64) (string, error) {
	if !account.metered {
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
	// Credits pay beyond the plan's own use, but not beyond a cap on spending.
	usedUp := r.OrdinaryUsageAllowed != nil && !*r.OrdinaryUsageAllowed
	var capped, credits bool
	for _, l := range r.applying(model) {
		windows = append(windows, l.windows()...)
		usedUp = usedUp || l.RateLimitReachedType == planLimitReached
		capped = capped || l.capped()
		credits = credits || l.Credits.HasCredits || l.Credits.Unlimited
	}
	var fullest *window
	if len(windows) > 0 {
		fullest = slices.MaxFunc(windows, func(a, b *window) int { return cmp.Compare(*a.UsedPercent, *b.UsedPercent) })
	}

	full := fullest != nil && *fullest.UsedPercent >= maxPercent
	switch {
	case credits && !capped && (maxPercent >= 100 && (full || usedUp) || fullest == nil && !usedUp):
		return "the account's credits pay", nil
	case full:
		stop := fault.New(fault.QuotaExceeded, "%s, and no turn starts at %g %% or more", fullest, maxPercent).
			WithHint("run the same command when the window has reset, or raise --max-quota-used-percent")
		stop.RetryAt = roomAt(windows, maxPercent)
		return "", stop
	case usedUp || capped:
		stop := fault.New(fault.QuotaExceeded, "the account has reached a usage or spending limit").WithHint("run the same command when the account has room again")
		if !capped && fullest != nil {
			stop.RetryAt = roomAt(windows, *fullest.UsedPercent)
		}
		return "", stop
	case fullest != nil:
		return fullest.String(), nil
	default:
		return unknownQuota("Codex reports no usage window", maxPercent)
	}
}

// planLimitReached is the one type of limit that is no cap on spending.
const planLimitReached = "rate_limit_reached"

func (l *limit) capped() bool {
	return l.SpendControlReached || l.RateLimitReachedType != "" && l.RateLimitReachedType != planLimitReached ||
		l.IndividualLimit != nil && l.IndividualLimit.RemainingPercent <= 0
}

// windows returns those whose use is known.
func (l *limit) windows() []*window {
	windows := []*window{l.Primary, l.Secondary}
	if own := l.IndividualLimit; own != nil {
		windows = append(windows, &window{UsedPercent: new(100 - own.RemainingPercent), ResetsAt: own.ResetsAt})
	}
	return slices.DeleteFunc(windows, func(w *window) bool { return w == nil || w.UsedPercent == nil })
}

// roomAt returns when every window at or above percent has reset, if that is known.
func roomAt(windows []*window, percent float64) *time.Time {
	var last int64
	for _, w := range windows {
		if *w.UsedPercent >= percent {
			last = max(last, w.ResetsAt)
		}
	}
	if last == 0 {
		return nil
	}
	return new(time.Unix(last, 0).UTC())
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
