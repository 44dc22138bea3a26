package mounts

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"litectrl/internal/disk"
	"litectrl/internal/proc"
)

// unshare gives the helper its namespaces, and the capabilities in them that overlays need.
func unshare(attributes *syscall.SysProcAttr) {
	attributes.Cloneflags = unix.CLONE_NEWUSER | unix.CLONE_NEWNS
	attributes.UidMappings = []syscall.SysProcIDMap{{ContainerID: os.Getuid(), HostID: os.Getuid(), Size: 1}}
	attributes.GidMappings = []syscall.SysProcIDMap{{ContainerID: os.Getgid(), HostID: os.Getgid(), Size: 1}}
	attributes.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER, unix.CAP_CHOWN, unix.CAP_FSETID}
}

// The helper starts before each command. From here, it need not wait for the start-up of the other packages.
func init() {
	if len(os.Args) > 1 && os.Args[1] == helperCommand {
		os.Exit(helper(os.Args[2:]))
	}
}

// helper mounts each layout that it is sent. After the first it runs the command
// in args, which follows its directory, and returns its exit code.
func helper(args []string) int {
	const socketFD = 3
	syscall.CloseOnExec(socketFD)
	socket := os.NewFile(socketFD, "mounts")
	requests, replies := json.NewDecoder(socket), json.NewEncoder(socket)
	serve := func() bool {
		var layout Layout
		if requests.Decode(&layout) != nil {
			return false
		}
		failure := ""
		if err := layout.mount(); err != nil {
			failure = err.Error()
		}
		return replies.Encode(failure) == nil && failure == ""
	}
	if len(args) < 2 || !serve() {
		return 1
	}
	go func() {
		for serve() {
		}
	}()

	// The command gets a signal to the group too, and decides when to end.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM)
	// Capabilities belong to a thread. The command inherits none from this one.
	runtime.LockOSThread()
	err := unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0)
	if err == nil {
		cmd := exec.Command(args[1], args[2:]...)
		cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = args[0], os.Stdin, os.Stdout, os.Stderr
		err = cmd.Run()
	}
	code, exited := proc.ExitCode(err)
	if !exited {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return code
}

// mount reaches the root's paths only through os.Root and descriptors, because
// earlier commands may have left symlinks there.
func (l Layout) mount() error {
	root, err := os.OpenRoot(l.Root)
	if err != nil {
		return err
	}
	defer root.Close()
	// The root's own directories are opened before a mount covers them.
	own := make([]*os.File, len(l.Mounts))
	for i, m := range l.Mounts {
		if m.Kind == Private || m.Kind == CopyOnWrite {
			if own[i], err = mountPoint(root, m.Path, true); err != nil {
				return err
			}
			defer own[i].Close()
		}
	}
	for i, m := range l.Mounts {
		err := l.mountOne(root, m, own[i])
		if err != nil && m.Otherwise != nil {
			err = l.mountOne(root, *m.Otherwise, nil)
		}
		if err != nil && !m.Optional {
			return fmt.Errorf("mount %s: %w", m.Path, err)
		}
	}
	return nil
}

func (l Layout) mountOne(root *os.Root, m Mount, own *os.File) error {
	var sources []string
	directory := true
	for _, name := range m.Sources {
		source, err := os.OpenFile(name, unix.O_PATH, 0)
		if err != nil {
			return err
		}
		defer source.Close()
		info, err := source.Stat()
		if err != nil {
			return err
		}
		sources, directory = append(sources, pathOf(source)), info.IsDir()
	}
	target, err := mountPoint(root, m.Path, directory)
	if err != nil {
		return err
	}
	defer target.Close()

	switch m.Kind {
	case CopyOnWrite:
		name, err := os.MkdirTemp(l.Scratch, "")
		if err != nil {
			return err
		}
		work, err := os.Open(name)
		if err != nil {
			return err
		}
		defer work.Close()
		// The kernel makes directories of mode 0 there, at which the user's own rm -r would stop.
		defer disk.MakeRemovable(name)
		options := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s,userxattr,index=off,xino=off,volatile", strings.Join(sources, ":"), pathOf(own), pathOf(work))
		return unix.Mount("overlay", pathOf(target), "overlay", unix.MS_NOSUID|unix.MS_NODEV, options)
	case Private:
		return bind(pathOf(own), target, 0, false)
	default:
		return bind(sources[0], target, unix.AT_RECURSIVE, m.Kind == ReadOnly)
	}
}

func bind(source string, target *os.File, recursive uint, readOnly bool) error {
	tree, err := unix.OpenTree(unix.AT_FDCWD, source, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|recursive)
	if err != nil {
		return err
	}
	defer unix.Close(tree)
	// Bubblewrap would otherwise set these two, mount by mount, for each command.
	attributes := &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV}
	if readOnly {
		attributes.Attr_set |= unix.MOUNT_ATTR_RDONLY
	}
	if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|recursive, attributes); err != nil {
		return err
	}
	return unix.MoveMount(tree, "", int(target.Fd()), "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
}

// mountPoint opens a path below the root, and creates it if it is missing.
func mountPoint(root *os.Root, path string, directory bool) (*os.File, error) {
	name := strings.TrimPrefix(path, "/")
	if file, err := root.OpenFile(name, unix.O_PATH, 0); err == nil {
		return file, nil
	}
	if directory {
		if err := root.MkdirAll(name, 0o755); err != nil {
			return nil, err
		}
		return root.Open(name)
	}
	if err := root.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return nil, err
	}
	return root.OpenFile(name, os.O_CREATE, 0o600)
}

func pathOf(file *os.File) string { return fmt.Sprint("/proc/self/fd/", file.Fd()) }
