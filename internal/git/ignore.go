package git

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"litectrl/internal/disk"
)

// Ignored returns those of the files and directories that the rules ignore.
// Rules map a .gitignore's path to its content. They are matched in a scratch
// tree, so that nothing in the workspace can mislead or hang git.
func (p *Private) Ignored(ctx context.Context, rules map[string][]byte, files, dirs []string) ([]string, error) {
	if len(rules) == 0 || len(files)+len(dirs) == 0 {
		return nil, nil
	}
	scratch := filepath.Join(p.Dir, "scratch-tree")
	errs := []error{disk.Empty(scratch)}
	for name, content := range rules {
		file := filepath.Join(scratch, name)
		errs = append(errs, os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, content, 0o600))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, fmt.Errorf("copy the ignore rules: %w", err)
	}
	for _, dir := range dirs {
		// This fails only where a rule file has the name, and then nothing is ignored.
		_ = os.MkdirAll(filepath.Join(scratch, dir), 0o700)
	}
	// "./" keeps a name such as ":(glob)x" from being read as a pathspec.
	names := slices.Concat(files, dirs)
	for i, name := range names {
		names[i] = "./" + name
	}
	ignored, err := p.git().inTree(scratch).records(ctx, names, "check-ignore", "--no-index", "-z", "--stdin")
	if failure, ok := errors.AsType[*Error](err); ok && failure.Code == 1 {
		return nil, nil
	}
	for i, name := range ignored {
		ignored[i] = strings.TrimPrefix(name, "./")
	}
	return ignored, err
}
