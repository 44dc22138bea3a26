package workspace

import (
	"context"
	"crypto/sha256"
	"fmt"
	"path"
	"regexp"
	"runtime"
	"slices"

	"litectrl/internal/git"
)

const importsC = `^[[:space:]]*(import[[:space:](]*)?"C"[[:space:])]*(/[/*].*)?$`

var cExtensions = []string{".h", ".hh", ".hpp", ".hxx", ".inc", ".c", ".cc", ".cpp", ".cxx"}

var systemSuffix = regexp.MustCompile(`_(darwin|linux|windows|freebsd|netbsd|openbsd|solaris|aix|android|ios)(_(amd64|arm64|arm|386))?\.\w+$`)

// forAnotherSystem reports whether a file's name keeps Go from building it here.
func forAnotherSystem(name string) bool {
	match := systemSuffix.FindStringSubmatch(name)
	return match != nil && match[1] != runtime.GOOS
}

// cgoKey stands for the files of a Go project that cgo may read, or is "". Go's compile cache misses a change
// outside the package, so this joins its keys. In a project that uses cgo itself, any file may be the source
// of a header or a library. In another, only C files count, which the cgo of a dependency may include.
func (w *Workspace) cgoKey(ctx context.Context) (string, error) {
	if !slices.ContainsFunc(w.Base.Entries, func(entry git.Entry) bool { return path.Base(entry.Path) == "go.mod" }) {
		return "", nil
	}
	if w.usesCgo == nil {
		found, err := w.Grep(ctx, importsC, ":(glob)**/*.go", ":(glob,exclude)**/vendor/**", ":(glob,exclude)**/testdata/**")
		if err != nil {
			return "", err
		}
		w.usesCgo = new(len(slices.DeleteFunc(found, forAnotherSystem)) > 0)
	}
	counts := func(name string) bool {
		return *w.usesCgo || slices.Contains(cExtensions, path.Ext(name)) && !forAnotherSystem(name)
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
	if inputs == nil {
		return "", nil
	}
	return fmt.Sprintf("h%.8x", sha256.Sum256(inputs)), nil
}
