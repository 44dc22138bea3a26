package workspace

import (
	"context"
	"crypto/sha256"
	"fmt"
	"path"
	"regexp"
	"runtime"
	"slices"

	"litectrl/controller/sandbox"
	"litectrl/internal/git"
)

const (
	importsC     = `^[[:space:]]*(import[[:space:](]*)?"C"[[:space:])]*(/[/*].*)?$`
	includesPath = `^#include[[:space:]]+"[^"]*/`
)

var cExtensions = []string{".h", ".hh", ".hpp", ".hxx", ".inc", ".c", ".cc", ".cpp", ".cxx"}

var systemSuffix = regexp.MustCompile(`_(darwin|linux|windows|freebsd|netbsd|openbsd|solaris|aix|android|ios)(_(amd64|arm64|arm|386))?\.\w+$`)

// forAnotherSystem reports whether a file's name keeps Go from building it here.
func forAnotherSystem(name string) bool {
	match := systemSuffix.FindStringSubmatch(name)
	return match != nil && match[1] != runtime.GOOS
}

// goKey stands for the files of a Go project that cgo or the assembler may read. Go's compile cache
// misses a change outside the package. In a project that has such code itself, any file may be the source
// of a header or a library. In another, only C files count, which the cgo of a dependency may include.
func (w *Workspace) goKey(ctx context.Context) (key sandbox.GoKey, err error) {
	if !slices.ContainsFunc(w.Base.Entries, func(entry git.Entry) bool { return path.Base(entry.Path) == "go.mod" }) {
		return key, nil
	}
	if w.includers == nil {
		found, err := w.Grep(ctx, importsC+"|"+includesPath, ":(glob)**/*.go", ":(glob)**/*.s", ":(glob,exclude)**/vendor/**", ":(glob,exclude)**/testdata/**")
		if err != nil {
			return key, err
		}
		w.includers = new(slices.DeleteFunc(found, forAnotherSystem))
	}
	counts := func(name string) bool {
		return len(*w.includers) > 0 || slices.Contains(cExtensions, path.Ext(name)) && !forAnotherSystem(name)
	}
	var inputs []byte
	for _, entry := range w.Base.Entries {
		if counts(entry.Path) {
			inputs = append(inputs, entry.ID+entry.Path...)
		}
	}
	if slices.ContainsFunc(w.content.Paths(), counts) {
		inputs = append(inputs, w.patch.SHA256...)
	}
	if inputs != nil {
		key.Digest = fmt.Sprintf("h%.8x", sha256.Sum256(inputs))
	}
	key.Assembly = slices.ContainsFunc(*w.includers, func(name string) bool { return path.Ext(name) == ".s" })
	return key, nil
}
