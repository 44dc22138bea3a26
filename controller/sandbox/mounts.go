package sandbox

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"litectrl/internal/fault"
	"litectrl/internal/mounts"
	"litectrl/internal/proc"
)

// ownMounts holds what litectrl adds to the file system that commands see.
const ownMounts = "/run/litectrl"

// canMount tries an overlay and bubblewrap together.
func (s *Sandbox) canMount(ctx context.Context) bool {
	if runtime.GOOS != "linux" || s.bubblewrap == "" {
		return false
	}
	layout := mounts.Layout{Root: s.root, Scratch: s.own("overlays"), Mounts: []mounts.Mount{
		{Kind: mounts.CopyOnWrite, Path: "/overlay", Sources: []string{s.own("codex")}},
		{Kind: mounts.ReadOnly, Path: "/bind", Sources: []string{s.own("codex")}},
	}}
	argv := append(s.bubblewrapArgv("/", Online), "/bin/sh", "-c", ":")
	return mounts.Run(ctx, proc.Spec{Argv: argv, Dir: "/", Tame: true}, layout) == nil
}

// bubblewrapArgv makes root the whole file system of the command that follows.
func (s *Sandbox) bubblewrapArgv(root string, network Network) []string {
	argv := []string{
		s.bubblewrap, "--unshare-user", "--unshare-pid", "--unshare-ipc", "--die-with-parent", "--new-session", "--cap-drop", "ALL",
		"--bind", root, "/", "--proc", "/proc", "--dev", "/dev",
	}
	if network == Offline {
		argv = append(argv, "--unshare-net")
	}
	return argv
}

// layout turns the policy into mounts.
func (s *Sandbox) layout(forTask bool) (mounts.Layout, error) {
	layout := mounts.Layout{Root: s.root, Scratch: s.own("overlays")}
	rules, err := s.policy(forTask)
	for _, r := range rules {
		m := mounts.Mount{Kind: mounts.ReadOnly, Path: r.path, Sources: []string{r.source}}
		switch r.access {
		case toolchain:
			m.Optional = true // the user may delete one at any time
			if isOwnDir(r.path) {
				m.Otherwise = new(m)
				m.Kind = mounts.CopyOnWrite
			}
		case sharedCache:
			m.Kind, m.Sources, m.Optional = mounts.CopyOnWrite, s.cacheLayers(r.path), true
		case hidden:
			m.Sources = []string{os.DevNull}
			if info, err := os.Stat(r.path); err == nil && info.IsDir() {
				m.Kind, m.Sources = mounts.Private, nil
			}
		case allowedWrite, workspace:
			m.Kind = mounts.Writable
		}
		if m.Kind != mounts.CopyOnWrite || len(m.Sources) > 0 {
			layout.Mounts = append(layout.Mounts, m)
		}
	}
	if s.MountsGit() {
		layout.Mounts = append(layout.Mounts, mounts.Mount{Kind: mounts.Writable, Path: filepath.Join(s.Dir, ".git"), Sources: []string{s.StandIn}})
	}
	return layout, err
}

// MountsGit reports whether the stand-in repository is mounted. Otherwise it has to be in the workspace.
func (s *Sandbox) MountsGit() bool { return s.Backend == Mounts && s.ConfinesTask() }

// newMountPoints lists what a layout will create in the workspace, to mount an allowed file on.
func (s *Sandbox) newMountPoints(layout mounts.Layout) (names []string) {
	for _, m := range layout.Mounts {
		if name, ok := strings.CutPrefix(m.Path, s.Dir+"/"); ok && !exists(s.inTree(m.Path)) {
			names = append(names, name)
		}
	}
	return names
}

func (s *Sandbox) removeMountPoints(names []string) {
	if tree, err := os.OpenRoot(s.Tree); err == nil {
		defer tree.Close()
		for _, name := range slices.Backward(names) {
			_ = tree.Remove(name) // one that stays is audited
		}
	}
}

// mountFault gives a failure to mount its reason, and passes other errors on.
func mountFault(err error) error {
	if _, failed := errors.AsType[*mounts.Error](err); failed {
		return fault.New(fault.SandboxUnavailable, "the sandbox did not start: %v", err).
			WithHint("check that the workspace root has free space and that the path is readable, then run the same command")
	}
	return err
}
