package audit

import (
	"context"
	"io"
	"os"
	"path/filepath"

	"litectrl/internal/disk"
	"litectrl/internal/git"
)

// WritePatch stores the diff as a patch file, durably. It leaves out the
// changes that no patch can hold, all of which have a Defect.
func (w *Workspace) WritePatch(ctx context.Context, diff *Diff, name string) error {
	var old []git.Entry
	var deleted, present []string
	raw := false
	// Git reads attributes from the tree, and would wait on a FIFO for ever.
	drop := func(attributes string) {
		_ = os.Remove(filepath.Join(w.Tree, attributes))
		w.Invalidate()
	}
	for _, discarded := range diff.Discarded {
		if git.IsAttributes(discarded) {
			drop(discarded)
		}
	}
	for _, change := range diff.Changes {
		if git.IsAttributes(change.Path) {
			// New attributes must not decide what the patch shows.
			raw = true
			if !change.deleted && !change.at.isRegular() && !change.at.isSymlink() {
				drop(change.Path)
			}
		}
		if change.unpatchable {
			continue
		}
		if file := w.base.lookup(change.Path); file != nil && file.ID != "" {
			old = append(old, file.Entry)
		}
		if change.deleted {
			deleted = append(deleted, change.Path)
		} else {
			present = append(present, change.Path)
		}
	}
	write := func(raw bool) error {
		return disk.Write(name, func(out io.Writer) error {
			if len(deleted)+len(present) == 0 {
				return nil
			}
			return w.git.Diff(ctx, &limited{out, MaxPatchSize}, old, deleted, present, raw)
		})
	}
	// Content can also break an attribute of the base, such as its encoding.
	if err := write(raw); raw || !git.Failed(err) {
		return err
	}
	return write(true)
}

// Apply applies a patch file to the tree and returns the paths that it names.
// git.Failed tells a patch that does not apply from other errors.
func (w *Workspace) Apply(ctx context.Context, name string) ([]string, error) {
	if info, err := os.Stat(name); err != nil || info.Size() == 0 {
		return nil, err
	}
	if err := w.Unseal(); err != nil {
		return nil, err
	}
	w.Invalidate()
	return w.git.Apply(ctx, name)
}

// CopyPatch stores a given patch as a file, durably, within the size limit.
func CopyPatch(name string, patch io.Reader) error {
	return disk.Write(name, func(out io.Writer) error {
		_, err := io.Copy(&limited{out, MaxPatchSize}, patch)
		return err
	})
}

type limited struct {
	out  io.Writer
	left int
}

func (l *limited) Write(p []byte) (int, error) {
	l.left -= len(p)
	if l.left < 0 {
		return 0, exceeded("the patch is larger than the limit of %d MiB", MaxPatchSize>>20)
	}
	return l.out.Write(p)
}
