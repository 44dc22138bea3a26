package appserver

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// SandboxHint says how to fix a sandbox that does not start.
const SandboxHint = "Codex's sandbox needs unprivileged user namespaces, which Ubuntu's AppArmor and hardened containers deny; " +
	"install bubblewrap and allow them, or pass --external-sandbox if this machine is itself a disposable sandbox"

// profileName is ours alone, because a profile of the user's with the same name would merge in.
const profileName = "litectrl_confined"

// Sandbox says what commands may reach, besides the system's own directories.
type Sandbox struct {
	Read []string
	// Write holds directories.
	Write []string
	// Hide holds files and directories that exist. It must not be empty, or a
	// rule of the user's that allows a command runs it outside the sandbox.
	Hide    []string
	Network bool
}

// profile is a permission profile. Each path maps "." to its access: in the
// shorter form, a path with [ ] or ? is taken for a glob and silently not hidden.
type profile struct {
	Filesystem map[string]any `json:"filesystem"`
	Network    toggle         `json:"network"`
}

type toggle struct {
	Enabled bool `json:"enabled"`
}

func (s Sandbox) profile() profile {
	type access struct {
		Self string `json:"."`
	}
	filesystem := map[string]any{":minimal": "read"}
	for _, path := range s.Read {
		filesystem[path] = access{"read"}
	}
	for _, path := range s.Hide {
		filesystem[path] = access{"none"}
	}
	for _, path := range s.Write {
		filesystem[path] = access{"write"}
	}
	return profile{filesystem, toggle{s.Network}}
}

func (s Sandbox) overrides() []string {
	return slices.Concat(override("default_permissions", profileName), override("permissions."+profileName, s.profile()))
}

// Confine returns the argv that runs what follows it in the sandbox, with no
// model and no login. Codex's home there should be empty, so that no setting of
// the user's widens the sandbox. The variables in set apply only inside it:
// Codex looks for bubblewrap on PATH, which may name places that commands write.
func (c *Codex) Confine(sandbox Sandbox, set []string) []string {
	return slices.Concat([]string{c.Path, "sandbox"}, sandbox.overrides(),
		override("shell_environment_policy", environmentPolicy{Inherit: "all", KeepSecrets: true, Exclude: []string{}}),
		[]string{"--", "/usr/bin/env", "-u", "CODEX_HOME"}, set)
}

type environmentPolicy struct {
	Inherit     string            `json:"inherit"`
	KeepSecrets bool              `json:"ignore_default_excludes"`
	Exclude     []string          `json:"exclude"`
	Set         map[string]string `json:"set,omitempty"`
	IncludeOnly []string          `json:"include_only,omitempty"`
}

// override returns the arguments that set one setting for one process.
func override(key string, value any) []string {
	var plain any
	encoded, _ := json.Marshal(value)
	_ = json.Unmarshal(encoded, &plain)
	return []string{"-c", key + "=" + inlineTOML(plain)}
}

// inlineTOML writes decoded JSON. Only tables are spelt differently in the two.
func inlineTOML(value any) string {
	table, ok := value.(map[string]any)
	if !ok {
		encoded, _ := json.Marshal(value)
		return strings.ReplaceAll(string(encoded), "\x7f", `\u007f`)
	}
	var members []string
	for _, key := range slices.Sorted(maps.Keys(table)) {
		members = append(members, inlineTOML(key)+"="+inlineTOML(table[key]))
	}
	return "{" + strings.Join(members, ",") + "}"
}
