package workspace

import (
	"context"
	"crypto/sha256"
	"fmt"
	"path"
	"slices"

	"litectrl/internal/git"
)

const importsC = `^[[:space:]]*(import[[:space:](]*)?"C"[[:space:])]*(/[/*].*)?$`

var cExtensions = []string{".h", ".hh", ".hpp", ".hxx", ".inc", ".c", ".cc", ".cpp", ".cxx"}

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
		w.usesCgo = &found
	}
	counts := func(name string) bool { return *w.usesCgo || slices.Contains(cExtensions, path.Ext(name)) }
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
