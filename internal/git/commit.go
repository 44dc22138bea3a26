package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"sort"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"litectrl/internal/disk"
	"litectrl/internal/fault"
)

// The modes of a tree's entries that are not regular files.
const (
	ModeSymlink   = "120000"
	ModeSubmodule = "160000"
)

// Entry is a file, symlink or submodule of a commit.
type Entry struct {
	Path, Mode, ID string
	// Nested is set for what lies inside a submodule.
	Nested bool
}

// Regular reports whether the entry is a regular file.
func (e Entry) Regular() bool { return e.Mode != ModeSymlink && e.Mode != ModeSubmodule }

// Commit lists a commit's content, with that of its submodules.
type Commit struct {
	ID string
	// Entries are sorted by path.
	Entries []Entry
	// Absent lists the submodules that the source never initialised. They stay empty.
	Absent []string
	// Submodules lists the others, each after the one that holds it.
	Submodules []Submodule
	// Attributes are the .gitattributes files.
	Attributes []Entry
	// Converts is set if an attribute may give a file other bytes than its blob's.
	Converts bool
}

// Submodule is a submodule of which the source has a clone.
type Submodule struct {
	Entry
	repo *Repo
}

// Lookup finds an entry by its path.
func (c *Commit) Lookup(path string) (Entry, bool) {
	if i, found := c.search(path); found {
		return c.Entries[i], true
	}
	return Entry{}, false
}

// Has reports whether the commit lists a path.
func (c *Commit) Has(path string) bool {
	_, found := c.search(path)
	return found
}

func (c *Commit) search(path string) (int, bool) {
	return sort.Find(len(c.Entries), func(i int) int { return strings.Compare(path, c.Entries[i].Path) })
}

// Under returns the entries whose path starts with prefix.
func (c *Commit) Under(prefix string) []Entry {
	from, _ := c.search(prefix)
	count := sort.Search(len(c.Entries)-from, func(i int) bool { return !strings.HasPrefix(c.Entries[from+i].Path, prefix) })
	return c.Entries[from : from+count]
}

// ReadCommit lists the commit with the given full id.
func (p *Private) ReadCommit(ctx context.Context, id string) (*Commit, error) {
	var kind string
	var entries []Entry
	var kindErr, listErr error
	var both errgroup.Group
	both.Go(func() error {
		kind, kindErr = p.git().line(ctx, "cat-file", "-t", id)
		return nil
	})
	entries, listErr = p.list(ctx, id, "")
	_ = both.Wait()

	switch {
	case Failed(kindErr) || (len(id) == 64) != (p.repo.objectFormat == "sha256"):
		return nil, fault.New(fault.BaseNotFound, "commit %s is not in %s", id, p.repo.Dir()).
			WithHint("check base_sha and --repo, or fetch it first: %s", p.repo.Command("fetch", "origin", id))
	case kindErr != nil:
		return nil, kindErr
	case kind != "commit":
		return nil, fault.New(fault.BaseNotFound, "%s is a %s, not a commit", id, kind).
			WithHint("use a commit's id; for a tag that is the output of %s", p.repo.Command("rev-parse", id+"^{commit}"))
	case listErr != nil:
		return nil, p.incomplete(listErr, id)
	}
	commit := &Commit{ID: id, Entries: entries}
	if err := p.addSubmodules(ctx, commit, p.repo, id, "", entries); err != nil {
		return nil, err
	}
	slices.SortFunc(commit.Entries, func(a, b Entry) int { return strings.Compare(a.Path, b.Path) })
	return commit, p.readAttributes(ctx, commit)
}

// list parses "MODE TYPE ID\tPATH" records.
func (p *Private) list(ctx context.Context, id, prefix string) ([]Entry, error) {
	records, err := p.git().records(ctx, nil, "ls-tree", "-r", "-z", "--full-tree", id)
	if err != nil {
		return nil, err
	}
	entries := make([]Entry, len(records))
	for i, record := range records {
		head, name, _ := strings.Cut(record, "\t")
		entries[i] = Entry{Path: prefix + name, Mode: head[:6], ID: head[len(head)-len(id):], Nested: prefix != ""}
		if !filepath.IsLocal(name) || path.Clean(name) != name {
			return nil, fault.New(fault.RepoUnusable, "commit %s holds the unsafe path %q", id, name).WithHint("choose a commit that git can check out")
		}
	}
	return entries, nil
}

func (p *Private) addSubmodules(ctx context.Context, commit *Commit, parent *Repo, parentID, prefix string, entries []Entry) error {
	for _, entry := range entries {
		if entry.Mode != ModeSubmodule {
			continue
		}
		repo, err := p.findSubmodule(ctx, parent, parentID, strings.TrimPrefix(entry.Path, prefix))
		if err != nil {
			return err
		}
		if repo == nil {
			commit.Absent = append(commit.Absent, entry.Path)
			continue
		}
		if err := p.borrow(repo); err != nil {
			return err
		}
		nested, err := p.list(ctx, entry.ID, entry.Path+"/")
		if err != nil {
			return fault.Or(err, fault.New(fault.RepoUnusable, "submodule %s lacks commit %s", entry.Path, entry.ID).
				WithHint("fetch it: %s", repo.Command("fetch", "origin", entry.ID)))
		}
		commit.Entries, commit.Submodules = append(commit.Entries, nested...), append(commit.Submodules, Submodule{entry, repo})
		if err := p.addSubmodules(ctx, commit, repo, entry.ID, entry.Path+"/", nested); err != nil {
			return err
		}
	}
	return nil
}

// findSubmodule returns the clone that the source has of a submodule, or nil.
func (p *Private) findSubmodule(ctx context.Context, parent *Repo, parentID, dir string) (*Repo, error) {
	if parent.Top != "" && disk.Exists(filepath.Join(parent.Top, dir, ".git")) {
		return Open(ctx, filepath.Join(parent.Top, dir))
	}
	settings, err := p.git().records(ctx, nil, "config", "-z", "--list", "--blob", parentID+":.gitmodules")
	if err != nil && !Failed(err) {
		return nil, err
	}
	for _, setting := range settings {
		name, ok := strings.CutSuffix(strings.TrimPrefix(setting, "submodule."), ".path\n"+dir)
		for _, gitDir := range []string{parent.GitDir, parent.Common} {
			if clone := filepath.Join(gitDir, "modules", name); ok && filepath.IsLocal(name) && disk.Exists(filepath.Join(clone, "objects")) {
				return &Repo{GitDir: clone, Common: clone}, nil
			}
		}
	}
	return nil, nil
}

// Sizes returns the size of each entry's content.
func (p *Private) Sizes(ctx context.Context, commit *Commit, entries []Entry) ([]int, error) {
	out, err := p.batch(ctx, entries, "--batch-check=%(objectsize)")
	if err != nil {
		return nil, err
	}
	var sizes []int
	for line := range strings.Lines(out) {
		size, err := strconv.Atoi(strings.TrimSpace(line))
		if err != nil {
			return nil, p.incomplete(fmt.Errorf("object %s", strings.TrimSpace(line)), commit.ID)
		}
		sizes = append(sizes, size)
	}
	return sizes, nil
}

// Contents returns each entry's content, which git prints as "SIZE\nCONTENT\n".
func (p *Private) Contents(ctx context.Context, commit *Commit, entries []Entry) ([]string, error) {
	out, err := p.batch(ctx, entries, "--batch=%(objectsize)")
	if err != nil {
		return nil, err
	}
	var contents []string
	for range entries {
		head, rest, _ := strings.Cut(out, "\n")
		size, err := strconv.Atoi(head)
		if err != nil || size >= len(rest) {
			return nil, p.incomplete(fmt.Errorf("object %s", head), commit.ID)
		}
		contents, out = append(contents, rest[:size]), rest[size+1:]
	}
	return contents, nil
}

func (p *Private) batch(ctx context.Context, entries []Entry, format string) (string, error) {
	if len(entries) == 0 {
		return "", nil
	}
	var ids, out bytes.Buffer
	for _, entry := range entries {
		ids.WriteString(entry.ID + "\n")
	}
	err := p.git().stream(ctx, &ids, &out, "cat-file", format)
	return out.String(), err
}

// incomplete words a failure to read a commit's content, with the command that fixes it.
func (p *Private) incomplete(err error, commit string) error {
	if disk.Full(p.Dir) {
		return err
	}
	stop := fault.New(fault.RepoUnusable, "cannot read all of commit %s, and litectrl never fetches: %v", commit, err)
	switch {
	case p.repo.partial:
		stop.Hint = "this is a partial clone; fetch the commit's files: " + p.repo.Command("archive", "-o", "/dev/null", commit)
	case p.lfs:
		stop.Hint = "with git-lfs on PATH, fetch the large files: " + p.repo.Command("lfs", "fetch", "origin", commit)
	default:
		stop.Hint = "look for damage: " + p.repo.Command("fsck")
	}
	return fault.Or(err, stop)
}

// Grep lists the files of the commit and its submodules, as "COMMIT:PATH", that the
// pathspecs select and in which a line matches the extended regular expression.
func (p *Private) Grep(ctx context.Context, commit *Commit, pattern string, pathspecs []string) ([]string, error) {
	args := []string{"grep", "--files-with-matches", "-z", "--text", "--extended-regexp", "-e", pattern, commit.ID}
	for _, submodule := range commit.Submodules {
		args = append(args, submodule.ID)
	}
	found, err := p.git().records(ctx, nil, slices.Concat(args, []string{"--"}, pathspecs)...)
	if failure, ok := errors.AsType[*Error](err); ok && failure.Code == 1 {
		return nil, nil
	}
	return found, err
}
