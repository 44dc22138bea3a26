package controller

import (
	"crypto/sha256"
	"encoding/hex"
	"os"
	"os/user"
	"path/filepath"

	"litectrl/internal/disk"
	"litectrl/internal/proc"
	"litectrl/state"
)

// Machine holds the settings that describe the machine and not the task. Its
// paths are absolute and free of symlinks.
type Machine struct {
	StatePath       string
	WorkspaceRoot   string
	CodexBin        string
	MaxQuotaPercent float64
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

// The workspace root holds a home for each run, and a pool of released
// workspaces and a set of tool caches for each repository.
func (m Machine) homes() string  { return filepath.Join(m.WorkspaceRoot, "runs") }
func (m Machine) pools() string  { return filepath.Join(m.WorkspaceRoot, "pool") }
func (m Machine) caches() string { return filepath.Join(m.WorkspaceRoot, "caches") }

func (m Machine) pool(gitDir string) string  { return filepath.Join(m.pools(), shortHash(gitDir)) }
func (m Machine) cache(gitDir string) string { return filepath.Join(m.caches(), shortHash(gitDir)) }

// private lists litectrl's own places, which model-written code may not read.
func (m Machine) private() []string {
	return []string{m.StatePath, state.EvidenceDir(m.StatePath), m.homes(), m.pools(), m.caches()}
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
	if m.ExternalSandbox {
		flags = append(flags, "--external-sandbox")
	}
	return flags
}

func shortHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:6])
}
