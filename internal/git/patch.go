package git

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"litectrl/internal/disk"
	"litectrl/internal/fault"
)

// Diff writes the patch from the old entries to the present files of the tree.
// A raw patch holds their bytes as they are; otherwise attributes normalise
// them as a commit would. Either way an LFS file's content is in the patch.
func (p *Private) Diff(ctx context.Context, w io.Writer, old []Entry, deleted, present []string, raw bool) error {
	if raw {
		override := filepath.Join(p.Dir, "info", "attributes")
		defer func() { _ = os.Remove(override) }()
		if err := disk.WriteBytes(override, []byte("* -text -crlf -ident -filter !eol !working-tree-encoding !diff\n")); err != nil {
			return err
		}
	}
	git, err := p.scratchIndex(ctx, p.git("core.safecrlf=false"), old)
	if err != nil {
		return err
	}
	before, err := git.line(ctx, "write-tree")
	if err == nil {
		err = updateIndex(ctx, git, deleted, present)
	}
	if err != nil {
		return err
	}
	return git.stream(ctx, nil, w, "diff-index", "--cached", "--patch", "--binary", "--full-index", "--no-renames", before)
}

// addPaths gives the paths in the index the content that they have in the tree.
func addPaths(ctx context.Context, git caller, names []string) error {
	var gone, present []string
	for _, name := range names {
		file := filepath.Join(git.dir, name)
		if info, err := os.Lstat(file); err != nil || info.IsDir() || disk.Resolve(filepath.Dir(file)) != filepath.Dir(file) {
			gone = append(gone, name)
		} else {
			present = append(present, name)
		}
	}
	err := updateIndex(ctx, git, gone, present)
	if Failed(err) && !disk.Full(git.dir) {
		return fault.New(fault.ScopeViolation, "git cannot commit the changes: %v", err).WithHint("read the patch, and see whether its files fit their attributes")
	}
	return err
}

// updateIndex removes what is deleted first, since a file may take the place of a directory.
func updateIndex(ctx context.Context, git caller, deleted, present []string) (err error) {
	if len(deleted) > 0 {
		_, err = git.run(ctx, deleted, "update-index", "--force-remove", "-z", "--stdin")
	}
	if err == nil && len(present) > 0 {
		_, err = git.run(ctx, present, "update-index", "--add", "--replace", "-z", "--stdin")
	}
	return err
}

// Apply applies a patch file to the tree, as "git apply" does for the user,
// and returns the paths that it names.
func (p *Private) Apply(ctx context.Context, patch string) ([]string, error) {
	records, err := p.writer().records(ctx, nil, "apply", "--whitespace=nowarn", "--numstat", "-z", "--apply", patch)
	var names []string
	for _, stat := range parseStats(records) {
		names = append(names, stat.Path)
	}
	return names, err
}

// Stat counts the lines that a patch adds to and removes from a file.
type Stat struct {
	Path           string
	Added, Removed int
	Binary         bool
}

// PatchStats reads a patch file's statistics. It needs no repository.
func PatchStats(ctx context.Context, patch string) ([]Stat, error) {
	records, err := caller{dir: "/"}.with("GIT_DIR=/dev/null").records(ctx, nil, "apply", "--whitespace=nowarn", "--numstat", "-z", patch)
	return parseStats(records), err
}

// parseStats reads "ADDED\tREMOVED\tPATH" records, which have "-" for a binary file.
func parseStats(records []string) []Stat {
	var stats []Stat
	for _, record := range records {
		if fields := strings.SplitN(record, "\t", 3); len(fields) == 3 {
			added, err := strconv.Atoi(fields[0])
			removed, _ := strconv.Atoi(fields[1])
			stats = append(stats, Stat{Path: fields[2], Added: added, Removed: removed, Binary: err != nil})
		}
	}
	return stats
}
