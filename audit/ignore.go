package audit

import (
	"bytes"
	"context"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"litectrl/internal/git"
)

// placeholders are the empty directories that Codex's sandbox mounts over, and
// that it leaves behind when it is killed.
var placeholders = []string{".codex", ".agents", ".aws"}

// additions sorts the paths that the base does not have.
type additions struct {
	// files are the changes; a nested .git is one, even as a directory.
	files []sighting
	// dirs were entered, unless they are unreadable.
	dirs, unreadable []string
	ignored          []string
}

// siftAdded applies the ignore rules. It asks twice, so that it never enters
// an ignored directory at the top of what is new, such as node_modules.
func (w *Workspace) siftAdded(ctx context.Context, found *comparison) (*additions, error) {
	added := &additions{}
	tops := slices.DeleteFunc(slices.Clone(found.added), func(seen sighting) bool {
		if !seen.at.isDir() || !slices.Contains(placeholders, seen.name) {
			return false
		}
		entries, err := os.ReadDir(filepath.Join(w.Tree, seen.name))
		return err == nil && len(entries) == 0
	})
	if len(tops) > maxNewPaths {
		return nil, exceeded("more than %d paths were added", maxNewPaths)
	}
	rules := w.currentRules(found, tops)
	tops, err := w.dropIgnored(ctx, tops, rules, added)
	if err != nil {
		return nil, err
	}

	var mutex sync.Mutex
	var files []sighting
	sort := func(name string, at stamp) (enter bool, err error) {
		cache := at.isDir() && (slices.Contains(w.output, name) || w.isCache(name))
		mutex.Lock()
		defer mutex.Unlock()
		switch {
		case len(files)+len(added.dirs) > maxNewPaths:
			return false, exceeded("more than %d paths were added", maxNewPaths)
		case !at.isDir() || strings.EqualFold(path.Base(name), ".git"):
			files = append(files, sighting{name, at})
		case cache:
			added.ignored = append(added.ignored, name)
		case at.Mode&0o500 != 0o500:
			added.unreadable = append(added.unreadable, name)
		default:
			added.dirs = append(added.dirs, name)
			return true, nil
		}
		return false, nil
	}
	for _, top := range tops {
		if _, err := sort(top.name, top.at); err != nil {
			return nil, err
		}
	}
	added.files, files = files, nil
	err = walk(ctx, w.Tree, slices.Clone(added.dirs), nil, sort, func(dir string, _ error) error {
		mutex.Lock()
		defer mutex.Unlock()
		added.unreadable = append(added.unreadable, dir)
		return nil
	})
	if err != nil {
		return nil, err
	}
	w.readRules(rules, files)
	files, err = w.dropIgnored(ctx, files, rules, added)
	added.files = append(added.files, files...)
	return added, err
}

// dropIgnored moves what both the base's rules and the current ones ignore
// from the sightings to added.ignored. So a new rule hides nothing.
func (w *Workspace) dropIgnored(ctx context.Context, sightings []sighting, current map[string][]byte, added *additions) ([]sighting, error) {
	ruleSets := []map[string][]byte{w.base.Ignores}
	if !maps.EqualFunc(current, w.base.Ignores, bytes.Equal) {
		ruleSets = append(ruleSets, current)
	}
	votes := map[string]int{}
	for round, rules := range ruleSets {
		var files, dirs []string
		for _, seen := range sightings {
			switch old := w.base.lookup(seen.name); {
			case votes[seen.name] < round || seen.name == ".git" || old != nil && old.Mode == git.ModeSubmodule:
			case seen.at.isDir():
				dirs = append(dirs, seen.name)
			default:
				files = append(files, seen.name)
			}
		}
		ignored, err := w.git.Ignored(ctx, rules, files, dirs)
		if err != nil {
			return nil, err
		}
		for _, name := range ignored {
			votes[name]++
		}
	}
	return slices.DeleteFunc(sightings, func(seen sighting) bool {
		ignored := votes[seen.name] == len(ruleSets)
		if ignored {
			added.ignored = append(added.ignored, seen.name)
		}
		return ignored
	}), nil
}

// currentRules returns the .gitignore files as they are now.
func (w *Workspace) currentRules(found *comparison, tops []sighting) map[string][]byte {
	rules := map[string][]byte{}
	for name, content := range w.base.Ignores {
		if found.present[w.base.index[name]] {
			rules[name] = content
		}
	}
	w.readRules(rules, slices.Concat(found.altered, tops))
	return rules
}

func (w *Workspace) readRules(rules map[string][]byte, sightings []sighting) {
	const largest = 16 << 20
	for _, seen := range sightings {
		if isIgnores(seen.name) && seen.at.isRegular() && seen.at.Size <= largest {
			rules[seen.name], _ = os.ReadFile(filepath.Join(w.Tree, seen.name))
		}
	}
}

// isCache reports whether a directory is tagged as a cache, as .pytest_cache
// and Cargo's target are. The tag's first line is fixed by its specification.
func (w *Workspace) isCache(dir string) bool {
	const signature = "Signature: 8a477f597d28d172789f06886806bc55"
	name := filepath.Join(w.Tree, dir, "CACHEDIR.TAG")
	if at, err := lstat(name); err != nil || !at.isRegular() {
		return false
	}
	tag, err := os.Open(name)
	if err != nil {
		return false
	}
	defer tag.Close()
	start, _ := io.ReadAll(io.LimitReader(tag, int64(len(signature))))
	return string(start) == signature
}
