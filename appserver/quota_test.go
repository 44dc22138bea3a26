package appserver

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"litectrl/internal/fault"
)

func TestQuotaAdmission(t *testing.T) {
	windows := func(primary, weekly int) string {
		return fmt.Sprintf(`"primary": {"usedPercent": %d, "windowDurationMins": 300, "resetsAt": 100}, "secondary": {"usedPercent": %d, "windowDurationMins": 10080, "resetsAt": 200}`, primary, weekly)
	}
	const credits, reached = `"credits": {"hasCredits": true}`, `"rateLimitReachedType": "rate_limit_reached"`
	for name, c := range map[string]struct {
		limit, rest string
		max         float64
		want        string
	}{
		"room":                         {limit: windows(10, 89), max: 90, want: "the 7-day window is 89 % used"},
		"at the limit":                 {limit: windows(90, 10), max: 90, want: "QUOTA_EXCEEDED until 100"},
		"both windows full":            {limit: windows(99, 95), max: 90, want: "QUOTA_EXCEEDED until 200"},
		"reached below the limit":      {limit: windows(99, 10) + "," + reached, max: 100, want: "QUOTA_EXCEEDED until 100"},
		"not allowed":                  {rest: `, "ordinaryUsageAllowed": false`, max: 100, want: "QUOTA_EXCEEDED"},
		"a member's own limit":         {limit: `"individualLimit": {"remainingPercent": 5, "resetsAt": 300}`, max: 90, want: "QUOTA_EXCEEDED until 300"},
		"the model's limit":            {limit: windows(0, 0), rest: `, "rateLimitsByLimitId": {"x": {"limitName": "Sol", ` + windows(95, 0) + `}}`, max: 90, want: "QUOTA_EXCEEDED until 100"},
		"another model's limit":        {limit: windows(1, 0), rest: `, "rateLimitsByLimitId": {"luna": {` + windows(95, 0) + `}}`, max: 90, want: "the 5-hour window is 1 % used"},
		"null is not zero":             {limit: `"primary": {"usedPercent": null}`, max: 90, want: "QUOTA_UNKNOWN"},
		"unknown, with no limit":       {max: 100, want: "the quota is unknown"},
		"unlimited":                    {limit: `"credits": {"unlimited": true}`, max: 90, want: "the account's credits pay"},
		"credits and no window":        {limit: credits, max: 90, want: "the account's credits pay"},
		"credits and room":             {limit: credits + "," + windows(5, 0), max: 100, want: "the 5-hour window is 5 % used"},
		"credits beyond a full window": {limit: credits + "," + windows(100, 0) + "," + reached, max: 100, want: "the account's credits pay"},
		"credits kept by the limit":    {limit: credits + "," + windows(100, 0), max: 99, want: "QUOTA_EXCEEDED until 100"},
		"no credits":                   {limit: windows(100, 0), max: 100, want: "QUOTA_EXCEEDED until 100"},
		"credits and a spending cap":   {limit: credits + `, "spendControlReached": true`, max: 100, want: "QUOTA_EXCEEDED"},
		"credits and a workspace cap":  {limit: credits + `, "rateLimitReachedType": "workspace_member_usage_limit_reached"`, max: 100, want: "QUOTA_EXCEEDED"},
		"credits and a member's cap":   {limit: credits + `, "individualLimit": {"remainingPercent": 0, "resetsAt": 300}`, max: 100, want: "QUOTA_EXCEEDED until 300"},
	} {
		t.Run(name, func(t *testing.T) {
			var limits rateLimits
			require.NoError(t, json.Unmarshal([]byte(`{"rateLimits": {`+c.limit+`}`+c.rest+`}`), &limits))
			got, err := limits.admit("sol", c.max)
			if err != nil {
				stop := fault.From(err)
				got = string(stop.Reason)
				if stop.RetryAt != nil {
					got += fmt.Sprint(" until ", stop.RetryAt.Unix())
				}
			}
			require.Equal(t, c.want, got)
		})
	}
}
