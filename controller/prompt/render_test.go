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
			"<file path=\"hunter22.txt\" note=\"partly masked here: read it before you edit it\">\n[masked]\n</file>", "path=\"[masked]"},
		"a file that the diff changes": {func(t *Turn) { t.Sources.files, t.Changed = []document{{"a", "old"}, {"b", "kept"}}, []string{"a"} }, "kept", "old"},
		"an empty file":                {func(t *Turn) { t.Sources.files = []document{{"a", ""}} }, "<file path=\"a\">\n\n</file>", "note="},
		"a long scope":                 {func(t *Turn) { t.Sources.inScope, t.Sources.more = []string{"a"}, 7 }, "<files_in_scope not_listed=\"7\">\na\n", "<file "},
		"regression tests":             {func(t *Turn) { t.Task.RegressionTests = []taskspec.Pattern{"t/**"} }, "fail without your fix\">\nt/**\n", "<failure"},
		"a red baseline":               {func(t *Turn) { t.Failure, t.Output = "make failed", "no" }, "<verify_fails_now>\nmake failed\nno\n</verify_fails_now>", "Earlier work"},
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

func TestReadDiff(t *testing.T) {
	t.Parallel()
	diff, err := ReadDiff(strings.NewReader("diff --git a/logo b/logo\nindex 1..2\nGIT binary patch\nliteral 1\n" +
		"diff --git a/web/package-lock.json b/web/package-lock.json\n" + strings.Repeat("+noise\n", 50_000) +
		"diff --git a/web/package.json b/web/package.json\nindex 1..2\n+wanted\n"))
	require.NoError(t, err)
	require.Equal(t, "diff --git a/logo b/logo\nGIT binary patch\n(changed; left out here)\n"+
		"diff --git a/web/package-lock.json b/web/package-lock.json\n(changed; left out here)\n"+
		"diff --git a/web/package.json b/web/package.json\n+wanted\n", diff)
}
