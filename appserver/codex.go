// Package appserver owns Codex: finding it, its settings and sandbox, the
// app-server child process and its JSON-RPC. No other package knows a name
// that Codex uses on the wire.
package appserver

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"
	"golang.org/x/mod/semver"

	"litectrl/internal/disk"
	"litectrl/internal/fault"
	"litectrl/internal/proc"
)

// The oldest Codex that litectrl accepts, and the newest that it is tested with.
const (
	OldestVersion = "0.154.0"
	NewestTested  = "0.177.4"
)

const installHint = "install Codex (npm install -g @openai/codex), or name it with --codex-bin"

// Codex is an installed Codex.
type Codex struct {
	Path string
	// Root is the directory of the installation, which the sandbox must be able to read.
	Root string
	// Env is the environment that it starts in, the user's login included.
	Env []string
}

// Locate finds Codex by its name on PATH or by its path.
func Locate(bin string, env []string) (*Codex, error) {
	path, ok := proc.Find(bin, filepath.SplitList(proc.Getenv(env, "PATH")), disk.Resolve("."))
	if !ok {
		return nil, fault.New(fault.CodexUnavailable, "no program %q was found", bin).WithHint(installHint + "; cron's PATH is short")
	}
	codex := &Codex{Path: path, Root: disk.Resolve(path), Env: env}
	if native := nativeBehind(codex.Root); native != "" {
		codex.Path, codex.Root = native, native
	}
	codex.Root = packageOf(codex.Root)
	return codex, nil
}

// packageOf returns the installation that holds the native program, or else that program.
func packageOf(program string) string {
	if root := filepath.Dir(filepath.Dir(program)); disk.Exists(filepath.Join(root, "codex-package.json")) {
		return root
	}
	return program
}

// Native returns the native program. Under the name apply_patch, it applies a patch.
func (c *Codex) Native() string {
	if program := filepath.Join(c.Root, "bin", "codex"); disk.Exists(program) {
		return program
	}
	return c.Root
}

// FindInstallation sets Root on Linux when Path is a wrapper, such as pnpm's or a
// version manager's. The native program is the first process in its own sandbox.
// Home is an empty directory for Codex to use.
func (c *Codex) FindInstallation(ctx context.Context, home string) {
	if runtime.GOOS != "linux" || disk.Exists(filepath.Join(c.Root, "codex-package.json")) {
		return
	}
	limited, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	stdout := &proc.Tail{Max: 4096}
	argv := []string{c.Path, "sandbox", "--", "/bin/sh", "-c", "command -p readlink /proc/1/exe"}
	if proc.Run(limited, proc.Spec{Argv: argv, Dir: home, Env: WithHome(c.Env, home), Stdout: stdout}) == nil && filepath.IsAbs(stdout.String()) {
		c.Root = packageOf(stdout.String())
	}
}

// Bubblewrap returns the bubblewrap that Codex would use: the one on PATH, or else its own.
func (c *Codex) Bubblewrap() (path string, ok bool) {
	return proc.Find("bwrap", append(filepath.SplitList(proc.Getenv(c.Env, "PATH")), filepath.Join(c.Root, "codex-resources")), "/")
}

// nativeBehind returns the program that npm's JavaScript wrapper would start.
// Starting it directly is quicker, and needs no node on PATH.
func nativeBehind(wrapper string) string {
	if filepath.Base(wrapper) != "codex.js" {
		return ""
	}
	platform := "codex-" + runtime.GOOS + "-" + strings.Replace(runtime.GOARCH, "amd64", "x64", 1)
	pkg := filepath.Dir(filepath.Dir(wrapper))
	for _, dir := range []string{filepath.Join(pkg, "node_modules", "@openai", platform), filepath.Join(pkg, "..", platform)} {
		targets, _ := os.ReadDir(filepath.Join(dir, "vendor"))
		for _, target := range targets {
			if native := filepath.Join(dir, "vendor", target.Name(), "bin", "codex"); disk.Exists(native) {
				return disk.Resolve(native)
			}
		}
	}
	return ""
}

// Version asks the program for its version, and refuses one that is too old.
func (c *Codex) Version(ctx context.Context) (string, error) {
	limited, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	stdout, stderr := &proc.Tail{Max: 4096}, &proc.Tail{Max: 4096}
	if err := proc.Run(limited, proc.Spec{Argv: []string{c.Path, "--version"}, Env: c.Env, Stdout: stdout, Stderr: stderr}); err != nil {
		if ctx.Err() != nil {
			return "", context.Cause(ctx)
		}
		return "", fault.New(fault.CodexUnavailable, "%s --version failed (%v): %s", c.Path, err, stderr).WithHint(installHint)
	}
	return c.accept(stdout.String())
}

var versionNumber = regexp.MustCompile(`\d+\.\d+\.\d+(-[0-9A-Za-z.]+)?`)

// accept finds the version in what Codex says about itself.
func (c *Codex) accept(said string) (string, error) {
	version := versionNumber.FindString(said)
	if version == "" {
		return "", fault.New(fault.CodexUnavailable, "%s does not name a version of Codex: %q", c.Path, said).WithHint(installHint)
	}
	if semver.Compare("v"+version, "v"+OldestVersion) < 0 {
		return "", fault.New(fault.CodexUnavailable, "Codex %s is too old; litectrl needs %s or later", version, OldestVersion).
			WithHint("upgrade it: npm install -g @openai/codex")
	}
	return version, nil
}

// Home is the directory that holds the user's Codex login and settings.
func Home(env []string) string {
	if home := proc.Getenv(env, "CODEX_HOME"); home != "" {
		return disk.Resolve(home)
	}
	return disk.Resolve(filepath.Join(proc.Getenv(env, "HOME"), ".codex"))
}

// WithHome returns env with Codex's home set to dir.
func WithHome(env []string, dir string) []string {
	return append(slices.Clone(env), "CODEX_HOME="+dir)
}

// KeyVariables names the variables from which the user's providers and MCP
// servers take their keys, which need not look secret. It reads the settings
// files itself, because set-up and verification also run without an app-server.
func KeyVariables(env []string) []string {
	type service struct {
		Key     string            `toml:"env_key"`
		Bearer  string            `toml:"bearer_token_env_var"`
		Headers map[string]string `toml:"env_http_headers"`
	}
	var names []string
	home := Home(env)
	for _, file := range []string{filepath.Join(home, "config.toml"), filepath.Join(home, "managed_config.toml"), "/etc/codex/config.toml", "/etc/codex/managed_config.toml"} {
		var config struct {
			Providers map[string]service `toml:"model_providers"`
			Servers   map[string]service `toml:"mcp_servers"`
		}
		content, _ := os.ReadFile(file)
		_ = toml.Unmarshal(content, &config) // Codex reports a broken file
		for _, services := range []map[string]service{config.Providers, config.Servers} {
			for _, service := range services {
				names = append(names, service.Key, service.Bearer)
				for _, name := range service.Headers {
					names = append(names, name)
				}
			}
		}
	}
	return names
}
