package audit_test

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// No two names differ only in case or Unicode form, which macOS would merge.
// None ends in a space: git 2.39 cannot apply its own patch below such a directory.
var names = []string{
	"a", "a.b", "a-b", "b", "src", "main.go", "with space", " leading", "tab\there", "line\nbreak", `quo"te`, `back\slash`,
	"-rf", "*", "[id]", ":(glob)x", "#hash", "!bang", "日本語", ".hidden", "build", "out.log",
}

// editor makes random changes to a directory. It leaves .gitignore alone.
type editor struct {
	t    *testing.T
	rand *rand.Rand
	root string
	// touched lists each path, with all below it, that a change has reached.
	touched []string
}

func pick[T any](r *rand.Rand, items []T) T { return items[r.IntN(len(items))] }

func (e *editor) grow(count int) {
	for range count {
		e.create(e.freeName(e.directory()))
	}
}

func (e *editor) change(count int) {
	changes := []func(){
		func() { e.grow(1) }, e.edit, e.editKeepingSizeAndTime, e.rewrite, e.chmod,
		e.remove, e.rename, e.move, e.swap, e.addIgnored, e.addEmptyDirectory,
	}
	for range count {
		pick(e.rand, changes)()
	}
}

func (e *editor) touch(name string) string {
	e.touched = append(e.touched, name)
	return filepath.Join(e.root, name)
}

func (e *editor) matching(wanted func(fs.FileMode) bool) []string {
	found := readTree(e.t, e.root)
	return slices.DeleteFunc(found.names(), func(name string) bool { return name == ".gitignore" || !wanted(found[name].Mode) })
}

func (e *editor) directory() string {
	return pick(e.rand, append(e.matching(fs.FileMode.IsDir), "."))
}

// existing picks a path of the wanted kind, after adding one if there is none.
func (e *editor) existing(wanted func(fs.FileMode) bool) string {
	for {
		if found := e.matching(wanted); len(found) > 0 {
			return pick(e.rand, found)
		}
		e.grow(1)
	}
}

func anyKind(fs.FileMode) bool { return true }

func (e *editor) freeName(dir string) string {
	for name := path.Join(dir, pick(e.rand, names)); ; name += "_" {
		if _, err := os.Lstat(filepath.Join(e.root, name)); err != nil {
			return name
		}
	}
}

func (e *editor) bytes() []byte {
	var content []byte
	format := pick(e.rand, []string{"line %d\n", "crlf %d\r\n", "trailing space %d \n", "no line end %d", "\x00\xff%c"})
	for range e.rand.IntN(8) {
		content = fmt.Appendf(content, format, e.rand.IntN(1000))
	}
	return content
}

func (e *editor) create(name string) {
	switch file := e.touch(name); e.rand.IntN(6) {
	case 0:
		// Climbing no higher than the root keeps every chain of links inside.
		up := strings.Repeat("../", e.rand.IntN(strings.Count(name, "/")+1))
		require.NoError(e.t, os.Symlink(up+pick(e.rand, names), file))
	case 1, 2:
		require.NoError(e.t, os.Mkdir(file, 0o777))
		e.create(e.freeName(name))
	default:
		require.NoError(e.t, os.WriteFile(file, e.bytes(), pick(e.rand, []fs.FileMode{0o666, 0o666, 0o777})))
	}
}

// alter writes a file in place and restores its time of modification.
func (e *editor) alter(with func([]byte) []byte) {
	file := e.touch(e.existing(fs.FileMode.IsRegular))
	info, err := os.Stat(file)
	require.NoError(e.t, err)
	content, err := os.ReadFile(file)
	require.NoError(e.t, err)
	require.NoError(e.t, os.WriteFile(file, with(content), 0))
	require.NoError(e.t, os.Chtimes(file, time.Time{}, info.ModTime()))
}

func (e *editor) edit() {
	require.NoError(e.t, os.WriteFile(e.touch(e.existing(fs.FileMode.IsRegular)), e.bytes(), 0))
}

func (e *editor) editKeepingSizeAndTime() {
	e.alter(func(content []byte) []byte {
		if len(content) > 0 {
			content[e.rand.IntN(len(content))]++
		}
		return content
	})
}

// rewrite changes a file's stamp and nothing else, which is no change.
func (e *editor) rewrite() { e.alter(slices.Clone) }

func (e *editor) chmod() {
	name := e.existing(func(mode fs.FileMode) bool { return mode.IsRegular() || mode.IsDir() })
	modes := []fs.FileMode{0o644, 0o755, 0o600, 0o700, 0o654}
	if readTree(e.t, e.root)[name].Mode.IsDir() {
		modes = []fs.FileMode{0o700, 0o777}
	}
	require.NoError(e.t, os.Chmod(e.touch(name), pick(e.rand, modes)))
}

func (e *editor) remove() { require.NoError(e.t, os.RemoveAll(e.touch(e.existing(anyKind)))) }

// rename keeps the depth, so that symlinks which climb stay inside.
func (e *editor) rename() {
	name := e.existing(anyKind)
	require.NoError(e.t, os.Rename(e.touch(name), e.touch(e.freeName(path.Dir(name)))))
}

func (e *editor) move() {
	name := e.existing(fs.FileMode.IsRegular)
	require.NoError(e.t, os.Rename(e.touch(name), e.touch(e.freeName(e.directory()))))
}

func (e *editor) swap() {
	name := e.existing(anyKind)
	require.NoError(e.t, os.RemoveAll(e.touch(name)))
	e.create(name)
}

func (e *editor) addIgnored() {
	if name := e.freeName(e.directory()) + ".log"; readTree(e.t, e.root)[name] == (node{}) {
		e.create(name)
	}
}

func (e *editor) addEmptyDirectory() {
	require.NoError(e.t, os.Mkdir(e.touch(e.freeName(e.directory())), 0o777))
}
