package appserver

import (
	"cmp"
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"litectrl/internal/fault"
)

type turnError struct {
	Message, AdditionalDetails string
	// CodexErrorInfo is a name, or an object that maps a name to an HTTP status.
	CodexErrorInfo json.RawMessage
}

// String gives the provider's own words where Codex passes on a whole body.
func (e *turnError) String() string {
	var body struct {
		Error  struct{ Message string }
		Detail string
	}
	_ = json.Unmarshal([]byte(e.Message), &body)
	return strings.TrimSpace(cmp.Or(body.Error.Message, body.Detail, e.Message) + " " + e.AdditionalDetails)
}

// What Codex says only in words.
var (
	// statusInText is all that Codex 0.154 says of an HTTP status in a final error.
	statusInText = regexp.MustCompile(`^unexpected status (\d{3})\b`)
	// passingInText is a rate limit that is tried again, or a service that cannot be reached.
	passingInText = regexp.MustCompile(`^(rate limit exceeded|Connection failed|Failed to refresh token)`)
	// brokenInText tells a request that got lost from a 400, which has no name or status either.
	brokenInText = regexp.MustCompile(`^(stream disconnected|request timed out|timeout|Error while reading)`)
	// resetInText is in local time, and has no date for today.
	resetInText = regexp.MustCompile(`[Tt]ry again at (?:(\w+ \d+)\w\w, (\d+) )?(\d+:\d+ [AP]M)`)
)

// busy names the errors that pass by themselves.
var busy = []string{"rateLimitExceeded", "serverOverloaded", "flexUnavailable", "policyCapacityUnavailable"}

// refusal returns a retryable stop if the error shows that the provider turned
// the request away, and nil if the request may have been served and billed, as
// after a broken stream, a server error or a gateway's timeout.
func (e *turnError) refusal() *fault.Error {
	var name string
	var status int
	var detailed map[string]struct{ HTTPStatusCode int }
	_ = json.Unmarshal(e.CodexErrorInfo, &name)
	_ = json.Unmarshal(e.CodexErrorInfo, &detailed)
	for key, detail := range detailed {
		name, status = key, detail.HTTPStatusCode
	}
	text := cmp.Or(e.AdditionalDetails, e.Message)
	if match := statusInText.FindStringSubmatch(text); match != nil {
		status, _ = strconv.Atoi(match[1])
	}

	refused := func(reason fault.Reason, hint string) *fault.Error {
		return fault.New(reason, "the provider refused the first request: %s", e).WithHint("nothing was spent; %s", hint)
	}
	const later = "run the same command later"
	switch {
	case name == "unauthorized" || status == http.StatusUnauthorized || status == http.StatusForbidden:
		return fault.New(fault.NotLoggedIn, "the provider refused the login: %s", e).WithHint(loginHint)
	case name == "modelNotFound" || status == http.StatusNotFound:
		return fault.New(fault.ModelUnavailable, "the provider does not serve the model: %s", e).WithHint("check model.id and the provider's address")
	case strings.HasSuffix(name, "SpendLimitExceeded") || name == "usageLimitExceeded":
		return refused(fault.QuotaExceeded, later)
	case slices.Contains(busy, name) || status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable,
		status == 0 && (name == "httpConnectionFailed" || passingInText.MatchString(text)):
		return refused(fault.ProviderUnavailable, later)
	case status == http.StatusPaymentRequired:
		return refused(fault.ModelUnavailable, "check the account's billing, then run the same command")
	case name == "badRequest" || status == http.StatusBadRequest || name == "other" && status == 0 && !brokenInText.MatchString(text):
		return refused(fault.ModelUnavailable, "check the task's model and Codex's settings, then run the same command")
	}
	return nil
}

// retryAt returns the end of the minute in which a usage limit resets, if the message names one.
func (e *turnError) retryAt(now time.Time) *time.Time {
	match := resetInText.FindStringSubmatch(e.Message)
	if match == nil {
		return nil
	}
	day := cmp.Or(strings.TrimSpace(match[1]+" "+match[2]), now.Format("Jan 2 2006"))
	minute, err := time.ParseInLocation("Jan 2 2006 3:04 PM", day+" "+match[3], now.Location())
	if err != nil {
		return nil
	}
	return new(minute.Add(time.Minute).UTC())
}
