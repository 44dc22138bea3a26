package git

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"litectrl/internal/disk"
)

// IsAttributes reports whether git reads attributes from the path.
func IsAttributes(name string) bool { return path.Base(name) == ".gitattributes" }

// converting matches each attribute that acts on checkout, under our settings.
var converting = regexp.MustCompile(`crlf|ident|filter|encoding`)

func (p *Private) readAttributes(ctx context.Context, commit *Commit) error {
	for _, entry := range commit.Entries {
		if IsAttributes(entry.Path) && entry.Regular() {
			commit.Attributes = append(commit.Attributes, entry)
		}
	}
	rules, err := p.Contents(ctx, commit, commit.Attributes)
	for line := range strings.Lines(strings.Join(rules, "\n")) {
		if words := strings.Fields(line); len(words) > 0 && words[0][0] != '#' {
			commit.Converts = commit.Converts || converting.MatchString(line)
			p.lfs = p.lfs || slices.Contains(words, "filter=lfs")
		}
	}
	return err
}

// Checkout moves the index to the commit, and writes the missing files. The tree
// must have all others. Empty is set if it has none.
func (p *Private) Checkout(ctx context.Context, commit *Commit, missing []Entry, empty bool) (err error) {
	var own []string
	var nested []Entry
	for _, entry := range missing {
		if entry.Nested {
			nested = append(nested, entry)
		} else {
			own = append(own, entry.Path)
		}
	}
	// With -u, git would look at each file again that the audit has just vouched for.
	if empty {
		_, err = p.writer().run(ctx, nil, "read-tree", "--reset", "-u", commit.ID)
	} else if _, err = p.git().run(ctx, nil, "read-tree", "--reset", commit.ID); err == nil && len(own) > 0 {
		_, err = p.writer().run(ctx, own, "checkout-index", "--index", "-z", "--stdin")
	}
	if err != nil {
		return p.incomplete(err, commit.ID)
	}
	return p.Write(ctx, commit, nested)
}

// Write writes files of the commit into the tree, where none must be.
// Each submodule is a work tree of its own, which attributes from outside it do not reach.
func (p *Private) Write(ctx context.Context, commit *Commit, files []Entry) error {
	attributes := commit.byRepository(commit.Attributes)
	for dir, files := range commit.byRepository(files) {
		git, err := p.scratchIndex(ctx, p.writer().inTree(filepath.Join(p.Tree, dir)), slices.Concat(files, attributes[dir]))
		if err == nil {
			_, err = git.run(ctx, paths(files), "checkout-index", "-z", "--stdin")
		}
		if err != nil {
			return p.incomplete(err, commit.ID)
		}
	}
	return nil
}

// byRepository groups entries by the submodule that holds them, or under "", and makes their paths relative to it.
func (c *Commit) byRepository(entries []Entry) map[string][]Entry {
	groups := map[string][]Entry{}
	for _, entry := range entries {
		dir := ""
		for _, submodule := range c.Submodules {
			if entry.Nested && strings.HasPrefix(entry.Path, submodule.Path+"/") {
				dir = submodule.Path + "/"
			}
		}
		entry.Path = entry.Path[len(dir):]
		groups[dir] = append(groups[dir], entry)
	}
	return groups
}

func paths(entries []Entry) []string {
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Path
	}
	return names
}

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
