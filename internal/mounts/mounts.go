// Package mounts owns starting a process in a mount namespace of its own, and
// laying out a file system for it. It needs no privileges, and works on Linux only.
//
// The mounts are made by litectrl itself, started again as helperCommand.
// Bubblewrap could make them, but not volatile overlays: each file that a tool
// touches in a cache would then be synced to disk, and so would the whole file
// system after each command.
package mounts

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"syscall"

	"litectrl/internal/proc"
)

// helperCommand is the hidden subcommand that makes the mounts.
const helperCommand = "__mount"

// Kind says what a mount shows.
type Kind string

// The kinds of mount.
const (
	ReadOnly Kind = "read-only"
	Writable Kind = "writable"
	// CopyOnWrite shows the sources, the first on top. Changes go to the root's own directory at that path.
	CopyOnWrite Kind = "copy-on-write"
	// Private shows the root's own directory at that path, and so hides what another mount has there.
	Private Kind = "private"
)

// Mount is one place of a layout.
type Mount struct {
	Kind    Kind
	Path    string
	Sources []string
	// Otherwise is tried if the mount fails. Optional lets it fail.
	Otherwise *Mount
	Optional  bool
}

// Layout is a list of mounts below Root, each after those that hold it.
type Layout struct {
	Root string
	// Scratch is a directory beside Root, for the overlays' own use.
	Scratch string
	Mounts  []Mount
}

// Error is a layout that could not be mounted.
type Error struct{ message string }

func (e *Error) Error() string { return e.message }

// Namespace is the mount namespace of a running process.
type Namespace struct {
	socket  *os.File
	replies *json.Decoder
}

// Start starts a process in a new namespace, once the layout is mounted there.
// The caller must Close the namespace.
func Start(ctx context.Context, spec proc.Spec, layout Layout) (*proc.Child, *Namespace, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, nil, err
	}
	syscall.ForkLock.RLock()
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(ends[0])
		syscall.CloseOnExec(ends[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, err
	}
	ours, its := os.NewFile(uintptr(ends[0]), "mounts"), os.NewFile(uintptr(ends[1]), "mounts")
	spec.Argv = append([]string{self, helperCommand, spec.Dir}, spec.Argv...)
	spec.Dir, spec.Customize = "/", func(cmd *exec.Cmd) {
		cmd.ExtraFiles = []*os.File{its}
		unshare(cmd.SysProcAttr)
	}
	child, err := proc.Start(ctx, spec)
	_ = its.Close()
	if err != nil {
		return nil, nil, errors.Join(err, ours.Close())
	}
	namespace := &Namespace{ours, json.NewDecoder(ours)}
	if err := namespace.Mount(layout); err != nil {
		namespace.Close()
		<-child.Done()
		return nil, nil, err
	}
	return child, namespace, nil
}

// Run is proc.Run in a new namespace.
func Run(ctx context.Context, spec proc.Spec, layout Layout) error {
	child, namespace, err := Start(ctx, spec, layout)
	if err == nil {
		namespace.Close()
		err = child.Wait()
	}
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// Mount adds a layout to the namespace.
func (n *Namespace) Mount(layout Layout) error {
	var failure string
	if err := errors.Join(json.NewEncoder(n.socket).Encode(layout), n.replies.Decode(&failure)); err != nil {
		return &Error{"the process that makes the mounts has ended: " + err.Error()}
	}
	if failure != "" {
		return &Error{failure}
	}
	return nil
}

// Close ends the use of Mount. The process goes on.
func (n *Namespace) Close() { _ = n.socket.Close() }
