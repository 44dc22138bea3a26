package audit_test

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// ignoreRules is the .gitignore of every commit. ignored restates it, so that
// the oracle asks neither git nor the audit.
const ignoreRules = "*.log\nbuild/\n"

func ignored(name string) bool {
	return strings.Contains(name+"/", ".log/") || strings.Contains("/"+name, "/build/")
}

type node struct {
	Mode fs.FileMode
	// Content is a file's bytes or a symlink's target.
	Content string
}

// tree is the oracle's view of a directory: a plain walk that reads everything.
type tree map[string]node

func readTree(t *testing.T, root string) tree {
	t.Helper()
	found := tree{}
	require.NoError(t, filepath.Walk(root, func(file string, info fs.FileInfo, err error) error {
		name := strings.TrimPrefix(file, root+"/")
		switch {
		case err != nil || file == root:
			return err
		case name == ".git" && info.IsDir():
			return filepath.SkipDir
		case name == ".git":
		case info.IsDir():
			found[name] = node{Mode: info.Mode()}
		case info.Mode().IsRegular():
			content, err := os.ReadFile(file)
			found[name] = node{info.Mode(), string(content)}
			return err
		default:
			target, err := os.Readlink(file)
			found[name] = node{fs.ModeSymlink, target}
			return err
		}
		return nil
	}))
	return found
}

// content is what a patch on top of base should hold: no directories, nothing
// ignored at a path that base lacks, and only the owner's executable bit.
func (tr tree) content(base tree) tree {
	kept := tree{}
	for name, found := range tr {
		if old, known := base[name]; !found.Mode.IsDir() && (known && !old.Mode.IsDir() || !ignored(name)) {
			kept[name] = node{found.Mode & (fs.ModeSymlink | 0o100), found.Content}
		}
	}
	return kept
}

// differences lists, sorted, the paths at which two trees differ.
func differences(a, b tree) []string {
	names := []string{}
	for _, name := range slices.Concat(a.names(), b.names()) {
		before, inA := a[name]
		after, inB := b[name]
		if inA != inB || before != after {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (tr tree) names() []string { return slices.Sorted(maps.Keys(tr)) }

func within(name string, tops []string) bool {
	return slices.ContainsFunc(tops, func(top string) bool { return strings.HasPrefix(name+"/", top+"/") })
}
