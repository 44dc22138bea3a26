package e2e

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestInitProposes(t *testing.T) {
	t.Parallel()
	const tested = `{"scripts": {"test": "node --test"}}`
	monorepo := func(root files) files {
		root["packages/a/package.json"], root["packages/b c/package.json"], root["example/package.json"] = tested, tested, tested
		root["packages/new/package.json"] = `{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}`
		root["packages/plain/package.json"] = `{}`
		return root
	}
	const workspaces = `{"workspaces": ["packages/*"]}`
	// Words are joined by commas, and commands by "; ".
	for name, c := range map[string]struct {
		files                      files
		tools, setup, verify, says string
	}{
		"a missing tool": {
			files: files{"go.mod": "", "go.sum": "", "package.json": tested, "pnpm-lock.yaml": ""}, tools: "go",
			setup: "go,mod,download", verify: "go,test,./...; go,vet,./...",
			says: "pnpm is not on PATH, so no set-up or check is proposed for it.\n",
		},
		"go.work": {
			files: files{"go.work": "go 1.22\nuse (\n./api\n\"cmd/tool\" // x\n../other\n)\n", "api/go.mod": "", "cmd/tool/go.mod": ""}, tools: "go",
			setup: "go,list,-deps,-test,./api/...,./cmd/tool/...", verify: "go,test,./api/...,./cmd/tool/...; go,vet,./api/...,./cmd/tool/...",
		},
		"npm": {
			files: monorepo(files{"package.json": workspaces}), tools: "npm",
			setup: "npm,install,--no-package-lock", verify: "npm,--workspace=./packages/a,--workspace=./packages/b c,test",
		},
		"pnpm": {
			files: monorepo(files{"package.json": "{}", "pnpm-lock.yaml": "", "pnpm-workspace.yaml": "packages:\n  - 'packages/**'\n  - '!**/b c'\n"}), tools: "pnpm",
			setup: "pnpm,install,--frozen-lockfile", verify: "pnpm,--filter=./packages/a,test",
		},
		"yarn": {
			files: monorepo(files{"package.json": `{"workspaces": {"packages": ["./packages/*/"]}}`, "yarn.lock": ""}), tools: "yarn",
			setup: "yarn,install,--frozen-lockfile", verify: "yarn,--cwd,./packages/a,test; yarn,--cwd,./packages/b c,test",
		},
		"Turborepo": {
			files: monorepo(files{"package.json": workspaces, "package-lock.json": "", "turbo.json": `{"tasks": {"test": {}}}`}), tools: "npm",
			setup: "npm,ci", verify: "npm,exec,--no,--,turbo,run,test,--force",
		},
		"the root's own script": {
			files: monorepo(files{"package.json": `{"workspaces": ["packages/*"], "scripts": {"test": "jest"}}`, "bun.lock": ""}), tools: "bun",
			setup: "bun,install,--frozen-lockfile", verify: "bun,run,test",
		},
		"a workspace with no tests": {
			files: files{"package.json": workspaces, "package-lock.json": "", "packages/a/package.json": "{}", "Makefile": "test:\n"}, tools: "npm make",
			setup: "npm,ci", verify: "make,test",
		},
		"Cargo workspace": {
			files: files{"Cargo.toml": "[package]\nname = 'a'\n[workspace]\n", "Cargo.lock": ""}, tools: "cargo",
			setup: "cargo,fetch,--locked", verify: "cargo,test,--workspace",
		},
		"Cargo with no lock file": {files: files{"Cargo.toml": "[package]\n"}, tools: "cargo", setup: "cargo,fetch", verify: "cargo,test"},
	} {
		t.Run(name, func(t *testing.T) {
			r := onNewest(t)
			r.commit(c.files)
			bin := filepath.Join(r.dir, "bin")
			r.sh("mkdir ../bin; for tool in git " + c.tools + "; do ln -s $(command -v git) ../bin/$tool; done")
			r.setenv("PATH=" + bin)
			o := r.litectrl("init", "--goal", "g", "--write", "src", "--repo", r.repo)
			require.Equal(t, c.says, o.stderr)
			var task struct{ Setup, Verify [][]string }
			require.NoError(t, json.Unmarshal([]byte(o.stdout), &task))
			spell := func(commands [][]string) string {
				var lines []string
				for _, argv := range commands {
					lines = append(lines, strings.Join(argv, ","))
				}
				return strings.Join(lines, "; ")
			}
			require.Equal(t, c.setup, spell(task.Setup))
			require.Equal(t, c.verify, spell(task.Verify))
		})
	}
}
