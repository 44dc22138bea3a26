package audit

import (
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"
)

// sighting is a path as the walk found it.
type sighting struct {
	name string
	at   stamp
}

// comparison sets the tree against the manifest, before any ignore rule.
type comparison struct {
	// present and intact run beside the manifest's files. A present one has its
	// content and executable bit; an intact one has not even been touched.
	present, intact []bool
	// added holds what the manifest lacks; a new directory is not entered.
	added []sighting
	// altered paths have another kind or content, touched ones another stamp only.
	altered, touched []sighting
	// dirModes holds the proper mode of each directory that has another.
	dirModes map[string]uint32
	// unreadable lists the directories that had their owner's access taken away.
	unreadable []string
}

func (w *Workspace) compare(ctx context.Context) (*comparison, error) {
	found := &comparison{
		present: make([]bool, len(w.base.Files)), intact: make([]bool, len(w.base.Files)),
		dirModes: map[string]uint32{},
	}
	var mutex sync.Mutex
	note := func(list *[]sighting, name string, at stamp) {
		mutex.Lock()
		defer mutex.Unlock()
		*list = append(*list, sighting{name, at})
	}
	checkDir := func(name string, at stamp, proper uint32) error {
		if at.Mode == proper {
			return nil
		}
		mutex.Lock()
		defer mutex.Unlock()
		found.dirModes[name] = proper
		if at.Mode&0o500 == 0o500 {
			return nil
		}
		// What lies inside still has to be audited.
		found.unreadable = append(found.unreadable, name)
		return chmod(filepath.Join(w.Tree, name), proper)
	}

	top, err := lstat(w.Tree)
	if err == nil && top.isDir() {
		err = checkDir(".", top, w.base.Top)
	}
	if err != nil {
		return nil, err
	}
	return found, walk(ctx, w.Tree, []string{""}, nil, func(name string, at stamp) (bool, error) {
		i, known := w.base.index[name]
		if !known || at.isDir() != w.base.Files[i].Stamp.isDir() {
			note(&found.added, name, at)
			return false, nil
		}
		old := &w.base.Files[i]
		switch {
		case at.isDir():
			found.present[i], found.intact[i] = true, true
			return true, checkDir(name, at, old.Stamp.Mode)
		case at == old.Stamp && (w.base.Stamped || w.sameContent(old, at)):
			found.present[i], found.intact[i] = true, true
		case w.sameContent(old, at):
			found.present[i] = true
			note(&found.touched, name, at)
		default:
			note(&found.altered, name, at)
		}
		return false, nil
	}, func(_ string, err error) error { return err })
}

func (w *Workspace) sameContent(old *file, at stamp) bool {
	if !at.sameKind(old.Stamp) || at.Size != old.Stamp.Size || at.Mode&0o400 == 0 {
		return false
	}
	if old.Sum != "" {
		sum, err := digest(sha256.New(), w.Tree, old.Path, at)
		return err == nil && sum == old.Sum
	}
	blob := sha1.New()
	if len(old.ID) == 2*sha256.Size {
		blob = sha256.New()
	}
	_, _ = fmt.Fprintf(blob, "blob %d\x00", at.Size)
	id, err := digest(blob, w.Tree, old.Path, at)
	return err == nil && hex.EncodeToString([]byte(id)) == old.ID
}

func chmod(name string, mode uint32) error {
	return os.NewSyscallError("chmod "+name, unix.Chmod(name, mode&0o7777))
}
