package appserver

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"litectrl/internal/disk"
	"litectrl/internal/fault"
	"litectrl/internal/proc"
)

// Thread says how the model works.
type Thread struct {
	Model string
	// ServiceTier is "default", "flex" or "fast"; "" is the default. The user's own setting never counts.
	ServiceTier string
	// Instructions replace the model's own, unless they are "".
	Instructions string
	// Inherit names the variables that the model's commands get from Codex,
	// and Set those that they get instead or besides. They get no other.
	Inherit []string
	Set     map[string]string
}

type threadParams struct {
	Cwd          string       `json:"cwd"`
	Ephemeral    bool         `json:"ephemeral"`
	Approvals    string       `json:"approvalPolicy"`
	Reviewer     string       `json:"approvalsReviewer"`
	Model        string       `json:"model,omitempty"`
	ServiceTier  string       `json:"serviceTier"`
	Instructions string       `json:"baseInstructions,omitempty"`
	Sandbox      string       `json:"sandbox,omitempty"`
	Config       threadConfig `json:"config"`
}

type threadConfig struct {
	Projects map[string]project `json:"projects"`
	// MCPServers switches each server off by name: tables merge, so an empty one would not.
	MCPServers  map[string]toggle  `json:"mcp_servers,omitempty"`
	Skills      []skill            `json:"skills.config,omitempty"`
	Environment environmentPolicy  `json:"shell_environment_policy"`
	Profile     string             `json:"default_permissions,omitempty"`
	Profiles    map[string]profile `json:"permissions,omitempty"`
}

type threadReply struct {
	Thread             struct{ ID string }
	Cwd                string
	ServiceTier        string
	InstructionSources []string
	ApprovalPolicy     any
	ApprovalsReviewer  string
	Sandbox            struct {
		Type          string
		NetworkAccess any
		WritableRoots []string
	}
	ActivePermissionProfile *struct{ ID string }
}

// StartThread starts an ephemeral thread, and refuses one that Codex did not
// set up as we asked. It costs no tokens. It returns where the model gets
// instructions of the user's own from.
func (s *Server) StartThread(ctx context.Context, thread Thread) ([]string, error) {
	workspace := s.options.Workspace
	// The model's instructions count on the ripgrep that comes with Codex.
	if tools := filepath.Join(s.codex.Root, "codex-path"); disk.Exists(tools) && thread.Set["PATH"] != "" {
		thread.Set = maps.Clone(thread.Set)
		thread.Set["PATH"] += ":" + tools
	}
	skills, err := s.skillsOff(ctx)
	if err != nil {
		return nil, unavailable(err)
	}
	params := threadParams{
		Cwd: workspace, Ephemeral: true, Approvals: "never", Reviewer: "user",
		Model: thread.Model, ServiceTier: tierID(thread.ServiceTier), Instructions: thread.Instructions,
		Config: threadConfig{
			Projects:   untrusted(workspace),
			MCPServers: map[string]toggle{},
			Skills:     skills,
			// A list of what may pass also stops what Codex adds from its own .env file.
			Environment: environmentPolicy{
				Inherit: "all", Exclude: []string{}, Set: thread.Set,
				IncludeOnly: slices.Concat(thread.Inherit, slices.Sorted(maps.Keys(thread.Set)), []string{proc.MarkVariable}),
			},
		},
	}
	for name := range s.config.MCPServers {
		params.Config.MCPServers[name] = toggle{false}
	}
	wantType, writable := "dangerFullAccess", []string{workspace}
	if s.options.Sandbox == nil {
		params.Sandbox = "danger-full-access"
	} else {
		// The "sandbox" parameter stays out, since it would override the profile.
		sandbox := s.options.Sandbox
		wantType, writable = "workspaceWrite", sandbox.Write
		params.Config.Profile, params.Config.Profiles = profileName, map[string]profile{profileName: sandbox.profile()}
	}

	var reply threadReply
	if err := s.call(ctx, "thread/start", params, &reply); err != nil {
		return nil, unavailable(err)
	}
	if difference := reply.differsFrom(params, wantType, writable); difference != "" {
		return nil, fault.New(fault.SandboxUnavailable, "Codex did not set the thread up as asked, so no turn starts: it reports %s", difference).
			WithHint(managedHint)
	}
	// Codex drops a tier that it cannot send.
	if tierID(reply.ServiceTier) != params.ServiceTier {
		return nil, noTier(thread.Model, cmp.Or(thread.ServiceTier, DefaultTier))
	}
	s.thread = reply.Thread.ID
	return append(reply.InstructionSources, s.config.instructions(thread.Instructions != "")...), nil
}

func (r threadReply) differsFrom(asked threadParams, sandboxType string, writable []string) string {
	confined := asked.Config.Profile != ""
	switch {
	case r.Thread.ID == "":
		return "no thread"
	case disk.Resolve(r.Cwd) != asked.Cwd:
		return fmt.Sprintf("the directory %q", r.Cwd)
	case r.ApprovalPolicy != asked.Approvals:
		return fmt.Sprintf("the approval policy %v", r.ApprovalPolicy)
	case r.ApprovalsReviewer != asked.Reviewer:
		return fmt.Sprintf("the reviewer %q", r.ApprovalsReviewer)
	case r.Sandbox.Type != sandboxType:
		return fmt.Sprintf("the sandbox %q", r.Sandbox.Type)
	case confined && r.Sandbox.NetworkAccess == true:
		return "an open network"
	case confined && r.ActivePermissionProfile != nil && r.ActivePermissionProfile.ID != profileName:
		return fmt.Sprintf("the permission profile %q", r.ActivePermissionProfile.ID)
	case slices.ContainsFunc(r.Sandbox.WritableRoots, func(root string) bool { return !slices.Contains(writable, root) }):
		return fmt.Sprintf("the writable directories %q", r.Sandbox.WritableRoots)
	}
	return ""
}
