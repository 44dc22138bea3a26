package audit

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// AcceptOutput returns the current diff, after it has taken each directory that is
// new since before and ignores itself for a tool's output, as husky's .husky/_ is.
// It is for the task's own commands: such a directory of the model's is a change.
func (w *Workspace) AcceptOutput(ctx context.Context, before *Diff) (*Diff, error) {
	now, err := w.Current(ctx)
	if err != nil {
		return nil, err
	}
	known, accepted := withParents(before.Paths()...), len(w.output)
	for _, change := range now.Changes {
		dir := parent(change.Path)
		if !isIgnores(change.Path) || !change.at.isRegular() || change.Defect != "" || dir == "" || known[dir] || w.base.lookup(dir) != nil {
			continue
		}
		rules, _ := os.ReadFile(filepath.Join(w.Tree, change.Path))
		if ignoresAll.Match(rules) {
			w.output = append(w.output, dir)
		}
	}
	if len(w.output) == accepted {
		return now, nil
	}
	if err := os.WriteFile(w.path(outputFile), []byte(strings.Join(w.output, "\x00")), 0o600); err != nil {
		return nil, err
	}
	w.Invalidate()
	return w.Current(ctx)
}

// ignoresAll matches a .gitignore whose last rule ignores everything.
var ignoresAll = regexp.MustCompile(`(^|\n)(/?\*\*?|\*\*/\*)\s*(\n#.*\s*)*$`)

func (w *Workspace) forgetOutput() error {
	w.output = nil
	return os.RemoveAll(w.path(outputFile))
}
