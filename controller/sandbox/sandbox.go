// Package sandbox owns what commands can reach, and running them: an ordinary
// machine with the user's tools and caches on it, and nothing else of theirs.
//
// The same sandbox serves the task's commands and the model's. All that they write
// outside the workspace lands in one directory, the root, which Reset empties.
package sandbox

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"litectrl/appserver"
	"litectrl/internal/disk"
	"litectrl/internal/fault"
	"litectrl/internal/git"
	"litectrl/internal/mounts"
	"litectrl/internal/proc"
	"litectrl/internal/secret"
	"litectrl/taskspec"
	"litectrl/verify"
)

// Backend is the way in which commands are confined.
type Backend string

// The back ends.
const (
	// Mounts gives commands a file system of their own. It needs Linux with overlays.
	Mounts Backend = "mounts"
	// Profile gives the same policy through a permission profile of Codex's.
	Profile Backend = "profile"
	// External confines nothing, because the machine is itself a sandbox.
	External Backend = "external"
)

// Config describes a sandbox. Its paths are absolute and free of symlinks, but for those that the user names.
type Config struct {
	// Env is the user's environment. Of its secrets, the task's commands get those in PassEnv.
	Env     []string
	Secrets *secret.Set
	Task    *taskspec.Task
	// Codex is nil for the back end External.
	Codex *appserver.Codex
	// AllowRead lists places that the model's commands can read too.
	AllowRead []string
	// Private lists litectrl's own places.
	Private []string
	// Caches holds the caches that litectrl keeps for this repository.
	Caches string
	Project
}

// Project is the workspace and its source.
type Project struct {
	// Home is the directory that holds the workspace, Tree. The sandbox keeps its files there too.
	Home, Tree string
	// StandIn is the repository that commands get as the workspace's .git, and Stores what it borrows from.
	StandIn string
	Stores  []string
	// Repo is nil if there is no source.
	Repo *git.Repo
	Base *git.Commit
}

// Sandbox runs commands.
type Sandbox struct {
	Config
	Backend Backend
	// Dir is the path at which commands see the workspace.
	Dir string

	root, userHome, bubblewrap string
	settings                   settings
	places                     *places
	caches                     []cache
	// goKey is that of the last Reset.
	goKey GoKey
}

// New chooses the back end and finds the user's tools. It writes only in the workspace's home.
func New(ctx context.Context, config Config) (*Sandbox, error) {
	s := &Sandbox{Config: config, Backend: External, Dir: config.Tree, root: filepath.Join(config.Home, "tmp")}
	s.settings = readSettings(config.Env)
	s.userHome = disk.Resolve(s.settings.get("HOME"))
	if err := errors.Join(s.Clear(), os.MkdirAll(s.own("codex"), 0o700)); err != nil {
		return nil, err
	}
	if s.Codex != nil {
		s.Codex.FindInstallation(ctx, s.own("codex"))
		s.bubblewrap, _ = s.Codex.Bubblewrap()
		s.Backend = Profile
		if s.canMount(ctx) {
			s.Backend = Mounts
		} else if err := s.requireKnownCodex(ctx); err != nil {
			return nil, err
		}
		if s.canTakeCheckoutsPath() {
			s.Dir = s.Repo.Top
		}
		s.places = s.findPlaces()
		s.caches = s.findCaches()
	}
	return s, s.writeBubblewrapScript()
}

// own returns the path of one of the sandbox's files that commands cannot write.
func (s *Sandbox) own(name string) string { return filepath.Join(s.Home, "sandbox", name) }

// ConfinesTask reports whether the task's commands are confined. The model's always are, but for External.
func (s *Sandbox) ConfinesTask() bool { return s.Backend != External && s.Task.Sandbox != taskspec.Off }

// canTakeCheckoutsPath reports whether commands can see the workspace at the source
// checkout's path. That path is part of many cache keys, so builds start warm there.
func (s *Sandbox) canTakeCheckoutsPath() bool {
	if s.Backend != Mounts || !s.ConfinesTask() || s.Repo == nil || s.Repo.Top == "" {
		return false
	}
	needed := []string{s.userHome, s.Codex.Root, s.Codex.Path, s.bubblewrap, appserver.Home(s.Env)}
	return !slices.ContainsFunc(needed, func(path string) bool { return disk.Within(path, s.Repo.Top) })
}

// Clear removes all that commands have written outside the workspace.
func (s *Sandbox) Clear() error {
	return errors.Join(disk.Empty(s.root), disk.Empty(s.own("overlays")))
}

// GoKey joins the keys of Go's compile cache. The zero value adds nothing.
type GoKey struct {
	// Digest joins those of what cgo compiles, and those of assembly too if Assembly is set.
	Digest   string
	Assembly bool
}

// Reset gives the next commands a new machine.
func (s *Sandbox) Reset(ctx context.Context, goKey GoKey) error {
	s.goKey = goKey
	if err := errors.Join(s.Clear(), os.Mkdir(s.root+"/tmp", 0o777)); err != nil || s.Backend == External {
		return err
	}
	if err := errors.Join(s.fillRoot(), s.prepareCaches(ctx)); err != nil {
		return err
	}
	return s.linkRoot()
}

// MarkTemp returns a function that removes what the temp directory gains from now on.
func (s *Sandbox) MarkTemp() (free func()) {
	temp := s.root + "/tmp"
	before, _ := os.ReadDir(temp)
	return func() {
		if disk.Resolve(temp) != temp {
			return // a command has made it a symlink
		}
		now, _ := os.ReadDir(temp)
		for _, entry := range now {
			if !slices.ContainsFunc(before, func(old fs.DirEntry) bool { return old.Name() == entry.Name() }) {
				_ = disk.RemoveAll(filepath.Join(temp, entry.Name()))
			}
		}
	}
}

// Share writes a file that commands can read, and returns the path at which they see it.
func (s *Sandbox) Share(name string, content []byte) (string, error) {
	root, err := os.OpenRoot(s.root)
	if err != nil {
		return "", err
	}
	defer root.Close()
	name = filepath.Join("tmp", name)
	return s.private("/"+name, true), errors.Join(root.RemoveAll(name), root.MkdirAll("tmp", 0o777), root.WriteFile(name, content, 0o600))
}

// private returns the path at which commands see a path of the root.
func (s *Sandbox) private(path string, confined bool) string {
	if s.Backend == Mounts && confined {
		return path
	}
	return filepath.Join(s.root, path)
}

// Network says whether a command of the task may use the host's network.
type Network bool

// Set-up and before_turn are Online. Checks and after_turn get ChecksNetwork.
const (
	Online  Network = true
	Offline Network = false
)

// ChecksNetwork is the network that the task's sandbox level gives to its checks.
func (s *Sandbox) ChecksNetwork() Network {
	return Network(s.Task.Sandbox != taskspec.Strict || s.Backend == External)
}

// Run runs one of the task's commands at the workspace's root, and stores its output in the file log.
func (s *Sandbox) Run(ctx context.Context, network Network, argv []string, log string) (verify.Result, error) {
	inherited, set := s.environment(network, s.ConfinesTask(), s.Task.PassEnv)
	runner := verify.Runner{Dir: s.Tree, Secrets: s.Secrets, Env: slices.Concat(inherited, pairs(set))}
	switch {
	case !s.ConfinesTask():
	case s.Backend == Mounts:
		layout, err := s.layout(true)
		if err != nil {
			return verify.Result{ExitCode: -1}, err
		}
		defer s.removeMountPoints(s.newMountPoints(layout))
		runner.Sandbox = append(s.bubblewrapArgv(s.root, network), "--chdir", s.Dir, "--")
		runner.Launch = func(ctx context.Context, spec proc.Spec) error { return mountFault(mounts.Run(ctx, spec, layout)) }
	default:
		profile, err := s.profile(true)
		if err != nil {
			return verify.Result{ExitCode: -1}, err
		}
		profile.Network = bool(network)
		runner.Sandbox = s.Codex.Confine(profile, pairs(set))
		runner.Env = append(appserver.WithHome(inherited, s.own("codex")), "PATH="+s.codexPath(proc.Getenv(s.Env, "PATH")))
	}
	result, err := runner.Run(ctx, argv, log)
	if stop, ok := errors.AsType[*fault.Error](err); ok && stop.Reason == fault.SandboxUnavailable && stop.Hint == "" {
		stop.Hint = appserver.SandboxHint
	}
	return result, err
}
