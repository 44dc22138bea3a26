package git

import (
	"context"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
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

// Rewrite writes every file outside submodules again, as a clone would once the changed paths are committed.
func (p *Private) Rewrite(ctx context.Context, commit *Commit, changed []string) error {
	git, err := p.scratchIndex(ctx, p.git("core.safecrlf=false"), commit.byRepository(commit.Entries)[""])
	if err == nil {
		err = addPaths(ctx, git, changed)
	}
	if err != nil {
		return err
	}
	// Git skips the files whose status it knows, so the entries move to an index that knows none.
	entries, err := git.entries(ctx, "ls-files", "-z", "--stage")
	if err != nil {
		return err
	}
	if git, err = p.scratchIndex(ctx, p.writer(), slices.Collect(maps.Values(entries))); err == nil {
		_, err = git.run(ctx, nil, "checkout-index", "--force", "--all")
	}
	return err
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
