package appserver

import (
	"context"
	"slices"
)

// The settings that we switch off. They go by -c, where a name that this Codex
// lacks is harmless.
var (
	// widening settings let the model do more, or start other programs or models.
	widening = []string{
		"agents.enabled",
		// A login shell would read the user's profile, and export its secrets again.
		"allow_login_shell",
		"features.apps",
		"features.browser_use",
		"features.browser_use_external",
		"features.computer_use",
		"features.config_tools",
		"features.exec_permission_approvals",
		"features.goals",
		"features.hooks",
		"features.image_generation",
		"features.memories",
		"features.multi_agent",
		"features.multi_agent_v2",
		"features.network_proxy",
		"features.plugins",
		"features.remote_plugin",
		"features.request_permissions_tool",
		// The snapshot would restore the variables that we withhold.
		"features.shell_snapshot",
		"features.shell_snapshot_v2",
		"features.skill_mcp_dependency_install",
		"features.tool_suggest",
		"features.view_image",
		"features.workspace_dependencies",
		// In the user's settings, these older names would win over the ones above.
		"features.connectors",
		"features.imagegenext",
		"features.memory_tool",
		"features.request_permissions",
	}
	// needless settings cost time or tokens that an unattended edit does not need.
	needless = []string{
		"check_for_update_on_startup",
		"features.daemon_auto_start",
		"features.guardian_approval",
		"features.in_app_browser",
		// Otherwise steering cuts the response short, and leaves its command unawaited.
		"features.instant_interrupt",
		"features.skill_search",
		"features.sleep_tool",
		// Otherwise an unreachable provider is retried for ever.
		"features.unbounded_connection_retries",
		"features.unified_exec_tty",
		"include_apps_instructions",
		"include_collaboration_mode_instructions",
		// This would spell out the whole permission profile in each request.
		"include_environment_context",
		"include_permissions_instructions",
		"skills.bundled.enabled",
		"skills.include_instructions",
		"tools.experimental_request_user_input.enabled",
		"tools.update_plan.enabled",
	}
)

type project struct {
	Trust string `json:"trust_level"`
}

// untrusted keeps Codex from reading the repository's own .codex settings, and
// from writing the repository into the user's config.toml as trusted.
func untrusted(workspace string) map[string]project {
	return map[string]project{workspace: {"untrusted"}}
}

// narrowing returns the arguments that narrow an app-server in workspace.
func narrowing(workspace string) []string {
	var args []string
	for _, name := range slices.Concat(widening, needless) {
		args = append(args, override(name, false)...)
	}
	args = append(args, override("web_search", "disabled")...)
	args = append(args, override("notify", []string{})...)
	// Without this feature Codex ignores the service tier that a thread asks for.
	args = append(args, override("features.fast_mode", true)...)
	// The personality is a manner of chatting. Codex 0.154 drops it only while the feature is on.
	args = append(args, override("features.personality", true)...)
	args = append(args, override("personality", "none")...)
	// Codex 0.154 would otherwise give the lines that it edits in a CRLF file an LF.
	args = append(args, override("features.apply_patch_preserve_line_endings", true)...)
	return append(args, override("projects", untrusted(workspace))...)
}

type skill struct {
	Path    string `json:"path"`
	Enabled bool   `json:"enabled"`
}

// skillsOff returns a setting against each skill that Codex finds. No setting covers them
// all, and Codex adds a skill's text to a prompt that has "$NAME" anywhere in it.
func (s *Server) skillsOff(ctx context.Context) (off []skill, err error) {
	var reply struct{ Data []struct{ Skills []skill } }
	err = s.call(ctx, "skills/list", struct {
		Cwds   []string `json:"cwds"`
		Reload bool     `json:"forceReload"`
	}{[]string{s.options.Workspace}, true}, &reply)
	for _, place := range reply.Data {
		for _, found := range place.Skills {
			off = append(off, skill{Path: found.Path})
		}
	}
	return off, err
}

// unwanted are the notifications that only stream what a later one sums up.
var unwanted = []string{
	"item/agentMessage/delta", "item/commandExecution/outputDelta", "item/fileChange/outputDelta", "item/fileChange/patchUpdated",
	"item/reasoning/summaryPartAdded", "item/reasoning/summaryTextDelta", "item/reasoning/textDelta", "turn/diff/updated",
}
