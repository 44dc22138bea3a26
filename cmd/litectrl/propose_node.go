package main

import (
	"encoding/json"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"go.yaml.in/yaml/v3"
)

// nodePackage is a package.json.
type nodePackage struct {
	Scripts, Dependencies, DevDependencies map[string]string
	// Workspaces is a list of patterns, or an object that has one as "packages".
	Workspaces json.RawMessage
}

func (p project) nodePackage(dir string) (pkg nodePackage) {
	_ = json.Unmarshal([]byte(strings.TrimPrefix(p.read(path.Join(dir, "package.json")), "\uFEFF")), &pkg)
	return pkg
}

func (pkg nodePackage) hasTests() bool {
	return pkg.Scripts["test"] != "" && !strings.Contains(pkg.Scripts["test"], "no test specified")
}

var turboTestTask = regexp.MustCompile(`"test"\s*:`)

func (p project) node() proposal {
	if !p.has("package.json") {
		return proposal{}
	}
	root := p.nodePackage(".")
	members := p.members(root)
	// run starts a script, exec a dependency's program, and filter picks a member.
	found, run, exec, filter := proposal{tool: "npm"}, "npm", "npm exec --no --", "--workspace="
	switch {
	case p.has("pnpm-lock.yaml") || p.has("pnpm-workspace.yaml"):
		found, run, exec, filter = proposal{tool: "pnpm", setup: oneCommand("pnpm install --frozen-lockfile")}, "pnpm", "pnpm exec", "--filter="
		if !p.has("pnpm-lock.yaml") {
			found.setup = oneCommand("pnpm install --no-lockfile")
		}
	case p.has("yarn.lock"):
		found, run, exec = proposal{tool: "yarn", setup: oneCommand("yarn install --frozen-lockfile")}, "yarn", "yarn run"
	case p.has("bun.lock") || p.has("bun.lockb"):
		found, run, exec, filter = proposal{tool: "bun", setup: oneCommand("bun install --frozen-lockfile")}, "bun run", "bun run", "--filter="
	case p.has("package-lock.json") || p.has("npm-shrinkwrap.json"):
		found.setup = oneCommand("npm ci")
	case len(root.Dependencies)+len(root.DevDependencies)+len(members) > 0:
		found.setup = oneCommand("npm install --no-package-lock")
	}

	tested := slices.DeleteFunc(members, func(dir string) bool { return !p.nodePackage(dir).hasTests() })
	switch {
	case root.hasTests():
		found.verify = oneCommand(run, "test")
	case len(tested) == 0:
	case turboTestTask.MatchString(p.read("turbo.json") + p.read("turbo.jsonc")):
		// A result from Turborepo's cache would prove nothing.
		found.verify = oneCommand(exec + " turbo run test --force")
	case found.tool == "yarn":
		// Yarn's versions share no way to pick several members.
		for _, dir := range tested {
			found.verify = append(found.verify, []string{"yarn", "--cwd", dir, "test"})
		}
	default:
		var words []string
		for _, dir := range tested {
			words = append(words, filter+dir)
		}
		found.verify = oneCommand(run, append(words, "test")...)
	}
	return found
}

// members lists the directories of a workspace's packages, as "./dir".
func (p project) members(root nodePackage) (dirs []string) {
	var workspace struct{ Packages []string }
	_ = json.Unmarshal(root.Workspaces, &workspace.Packages)
	_ = json.Unmarshal(root.Workspaces, &workspace)
	_ = yaml.Unmarshal([]byte(p.read("pnpm-workspace.yaml")), &workspace)
	for _, name := range p.files {
		dir, isPackage := strings.CutSuffix(name, "/package.json")
		if !isPackage || strings.Contains(name, "node_modules/") {
			continue
		}
		included, excluded := false, false
		for _, pattern := range workspace.Packages {
			pattern, negated := strings.CutPrefix(pattern, "!")
			if doublestar.MatchUnvalidated(path.Join(pattern, "package.json"), name) {
				included, excluded = included || !negated, excluded || negated
			}
		}
		if included && !excluded {
			dirs = append(dirs, "./"+dir)
		}
	}
	return dirs
}
