package render

import (
	"strings"

	"litectrl/controller"
	"litectrl/internal/proc"
)

// Plan prints what a run would do.
func (s *Screen) Plan(plan *controller.Plan) {
	s.Printf("%s  run %s of task %s at %.12s\n\n", s.paint(bold, "PLAN"), plan.RunID, plan.TaskID, plan.BaseSHA)
	s.field("model", "%s, Codex %s", string(plan.Model), plan.CodexVersion)
	s.field("limits", "%s tokens, %g minutes, %d repairs", commas(plan.Limits.TokenBudget), plan.Limits.MaxRuntimeMinutes, plan.Limits.MaxRepairs)
	if view := plan.Visible; plan.ExternalSandbox {
		s.field("sandbox", "external: litectrl confines nothing")
	} else {
		s.field("sandbox", "%s, on the back end %q, with the workspace at %s", plan.Sandbox, view.Backend, view.Dir)
		s.paths("system", view.System)
		s.paths("toolchains", view.Toolchains)
		s.paths("caches", view.Caches)
		s.paths("settings", view.Settings)
		s.paths("allowed", view.Allowed)
	}
	s.commands("setup", plan.Setup)
	if plan.Baseline != "" {
		s.field("baseline", "%s", string(plan.Baseline))
	}
	s.commands("before_turn", plan.BeforeTurn)
	s.field("turn", "%s", plan.Turn)
	s.commands("after_turn", plan.AfterTurn)
	s.commands("verify", plan.Verify)
	s.Printf("\n")
	s.quoted(strings.TrimSpace(plan.Prompt))
	s.Printf("\nThe preflight passed. Run the same command without --dry-run to start.\n")
}

func (s *Screen) paths(label string, paths []string) {
	if len(paths) > 0 {
		s.field(label, "%s", strings.Join(paths, " "))
	}
}

func (s *Screen) commands(label string, commands [][]string) {
	for _, argv := range commands {
		s.field(label, "%s", proc.Quote(argv...))
	}
}
