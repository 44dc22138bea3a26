package taskspec

import (
	"regexp"
	"strings"
)

// uncommitted lists the commands that look only at uncommitted changes. A command
// is one of them if it matches form and does not match unless.
var uncommitted = []struct {
	form, unless *regexp.Regexp
	fix          string
}{
	{
		// Only options, HEAD and paths after "--" follow, so no other revision is named.
		regexp.MustCompile(`\bgit( -[cC] \S+| --\S+)* diff(-index|-files)?( -[^- ]\S*| --\S+| HEAD| @| \.)*( -- .*)?$`),
		regexp.MustCompile(` --(exit-code|quiet)\b`),
		`git diff "$LITECTRL_BASE_SHA" HEAD, or git diff --exit-code to see whether a command changed a file`,
	},
	{regexp.MustCompile(`\bgit ls-files( \S+)* (-m|--modified)( |$)`), nil, `git diff --name-only "$LITECTRL_BASE_SHA" HEAD`},
	{regexp.MustCompile(`\b(vitest|(npm|pnpm|yarn|bun)( run)? test)\b.* --changed([= ]HEAD)?( -.*)?$`), nil, `--changed "$LITECTRL_BASE_SHA"`},
	{regexp.MustCompile(`\b(jest\b.* -o|\S+.* --(onlyChanged|only-changed))( |$)`), nil, `jest --changedSince "$LITECTRL_BASE_SHA"`},
	{regexp.MustCompile(`\b(pre-commit|prek) run\b`), regexp.MustCompile(` (-a|--all-files|--files|--from-ref|-s|--source)\b`), `pre-commit run --from-ref "$LITECTRL_BASE_SHA" --to-ref HEAD`},
	{regexp.MustCompile(`(^|[/ ])lint-staged( -.*)?$`), regexp.MustCompile(` --diff\b`), `lint-staged --diff "$LITECTRL_BASE_SHA...HEAD"`},
	{regexp.MustCompile(`\bgolangci-lint .*--new-from-rev[= ]HEAD( |$)`), nil, `golangci-lint run --new-from-rev "$LITECTRL_BASE_SHA"`},
	{regexp.MustCompile(`\b(biome|pretty-quick)\b.* --staged( |$)`), nil, `the same command on all files`},
	{regexp.MustCompile(`\bnx affected\b.* --uncommitted( |$)`), nil, `nx affected --base "$LITECTRL_BASE_SHA"`},
}

// commandEnd splits a shell line into its commands, and drops redirections.
var commandEnd = regexp.MustCompile("\\d?[<>]+&? ?[^ ;|&)]+|[;&|()`\n]")

// CheckCommitted refuses a check of uncommitted changes. Checks see the patch as
// a commit, so such a check would pass whatever the patch holds.
func (t *Task) CheckCommitted() error {
	var faults Faults
	for i, argv := range t.Verify {
		for _, command := range commandEnd.Split(strings.Join(argv, " "), -1) {
			command = strings.Join(strings.Fields(command), " ")
			for _, known := range uncommitted {
				if known.form.MatchString(command) && (known.unless == nil || !known.unless.MatchString(command)) {
					faults.Add(Item("verify", i), `%q looks at uncommitted changes and would see none, because checks get the patch as a commit; in ["sh", "-c", "…"], use %s`, clip(command), known.fix)
				}
			}
		}
	}
	return faults.Err()
}
