package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"litectrl/appserver"
	"litectrl/internal/mounts"
	"litectrl/internal/proc"
)

// On Linux, Codex runs each command of the model through the first bwrap on PATH:
//
//	bwrap OPTIONS -- codex FILTER-OPTIONS -- COMMAND
//
// Its system call filter refuses even loopback and socket pairs, which breaks
// ordinary tests. So a script stands first on PATH, and runs COMMAND without that
// filter, in a network namespace of its own. The profile still says "no network",
// so a Codex that bypasses the script confines its commands more, never less.
const (
	// mountsScript puts the sandbox's own options in place of Codex's. The
	// short command with which Codex first tries bubblewrap need not run.
	mountsScript = `#!/bin/sh
[ "$1" != --help ] || { echo --as-pid-1 --perms --argv0; exit; }
while [ "$1" != -- ]; do shift; done
shift
[ $# != 1 ] || exit 0
while [ "$1" != -- ]; do shift; done
cd -P . && exec %s --chdir "$PWD" "$@"
`
	// profileScript keeps Codex's options, but for the two that serve its filter.
	profileScript = `#!/bin/sh
part=options
for word do
	shift
	case $part:$word in
	options:--as-pid-1) ;;
	options:--argv0) part=argv0 ;;
	argv0:*) part=options ;;
	options:--) part=filter ;;
	filter:--) part=command; set -- "$@" -- ;;
	filter:*) ;;
	*) set -- "$@" "$word" ;;
	esac
done
[ $part != filter ] || set -- "$@" -- /bin/sh -c :
exec %s "$@"
`
)

func (s *Sandbox) writeBubblewrapScript() error {
	script := fmt.Sprintf(profileScript, proc.Quote(s.bubblewrap))
	switch {
	case s.bubblewrap == "":
		return os.RemoveAll(s.own("bin"))
	case s.Backend == Mounts:
		script = fmt.Sprintf(mountsScript, proc.Quote(s.bubblewrapArgv(s.root, Offline)...))
	}
	// A child that is forked while the script is open for writing would keep it from starting.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return errors.Join(os.MkdirAll(s.own("bin"), 0o700), os.WriteFile(s.own("bin/bwrap"), []byte(script), 0o700))
}

// codexPath returns a PATH on which Codex finds the script first.
func (s *Sandbox) codexPath(path string) string {
	if s.bubblewrap == "" {
		return path
	}
	return s.own("bin") + ":" + path
}

// ownPrograms holds apply_patch, which Codex keeps in its hidden home.
const ownPrograms = ownMounts + "/bin"

// Model is the sandbox of one app-server. Codex itself sees the whole host, so
// that any kind of login works. Only the commands that it starts are confined.
type Model struct {
	sandbox   *Sandbox
	namespace *mounts.Namespace
	// mountPoints are those that Enter made in the workspace.
	mountPoints []string
}

// ForModel returns the options that start an app-server for the sandbox.
func (s *Sandbox) ForModel() (*Model, appserver.Options, error) {
	m, options := &Model{sandbox: s}, appserver.Options{Workspace: s.Dir}
	var err error
	switch s.Backend {
	case External:
		return m, options, nil
	case Mounts:
		options.Sandbox = &appserver.Sandbox{Read: []string{s.Codex.Root}, Write: append(s.unprotectedForModel(), s.Dir), Hide: []string{s.own("codex")}}
	default:
		options.Sandbox = new(appserver.Sandbox)
		*options.Sandbox, err = s.profile(false)
	}
	options.Launch = m.launch
	return m, options, err
}

func (m *Model) launch(ctx context.Context, spec proc.Spec) (child *proc.Child, err error) {
	s := m.sandbox
	spec.Dir, spec.Env = s.Tree, append(slices.Clone(spec.Env), "PATH="+s.codexPath(proc.Getenv(spec.Env, "PATH")))
	if s.Backend != Mounts {
		return proc.Start(ctx, spec)
	}
	m.Close()
	child, m.namespace, err = mounts.Start(ctx, spec, mounts.Layout{Root: "/"})
	return child, err
}

// Enter gives the model's commands the sandbox as it now stands. It must come before the first of them.
func (m *Model) Enter() error {
	s := m.sandbox
	if s.Backend == External {
		return nil
	}
	s.removeLogins()
	s.symlink(s.Codex.Native(), ownPrograms+"/apply_patch")
	if err := s.makeUnprotected(); err != nil || s.Backend == Profile {
		return err
	}
	layout, err := s.layout(false)
	if err != nil {
		return err
	}
	for _, path := range s.unprotectedForModel() {
		if !s.MountsGit() || filepath.Base(path) != ".git" {
			layout.Mounts = append(layout.Mounts, mounts.Mount{Kind: mounts.Writable, Path: path, Sources: []string{s.inTree(path)}})
		}
	}
	m.mountPoints = s.newMountPoints(layout)
	if err := m.namespace.Mount(layout); err != nil {
		return mountFault(err)
	}

	// Codex itself must find the workspace where its commands do.
	forCodex := mounts.Layout{Root: "/", Mounts: []mounts.Mount{{Kind: mounts.Writable, Path: s.Dir, Sources: []string{s.Tree}}}}
	for name := range s.ProtectedLinks() {
		forCodex.Mounts = append(forCodex.Mounts, mounts.Mount{Kind: mounts.ReadOnly, Path: filepath.Join(s.Dir, name), Sources: []string{os.DevNull}})
	}
	return mountFault(m.namespace.Mount(forCodex))
}

// Thread returns the environment of the model's commands.
func (m *Model) Thread() appserver.Thread {
	s := m.sandbox
	inherited, set := s.environment(Network(s.Backend == External), s.Backend != External, nil)
	thread := appserver.Thread{Set: set}
	for _, pair := range inherited {
		name, _, _ := strings.Cut(pair, "=")
		thread.Inherit = append(thread.Inherit, name)
	}
	// Codex looks for bubblewrap on this PATH too.
	set["PATH"] = s.codexPath(set["PATH"])
	if s.Backend != External {
		set["PATH"] += ":" + s.private(ownPrograms, true)
	}
	return thread
}

// Probe returns a command that passes only in this sandbox.
func (m *Model) Probe() []string {
	s := m.sandbox
	script := `test -w . && test -w "$1" || { echo "the workspace or $1 is not writable" >&2; exit 1; }`
	if s.Backend == Mounts {
		script += `; test -d ` + ownMounts + ` || { echo "Codex did not use litectrl's bwrap" >&2; exit 1; }`
	}
	if ours, err := os.Readlink("/proc/self/ns/net"); err == nil {
		script += `; test "$(command -p readlink /proc/self/ns/net)" != '` + ours + `' || { echo "it has the host's network" >&2; exit 1; }`
	}
	return []string{"/bin/sh", "-c", script, "probe", s.private("/tmp", true)}
}

// Close follows the end of the app-server.
func (m *Model) Close() {
	if m.namespace != nil {
		m.namespace.Close()
		m.sandbox.removeMountPoints(m.mountPoints)
		m.namespace, m.mountPoints = nil, nil
	}
}

// Describe tells the model what it has, in a sentence or two.
func (s *Sandbox) Describe() string {
	shell := "bash"
	users, _ := os.ReadFile("/etc/passwd")
	if match := regexp.MustCompile(fmt.Sprintf(`(?m)^[^:]*:[^:]*:%d:.*/(bash|zsh|sh)$`, os.Getuid())).FindSubmatch(users); match != nil {
		shell = string(match[1])
	}
	system, network := "Linux", "Each command has its own loopback but no network."
	if runtime.GOOS == "darwin" {
		system, shell, network = "macOS", "zsh", "There is no network, not even loopback."
	}
	if s.Backend == External {
		network = "Do not use the network."
	}
	return fmt.Sprintf("You work in %s, with %s on %s. Reach other directories with cd, not workdir. %s Asking for escalation is futile.", s.Dir, shell, system, network)
}
