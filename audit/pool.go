package audit

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"

	"litectrl/internal/disk"
)

// poolSize bounds the released workspaces that are kept for one repository.
const poolSize = 2

// Take makes a released workspace from the pool this one, if there is any.
// A rename has one winner, so the pool needs no lock.
func (w *Workspace) Take(pool string) {
	for slot := range poolSize {
		if disk.Exists(w.Home) || os.Rename(filepath.Join(pool, strconv.Itoa(slot)), w.Home) == nil {
			return
		}
	}
}

// Release moves the workspace to the pool, or removes it when that is full.
// Nothing here is trusted later: Checkout proves each file that it keeps.
func (w *Workspace) Release(pool string) error {
	if w.base != nil {
		errs := []error{w.Unseal(), os.MkdirAll(pool, 0o700)}
		if w.last != nil && w.last.found != nil {
			errs = append(errs, w.removeChanged(w.last.found))
		}
		for slot := 0; slot < poolSize && errors.Join(errs...) == nil; slot++ {
			if os.Rename(w.Home, filepath.Join(pool, strconv.Itoa(slot))) == nil {
				return nil
			}
		}
	}
	return w.Remove()
}
