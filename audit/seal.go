package audit

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"litectrl/internal/fault"
)

// Seal notes the content in which litectrl leaves the workspace, so that a later
// change shows. A workspace without a seal holds nothing worth keeping, except
// during a turn.
func (w *Workspace) Seal(ctx context.Context) error {
	if seal, _ := os.ReadFile(w.path(sealFile)); string(seal) == pinned {
		return nil
	}
	diff, err := w.Current(ctx)
	if err != nil {
		return errors.Join(err, w.Unseal())
	}
	return w.writeSeal(fingerprint(diff))
}

const pinned = "pinned"

// Pin makes the workspace count as edited, for it holds work that no patch does.
func (w *Workspace) Pin() error { return w.writeSeal(pinned) }

func (w *Workspace) writeSeal(seal string) error {
	name := w.path(sealFile)
	if err := os.WriteFile(name+".new", []byte(seal), 0o600); err != nil {
		return err
	}
	return os.Rename(name+".new", name)
}

// Unseal comes before litectrl, or what it starts, changes the workspace.
func (w *Workspace) Unseal() error { return os.RemoveAll(w.path(sealFile)) }

// Edited reports whether a sealed workspace has changed since.
func (w *Workspace) Edited(ctx context.Context) (bool, error) {
	seal, _ := os.ReadFile(w.path(sealFile))
	if len(seal) == 0 || w.base == nil {
		return false, nil
	}
	diff, err := w.Current(ctx)
	if err != nil {
		if fault.Is(err, fault.LimitExceeded) {
			return true, nil
		}
		return false, err
	}
	return fingerprint(diff) != string(seal), nil
}

// SetAsideAdditions moves new files from a sealed workspace into dir, if that
// makes it what it was when sealed. Sealed lists the paths that were changed then.
func (w *Workspace) SetAsideAdditions(ctx context.Context, sealed []string, dir string) (moved []string, err error) {
	seal, _ := os.ReadFile(w.path(sealFile))
	diff, err := w.Current(ctx)
	if err != nil {
		return nil, err
	}
	rest := diff.Only(func(name string) bool {
		_, changed := slices.BinarySearch(sealed, name)
		return changed || w.base.lookup(name) != nil
	})
	if fingerprint(rest) != string(seal) {
		return nil, nil
	}
	w.Invalidate()
	moved = diff.Since(rest)
	for _, name := range moved {
		to := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(to), 0o700), os.Rename(filepath.Join(w.Tree, name), to)); err != nil {
			return nil, err
		}
	}
	return moved, nil
}
