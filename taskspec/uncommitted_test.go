package taskspec_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"litectrl/taskspec"
)

func TestChecksOfUncommittedChanges(t *testing.T) {
	t.Parallel()
	for line, refused := range map[string]bool{
		"git diff --check":                           true,
		"git diff HEAD":                              true,
		"git --no-pager diff --cached --check":       true,
		"git diff --check HEAD -- src":               true,
		"! git diff -U0 2>&1 | grep TODO":            true,
		"eslint $(git diff --name-only)":             true,
		"git ls-files -m | xargs gofmt -l":           true,
		"npx vitest run --changed":                   true,
		"vitest --changed --coverage":                true,
		"npx jest -o":                                true,
		"npm test -- --onlyChanged":                  true,
		"pre-commit run":                             true,
		"npx lint-staged":                            true,
		"golangci-lint run --new-from-rev=HEAD":      true,
		"git diff --exit-code":                       false,
		"go generate ./... && git diff --quiet HEAD": false,
		"git diff trunk...HEAD":                      false,
		"git diff --check HEAD~":                     false,
		`git diff --check "$LITECTRL_BASE_SHA" HEAD`: false,
		"git ls-files | xargs gofmt -l":              false,
		`test -z "$(git status --porcelain)"`:        false,
		"vitest --changed origin/main":               false,
		"jest --outputFile x":                        false,
		"pre-commit run --all-files":                 false,
		"go build -o x":                              false,
		"golangci-lint run --new-from-rev=HEAD~":     false,
	} {
		err := (&taskspec.Task{Verify: [][]string{{"sh", "-c", line}}}).CheckCommitted()
		require.Equal(t, refused, err != nil, line)
	}
}
