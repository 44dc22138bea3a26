package main

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"

	"litectrl/internal/proc"
)

// project is a commit's files.
type project struct {
	files []string
	// read returns a file's content, or "".
	read func(name string) string
}

func (p project) has(name string) bool { return slices.Contains(p.files, name) }

// proposal is how a tool tests a project. Checks have no network, so the set-up
// downloads what they need. It changes no committed lock file.
type proposal struct {
	tool          string
	setup, verify [][]string
}

// propose picks set-up and checks, and names the tools that it passed over
// because they are not installed.
func (p project) propose() (setup, verify [][]string, missing []string) {
	add := func(found proposal) {
		if len(found.setup)+len(found.verify) == 0 {
			return
		}
		if _, installed := proc.Find(found.tool, proc.Path(), "."); !installed {
			missing = append(missing, found.tool)
			return
		}
		setup, verify = append(setup, found.setup...), append(verify, found.verify...)
	}
	for _, found := range []proposal{p.golang(), p.node(), p.cargo(), p.python()} {
		add(found)
	}
	if len(verify) == 0 {
		add(p.makefile())
	}
	return setup, verify, missing
}

// oneCommand is a list of one command: the words of line, and then the arguments.
func oneCommand(line string, arguments ...string) [][]string {
	return [][]string{append(strings.Fields(line), arguments...)}
}

func (p project) golang() proposal {
	found := proposal{tool: "go"}
	var packages []string
	if work, err := modfile.ParseWork("go.work", []byte(p.read("go.work")), nil); err == nil {
		for _, use := range work.Use {
			if p.has(path.Join(use.Path, "go.mod")) {
				packages = append(packages, "./"+path.Join(use.Path, "..."))
			}
		}
	}
	switch {
	case len(packages) > 0:
		// In a workspace, "go mod download" would add lines to go.work.sum.
		found.setup = oneCommand("go list -deps -test", packages...)
	case p.has("go.mod"):
		packages = []string{"./..."}
		if p.has("go.sum") && !p.has("vendor/modules.txt") {
			found.setup = oneCommand("go mod download")
		}
	default:
		return found
	}
	found.verify = slices.Concat(oneCommand("go test", packages...), oneCommand("go vet", packages...))
	return found
}

var cargoWorkspace = regexp.MustCompile(`(?m)^\s*\[workspace[].]`)

func (p project) cargo() proposal {
	if !p.has("Cargo.toml") {
		return proposal{}
	}
	found := proposal{"cargo", oneCommand("cargo fetch"), oneCommand("cargo test")}
	if p.has("Cargo.lock") {
		found.setup = oneCommand("cargo fetch --locked")
	}
	if cargoWorkspace.MatchString(p.read("Cargo.toml")) {
		found.verify = oneCommand("cargo test --workspace")
	}
	return found
}

func (p project) python() proposal {
	switch {
	case !p.has("pyproject.toml"):
		return proposal{}
	case p.has("uv.lock"):
		return proposal{"uv", oneCommand("uv sync --locked"), oneCommand("uv run --no-sync pytest")}
	case p.has("poetry.lock"):
		return proposal{"poetry", oneCommand("poetry install"), oneCommand("poetry run pytest")}
	default:
		return proposal{"python3", nil, oneCommand("python3 -m pytest")}
	}
}

var makeTarget = regexp.MustCompile(`(?m)^(test|check)\s*:([^=]|$)`)

func (p project) makefile() proposal {
	if target := makeTarget.FindStringSubmatch(p.read("Makefile")); target != nil {
		return proposal{"make", nil, oneCommand("make", target[1])}
	}
	return proposal{}
}
