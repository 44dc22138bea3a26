package controller

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"os"
	"os/user"
	"path/filepath"

	"litectrl/appserver"
	"litectrl/controller/sandbox"
	"litectrl/internal/disk"
	"litectrl/internal/proc"
	"litectrl/internal/secret"
	"litectrl/state"
	"litectrl/taskspec"
)

// Machine holds the settings that describe the machine and not the task. Its
// paths are absolute and free of symlinks.
type Machine struct {
	StatePath       string
	WorkspaceRoot   string
	CodexBin        string
	MaxQuotaPercent float64
	// MaxDailyTokens is 0 for no limit.
	MaxDailyTokens  int64
	AllowRead       []string
	ExternalSandbox bool
	// Version is litectrl's own.
	Version string
}

// DefaultMachine returns the defaults. Without a home directory the paths are "".
func DefaultMachine() Machine {
	machine := Machine{CodexBin: "codex", MaxQuotaPercent: 90}
	if home := homeDir(); home != "" {
		machine.StatePath = filepath.Join(home, ".litectrl", "state.sqlite")
		machine.WorkspaceRoot = filepath.Join(home, ".litectrl", "workspaces")
	}
	return machine
}

// homeDir asks the user database when HOME is not set, as under some service managers.
func homeDir() string {
	if home := os.Getenv("HOME"); filepath.IsAbs(home) {
		return home
	}
	if current, err := user.Current(); err == nil {
		return current.HomeDir
	}
	return ""
}

// environ is the user's environment, secrets included.
func environ() []string {
	env := proc.Environ()
	if home := homeDir(); home != "" && home != os.Getenv("HOME") {
		env = append(env, "HOME="+home)
	}
	return env
}

// findSecrets returns the secrets of the environment, with the named variables among them.
func findSecrets(named ...string) *secret.Set {
	return secret.Find(os.Environ(), append(appserver.KeyVariables(environ()), named...)...)
}

// Homes holds a directory for each run, with its workspace.
func (m Machine) Homes() string { return filepath.Join(m.WorkspaceRoot, "runs") }

// Pools holds the released workspaces of each repository.
func (m Machine) Pools() string { return filepath.Join(m.WorkspaceRoot, "pool") }

// Caches holds the tool caches of each repository.
func (m Machine) Caches() string { return filepath.Join(m.WorkspaceRoot, "caches") }

func (m Machine) pool(gitDir string) string { return filepath.Join(m.Pools(), shortHash(gitDir)) }

// Cache holds the tool caches of one repository. A directory with any other name is never read.
func (m Machine) Cache(gitDir string) string {
	return filepath.Join(m.Caches(), shortHash("base only "+gitDir))
}

// NewSandbox returns the sandbox of a task's commands and its model on this machine.
func (m Machine) NewSandbox(ctx context.Context, task *taskspec.Task, project sandbox.Project) (box *sandbox.Sandbox, err error) {
	config := sandbox.Config{
		Env: environ(), Secrets: findSecrets(task.PassEnv...), Task: task, AllowRead: m.AllowRead, Project: project,
		Private: []string{m.StatePath, m.StatePath + "-wal", state.EvidenceDir(m.StatePath), m.Homes(), m.Pools(), m.Caches()},
	}
	if project.Repo != nil {
		config.Caches = m.Cache(project.Repo.Common)
	}
	if !m.ExternalSandbox {
		if config.Codex, err = m.locateCodex(); err != nil {
			return nil, err
		}
	}
	return sandbox.New(ctx, config)
}

func (m Machine) locateCodex() (*appserver.Codex, error) {
	return appserver.Locate(m.CodexBin, environ())
}

// TempHome makes a directory for a workspace that is not kept. It lies in the
// workspace root if that exists, whose file system decides the sandbox's back end.
func (m Machine) TempHome() (string, error) {
	dir, err := os.MkdirTemp(m.WorkspaceRoot, "litectrl-")
	if err != nil {
		dir, err = os.MkdirTemp("", "litectrl-")
	}
	if err != nil {
		return "", err
	}
	return disk.Resolve(dir), nil
}

// flags spells the settings that a suggested command must repeat.
func (m Machine) flags() []string {
	var flags []string
	defaults := DefaultMachine()
	if m.WorkspaceRoot != disk.Resolve(defaults.WorkspaceRoot) {
		flags = append(flags, "--workspace-root", m.WorkspaceRoot)
	}
	if m.CodexBin != defaults.CodexBin {
		flags = append(flags, "--codex-bin", m.CodexBin)
	}
	for _, path := range m.AllowRead {
		flags = append(flags, "--allow-read", path)
	}
	if m.ExternalSandbox {
		flags = append(flags, "--external-sandbox")
	}
	return flags
}

func shortHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:6])
}

// RandomHex returns a random name of that many digits.
func RandomHex(digits int) string {
	random := make([]byte, digits/2)
	rand.Read(random)
	return hex.EncodeToString(random)
}
