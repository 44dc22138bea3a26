package main

import (
	"context"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"litectrl/internal/git"
)

var makeTarget = regexp.MustCompile(`(?m)^(test|check)\s*:([^=]|$)`)

// propose picks set-up and checks from the files at the root of a commit. Its
// set-up never writes a lock file, which would count as a change.
func propose(ctx context.Context, repo *git.Repo, commit string) (setup, verify [][]string, err error) {
	files, err := repo.RootNames(ctx, commit)
	has := func(name string) bool { return slices.Contains(files, name) }
	add := func(list *[][]string, commands ...string) {
		for _, command := range commands {
			*list = append(*list, strings.Fields(command))
		}
	}

	if has("go.mod") {
		if has("go.sum") && !has("vendor") {
			add(&setup, "go mod download")
		}
		add(&verify, "go test ./...", "go vet ./...")
	}
	if has("package.json") {
		var pkg struct{ Scripts, Dependencies, DevDependencies map[string]string }
		_ = json.Unmarshal([]byte(strings.TrimPrefix(repo.File(ctx, commit, "package.json"), "\uFEFF")), &pkg)
		manager := "npm"
		switch {
		case has("pnpm-lock.yaml"):
			manager = "pnpm"
			add(&setup, "pnpm install --frozen-lockfile")
		case has("yarn.lock"):
			manager = "yarn"
			add(&setup, "yarn install --frozen-lockfile")
		case has("bun.lock") || has("bun.lockb"):
			manager = "bun run"
			add(&setup, "bun install --frozen-lockfile")
		case has("package-lock.json") || has("npm-shrinkwrap.json"):
			add(&setup, "npm ci")
		case len(pkg.Dependencies)+len(pkg.DevDependencies) > 0:
			add(&setup, "npm install --no-package-lock")
		}
		if test := pkg.Scripts["test"]; test != "" && !strings.Contains(test, "no test specified") {
			add(&verify, manager+" test")
		}
	}
	if has("Cargo.toml") {
		if has("Cargo.lock") {
			add(&setup, "cargo fetch --locked")
		}
		add(&verify, "cargo test")
	}
	switch {
	case !has("pyproject.toml"):
	case has("uv.lock"):
		add(&setup, "uv sync --locked")
		add(&verify, "uv run --no-sync pytest")
	case has("poetry.lock"):
		add(&setup, "poetry install")
		add(&verify, "poetry run pytest")
	default:
		add(&verify, "python3 -m pytest")
	}
	if len(verify) == 0 && has("Makefile") {
		if target := makeTarget.FindStringSubmatch(repo.File(ctx, commit, "Makefile")); target != nil {
			add(&verify, "make "+target[1])
		}
	}
	return setup, verify, err
}
