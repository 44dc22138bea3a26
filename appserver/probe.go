package appserver

import (
	"context"
	"errors"
	"strings"

	"github.com/sourcegraph/jsonrpc2"

	"litectrl/internal/fault"
)

// Probe runs a command as the model's would run, and fails unless it passes. With
// a broken sandbox a turn would run no command, and still be paid for.
func (s *Server) Probe(ctx context.Context, argv []string) error {
	if s.options.Sandbox == nil {
		return nil
	}
	var reply struct {
		ExitCode *int
		Stderr   string
	}
	err := s.call(ctx, "command/exec", struct {
		Command []string `json:"command"`
		Cwd     string   `json:"cwd"`
	}{argv, s.options.Workspace}, &reply)
	if _, refused := errors.AsType[*jsonrpc2.Error](err); refused {
		reply.Stderr = err.Error()
	} else if err != nil {
		return unavailable(err)
	}
	if reply.ExitCode == nil || *reply.ExitCode != 0 {
		return fault.New(fault.SandboxUnavailable, "the model's sandbox does not work: %s", strings.TrimSpace(reply.Stderr)).WithHint(SandboxHint)
	}
	return nil
}
