package audit

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/gob"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"litectrl/internal/disk"
	"litectrl/internal/git"
)

// manifest is the workspace as it was checked out: our own record, since git's
// view of a worktree can be changed from inside it.
type manifest struct {
	Files []file
	// Later is the number of files that follow a stored manifest.
	Later int
	// Ignores holds the content of each .gitignore.
	Ignores map[string][]byte
	// Link is the content of the .git file.
	Link string
	// Modes is the mode that new files got, which the umask decides.
	Modes uint32
	// Top is the mode of the workspace itself.
	Top uint32
	// Stamped is set when an equal stamp proves equal content.
	Stamped bool

	index map[string]int
}

// file is a file, symlink or directory. Git's fields are empty for what the
// commit does not list: plain directories and .git.
type file struct {
	git.Entry
	Stamp stamp
	// Sum is the SHA-256 of the content, or "" where the blob's id stands for it.
	Sum string
}

func (m *manifest) lookup(name string) *file {
	if i, ok := m.index[name]; ok {
		return &m.Files[i]
	}
	return nil
}

func (m *manifest) reindex() {
	m.index = make(map[string]int, len(m.Files))
	for i := range m.Files {
		m.index[m.Files[i].Path] = i
	}
}

func isIgnores(name string) bool { return path.Base(name) == ".gitignore" }

// record makes the manifest of a tree that holds the commit and nothing else.
// Kept are the files known to be right already, which are not looked at again.
func (w *Workspace) record(ctx context.Context, kept map[string]*file) (*manifest, error) {
	m := &manifest{Ignores: map[string][]byte{}, Link: w.repo.Link(w.Tree)}
	m.Files = make([]file, 0, len(w.Base.Entries)+len(w.Base.Entries)/8+1)
	for _, old := range kept {
		m.Files = append(m.Files, *old)
	}
	var mutex sync.Mutex
	err := walk(ctx, w.Tree, []string{""}, kept, func(name string, at stamp) (_ bool, err error) {
		found := file{Stamp: at}
		found.Entry, _ = w.Base.Lookup(name)
		if !at.isDir() && (found.ID == "" || w.Base.Converts) {
			found.Sum, err = digest(sha256.New(), w.Tree, name, at)
		}
		found.Path = cmp.Or(found.Path, name)
		mutex.Lock()
		defer mutex.Unlock()
		m.Files = append(m.Files, found)
		return at.isDir(), err
	}, func(_ string, err error) error { return err })
	var newest int64
	for i := 0; err == nil && i < len(m.Files); i++ {
		found := &m.Files[i]
		newest = max(newest, found.Stamp.Changed)
		if found.Stamp.isRegular() && isIgnores(found.Path) {
			m.Ignores[found.Path], err = os.ReadFile(filepath.Join(w.Tree, found.Path))
		}
	}
	if err != nil {
		return nil, err
	}
	m.reindex()
	for _, entry := range w.Base.Entries {
		// Where case does not matter, two entries can share one file.
		if m.lookup(entry.Path) == nil {
			if _, err := lstat(filepath.Join(w.Tree, entry.Path)); err != nil {
				return nil, fmt.Errorf("git did not check out %s: %w", entry.Path, err)
			}
		}
	}

	top, err := lstat(w.Tree)
	if err != nil {
		return nil, err
	}
	// A write within the same tick of the clock as the checkout would leave
	// the stamp as it is, so that tick has to pass.
	now, err := w.probe()
	for tries := 0; err == nil && now.Changed <= newest && tries < 50; tries++ {
		time.Sleep(time.Millisecond)
		now, err = w.probe()
	}
	m.Top, m.Modes, m.Stamped = top.Mode, now.Mode, now.Changed > newest && stampsHold(w.Tree)
	return m, err
}

// probe returns the stamp that a file created now gets.
func (w *Workspace) probe() (stamp, error) {
	name := w.path("probe")
	defer func() { _ = os.Remove(name) }()
	if err := os.WriteFile(name, nil, 0o777); err != nil {
		return stamp{}, err
	}
	return lstat(name)
}

// saveManifest writes the files in batches after the rest, since gob holds each value whole in memory.
func (w *Workspace) saveManifest() error {
	return disk.Write(w.path(manifestFile), func(out io.Writer) error {
		encoder, head := gob.NewEncoder(out), *w.base
		head.Files, head.Later = nil, len(w.base.Files)
		err := encoder.Encode(head)
		for batch := range slices.Chunk(w.base.Files, 256) {
			err = cmp.Or(err, encoder.Encode(batch))
		}
		return err
	})
}

// loadManifest returns nil unless a checkout was finished here.
func (w *Workspace) loadManifest() *manifest {
	in, err := os.Open(w.path(manifestFile))
	if err != nil || !disk.Exists(w.Tree) {
		return nil
	}
	defer in.Close()
	m, decoder := &manifest{}, gob.NewDecoder(bufio.NewReader(in))
	if decoder.Decode(m) != nil {
		return nil
	}
	m.Files = slices.Grow(m.Files, m.Later)
	for len(m.Files) < m.Later {
		batch := m.Files[len(m.Files):]
		if decoder.Decode(&batch) != nil {
			return nil
		}
		m.Files = append(m.Files, batch...)
	}
	m.reindex()
	return m
}
