package appserver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"regexp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sourcegraph/jsonrpc2"

	"litectrl/internal/fault"
	"litectrl/internal/proc"
)

const (
	// callTimeout bounds every request. Only a turn takes longer.
	callTimeout = 30 * time.Second
	// exitGrace is how long Codex has to exit by itself.
	exitGrace = 500 * time.Millisecond
	// busyGrace takes its place after a request was given up. Codex may be
	// refreshing the login, whose old token is spent before the new one is saved.
	busyGrace = 10 * time.Second
	// startAttempts allows for Codex 0.154, which can die while another one
	// initialises the same new home.
	startAttempts = 6
)

// Options say how to start an app-server.
type Options struct {
	// Workspace is where it runs. It must exist, and may still be empty.
	Workspace string
	// Sandbox confines the model's commands. It is nil when the machine is the sandbox.
	Sandbox *Sandbox
	// Launch, if set, starts the process in place of proc.Start.
	Launch func(context.Context, proc.Spec) (*proc.Child, error)
	// ClientVersion is litectrl's version.
	ClientVersion string
}

// Server is a running, narrowed app-server. It serves at most one turn.
type Server struct {
	Version string

	options Options
	codex   *Codex
	child   *proc.Child
	kill    context.CancelFunc
	stderr  *proc.Tail
	stream  *stream
	conn    *jsonrpc2.Conn
	config  config
	thread  string
	// abandoned is set once a request was cancelled before its answer.
	abandoned atomic.Bool

	// wake has a value whenever notices may be waiting.
	wake     chan struct{}
	mutex    sync.Mutex
	notices  []notice
	declined []string
	// badConfig is Codex's complaint about a config.toml that it then ignores.
	badConfig string
}

// Start starts an app-server and shakes hands. The server outlives ctx, so that
// a cancelled turn can still be interrupted; the caller must Close it.
func (c *Codex) Start(ctx context.Context, options Options) (*Server, error) {
	for attempt := 1; ; attempt++ {
		server, err := c.spawn(ctx, options)
		if err != nil {
			return nil, fault.New(fault.CodexUnavailable, "start %s: %v", c.Path, err).WithHint(installHint)
		}
		err = server.initialize(ctx)
		if err == nil {
			return server, nil
		}
		server.Close()
		if !errors.Is(err, errGone) {
			return nil, unavailable(err)
		}
		if attempt == 1 {
			// An old Codex dies of settings that it does not know.
			if _, err := c.Version(ctx); err != nil {
				return nil, err
			}
		}
		if attempt == startAttempts {
			return nil, unavailable(err)
		}
		time.Sleep(rand.N(time.Duration(attempt) * 100 * time.Millisecond))
	}
}

func (c *Codex) spawn(ctx context.Context, options Options) (*Server, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	argv := append([]string{c.Path, "app-server"}, narrowing(options.Workspace)...)
	if options.Sandbox != nil {
		// This profile serves the probe. It cannot write the workspace, where
		// the sandbox's placeholders would be in the way of the checkout.
		argv = append(argv, options.Sandbox.overrides()...)
	}
	itsIn, ourOut, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer itsIn.Close()
	ourIn, itsOut, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, ourOut.Close())
	}
	defer itsOut.Close()

	s := &Server{options: options, codex: c, stderr: &proc.Tail{Max: 2048}, stream: newStream(ourIn, ourOut), wake: make(chan struct{}, 1)}
	lifetime, kill := context.WithCancel(context.WithoutCancel(ctx))
	s.kill = kill
	launch := options.Launch
	if launch == nil {
		launch = proc.Start
	}
	s.child, err = launch(lifetime, proc.Spec{Argv: argv, Dir: options.Workspace, Env: c.Env, Stdin: itsIn, Stdout: itsOut, Stderr: s.stderr})
	if err != nil {
		kill()
		return nil, errors.Join(err, ourIn.Close(), ourOut.Close())
	}
	s.conn = jsonrpc2.NewConn(context.WithoutCancel(ctx), s.stream, handler{s}, jsonrpc2.SetLogger(log.New(io.Discard, "", 0)))
	return s, nil
}

func (s *Server) initialize(ctx context.Context) error {
	type client struct {
		Name    string `json:"name"`
		Version string `json:"version"`
	}
	type capabilities struct {
		OptOut []string `json:"optOutNotificationMethods"`
	}
	var reply struct{ UserAgent string }
	err := s.call(ctx, "initialize", struct {
		Client       client       `json:"clientInfo"`
		Capabilities capabilities `json:"capabilities"`
	}{client{"litectrl", s.options.ClientVersion}, capabilities{unwanted}}, &reply)
	if err != nil {
		return err
	}
	s.Version, err = s.codex.accept(reply.UserAgent)
	if err != nil {
		return err
	}
	return s.conn.Notify(ctx, "initialized", nil)
}

// Close ends Codex and all that it started, and returns when they are gone.
func (s *Server) Close() {
	_ = s.conn.Close()
	grace := exitGrace
	if s.abandoned.Load() {
		grace = busyGrace
	}
	timer := time.AfterFunc(grace, s.kill)
	<-s.child.Done()
	timer.Stop()
	s.kill()
	_ = s.stream.in.Close()
}

// errGone is inside the error of a call that Codex did not live to answer.
var errGone = errors.New("the Codex process ended")

var colour = regexp.MustCompile(`\x1b\[[0-9;]*m`)

// gone explains a connection that has closed.
func (s *Server) gone() error {
	s.Close()
	if s.stream.tooLong.Load() {
		return fault.New(fault.LimitExceeded, "Codex sent a line longer than the limit of %d MiB", MaxLine>>20).
			WithHint("narrow the task, so that no single command or edit is that large")
	}
	code, _ := proc.ExitCode(s.child.Wait())
	return fmt.Errorf("%w with exit code %d: %s", errGone, code, colour.ReplaceAllString(s.stderr.String(), ""))
}

// call is the one way to ask Codex something. A refusal is a *jsonrpc2.Error.
func (s *Server) call(ctx context.Context, method string, params, reply any) error {
	limited, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	// A write does not obey the context, so the call has its own goroutine.
	var raw json.RawMessage
	done := make(chan error, 1)
	go func() { done <- s.conn.Call(limited, method, params, &raw) }()
	var err error
	select {
	case err = <-done:
	case <-limited.Done():
		err = limited.Err()
	}
	_, refused := errors.AsType[*jsonrpc2.Error](err)
	switch {
	case err == nil:
		if err := json.Unmarshal(raw, reply); err != nil {
			return fmt.Errorf("the answer to %s cannot be read: %w", method, err)
		}
		return nil
	case ctx.Err() != nil:
		s.abandoned.Store(true)
		return context.Cause(ctx)
	case refused:
		return fmt.Errorf("%s was refused: %w", method, err)
	case limited.Err() != nil || errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("no answer to %s in time", method)
	default:
		return s.gone()
	}
}

// unavailable words a failure before any turn. A limit that is passed then has
// cost nothing, so it is no verdict either.
func unavailable(err error) error {
	stop := fault.New(fault.CodexUnavailable, "Codex is not usable: %v", err).WithHint("check Codex's config.toml; `litectrl doctor` tests the rest")
	if fault.Is(err, fault.LimitExceeded) {
		return stop
	}
	return fault.Or(err, stop)
}
