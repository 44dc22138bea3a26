package appserver

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"litectrl/internal/fault"
)

func TestRefusal(t *testing.T) {
	const retried, mayBeBilled = `{"responseStreamDisconnected": {"httpStatusCode": null}}`, ""
	for _, c := range []struct {
		info, message, details string
		want                   fault.Reason
	}{
		{`"unauthorized"`, "Please sign in again.", "", "NOT_LOGGED_IN"},
		{`"other"`, "unexpected status 401 Unauthorized: no", "", "NOT_LOGGED_IN"},
		{`{"httpConnectionFailed": {"httpStatusCode": 403}}`, "no", "", "NOT_LOGGED_IN"},
		{`"modelNotFound"`, "no", "", "MODEL_UNAVAILABLE"},
		{`"other"`, `{"detail": "Unsupported model."}`, "", "MODEL_UNAVAILABLE"},
		{`"other"`, "unexpected status 402 Payment Required: no", "", "MODEL_UNAVAILABLE"},
		{`"usageLimitExceeded"`, "no", "", "QUOTA_EXCEEDED"},
		{`"projectSpendLimitExceeded"`, "no", "", "QUOTA_EXCEEDED"},
		{`"serverOverloaded"`, "no", "", "PROVIDER_UNAVAILABLE"},
		{`"flexUnavailable"`, "no", "", "PROVIDER_UNAVAILABLE"},
		{`{"responseTooManyFailedAttempts": {"httpStatusCode": 429}}`, "no", "", "PROVIDER_UNAVAILABLE"},
		{`{"httpConnectionFailed": {"httpStatusCode": null}}`, "no", "", "PROVIDER_UNAVAILABLE"},
		{`"other"`, "Failed to refresh token: 503", "", "PROVIDER_UNAVAILABLE"},
		{retried, "Reconnecting... 2/5", "rate limit exceeded: wait", "PROVIDER_UNAVAILABLE"},
		{retried, "Reconnecting... 2/5", "stream disconnected before completion", mayBeBilled},
		{`"other"`, "stream disconnected before completion", "", mayBeBilled},
		{`"other"`, "request timed out", "", mayBeBilled},
		{`"other"`, "unexpected status 504 Gateway Timeout", "", mayBeBilled},
		{`"internalServerError"`, "no", "", mayBeBilled},
		{`null`, "no", "", mayBeBilled},
	} {
		var got fault.Reason
		if stop := (&turnError{c.message, c.details, []byte(c.info)}).refusal(); stop != nil {
			got = stop.Reason
		}
		require.Equal(t, c.want, got, "%+v", c)
	}
}

func TestErrorGivesTheProvidersWords(t *testing.T) {
	for _, message := range []string{"No.\n", `{"detail": "No."}`, `{"status": 400, "error": {"message": "No."}, "headers": {"Set-Cookie": "x"}}`} {
		require.Equal(t, "No.", (&turnError{Message: message}).String())
	}
}

func TestRetryAt(t *testing.T) {
	now := time.Date(2030, 1, 2, 9, 0, 0, 0, time.FixedZone("east", 2*3600))
	for message, want := range map[string]*time.Time{
		"You've hit your usage limit. Try again at 3:04 PM.":    new(time.Date(2030, 1, 2, 13, 5, 0, 0, time.UTC)),
		"Upgrade, or try again at Feb 21st, 2030 12:00 AM.":     new(time.Date(2030, 2, 20, 22, 1, 0, 0, time.UTC)),
		"You've hit your usage limit. Try again later.":         nil,
		"You've hit it. Try again at Never 1st, 2030 11:00 PM.": nil,
	} {
		require.Equal(t, want, (&turnError{Message: message}).retryAt(now), message)
	}
}
