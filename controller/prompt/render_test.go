package prompt

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"litectrl/taskspec"
)

func TestRender(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		change func(*Turn)
		want   string
		not    string
	}{
		"the task": {func(*Turn) {},
			"- On a machine.\n\n<goal>\nFix it.\n</goal>\n\n<write_scope>\nsrc/**\n</write_scope>\n\n<verify>\nsh -c 'make test'\n</verify>\n\n<budget>\n900 tokens", "<protected>"},
		"verify is not the model's": {func(*Turn) {}, "Do not run the verify commands", "You may run"},
		"unless the task says so":   {func(t *Turn) { t.Task.Model.MayVerify = true }, "You may run the verify commands", "Do not run"},
		"a secret in the goal":      {func(t *Turn) { t.Task.Goal = "Use hunter22." }, "Use [masked].", "hunter22"},
		"a secret in a file": {func(t *Turn) { t.Sources.files = []document{{"hunter22.txt", "hunter22"}} },
			"<file path=\"hunter22.txt\" note=\"partly masked here: read it before you edit it\">\n[masked]\n</file>", "version="},
		"an empty file":    {func(t *Turn) { t.Sources.files = []document{{"a", ""}} }, "<file path=\"a\">\n\n</file>", "note="},
		"a long scope":     {func(t *Turn) { t.Sources.inScope, t.Sources.more = []string{"a"}, 7 }, "<files_in_scope not_listed=\"7\">\na\n", "<file "},
		"regression tests": {func(t *Turn) { t.Task.RegressionTests = []taskspec.Pattern{"t/**"} }, "fail without your fix\">\nt/**\n", "<failure"},
		"a red baseline":   {func(t *Turn) { t.Failure, t.Output = "make failed", "no" }, "<verify_fails_now>\nmake failed\nno\n</verify_fails_now>", "Earlier work"},
		"a repair": {func(t *Turn) {
			t.Diff, t.Previous, t.Failure, t.Output, t.OutputFile = "+a\n", "I tried.", "make failed\n", "no", "/tmp/log"
		},
			"<diff_so_far>\n+a\n</diff_so_far>\n\n<previous_summary>\nI tried.\n</previous_summary>\n\n<failure whole_output=\"/tmp/log\">\nmake failed\nno\n</failure>", "verify_fails_now"},
		"a secret where a long diff is cut": {func(t *Turn) { t.Diff = strings.Repeat("x", 32<<10-4) + "hunter22" }, "x[mas…\n(cut short", "hunt"},
	} {
		turn := Turn{
			Task:    &taskspec.Task{Goal: "Fix it.", WritePaths: []taskspec.Pattern{"src/**"}, Verify: [][]string{{"sh", "-c", "make test"}}},
			Sources: &Sources{}, Mask: strings.NewReplacer("hunter22", "[masked]").Replace, Machine: "On a machine.", TokensLeft: 900,
		}
		c.change(&turn)
		require.Contains(t, Render(turn), c.want, name)
		require.NotContains(t, Render(turn), c.not, name)
	}
}
