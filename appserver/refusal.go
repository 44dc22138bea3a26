package appserver

import (
	"cmp"
	"encoding/json"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"litectrl/internal/fault"
)

type turnError struct {
	Message, AdditionalDetails string
	// CodexErrorInfo is a name, or an object that maps a name to an HTTP status.
	CodexErrorInfo json.RawMessage
}

func (e *turnError) String() string {
	return strings.TrimSpace(e.Message + " " + e.AdditionalDetails)
}

// statusInText is all that Codex 0.154 says of an HTTP status in a final error.
var statusInText = regexp.MustCompile(`^unexpected status (\d{3})\b`)

// refusal returns a retryable stop if the error shows that the provider turned
// the request away, and nil if the request may have been served and billed, as
// after a broken stream, a server error or a gateway's timeout.
func (e *turnError) refusal() *fault.Error {
	var name string
	var status int
	var detailed map[string]struct{ HTTPStatusCode int }
	if json.Unmarshal(e.CodexErrorInfo, &name) != nil && json.Unmarshal(e.CodexErrorInfo, &detailed) == nil {
		for key, detail := range detailed {
			name, status = key, detail.HTTPStatusCode
		}
	}
	text := cmp.Or(e.AdditionalDetails, e.Message)
	if match := statusInText.FindStringSubmatch(text); match != nil {
		status, _ = strconv.Atoi(match[1])
	}

	const later = "nothing was spent; run the same command later"
	switch {
	case name == "unauthorized" || status == http.StatusUnauthorized || status == http.StatusForbidden:
		return fault.New(fault.NotLoggedIn, "the provider refused the login: %s", e).WithHint(loginHint)
	case name == "modelNotFound" || status == http.StatusNotFound:
		return fault.New(fault.ModelUnavailable, "the provider does not serve the model: %s", e).WithHint("check model.id and the provider's address")
	case strings.HasSuffix(name, "SpendLimitExceeded") || name == "usageLimitExceeded":
		return fault.New(fault.QuotaExceeded, "the provider refused the first request: %s", e).WithHint(later)
	case name == "rateLimitExceeded" || name == "serverOverloaded" || status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable,
		status == 0 && (name == "httpConnectionFailed" || strings.HasPrefix(text, "Connection failed")):
		return fault.New(fault.ProviderUnavailable, "the provider refused the first request: %s", e).WithHint(later)
	}
	return nil
}
