package git

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"litectrl/internal/disk"
)

// StandIn describes the repository that commands get as the workspace's .git.
// It borrows the user's objects and copies their refs, and is theirs to write.
// Once a command has had it, litectrl never runs git in it.
type StandIn struct {
	Dir  string
	Base *Commit
	// Commit lists the paths whose content in the tree is committed on top of the base.
	Commit []string
	// Refresh lists files of the base that were written again since the checkout.
	Refresh []string
	// Visible returns the path at which commands see one of Stores.
	Visible func(store string) string
}

// Stores lists the directories that a stand-in borrows from: those of objects,
// and those of Git LFS, which it finds beside them.
func (p *Private) Stores() []string {
	stores := slices.Clone(p.stores)
	for _, store := range p.stores {
		if large := filepath.Join(filepath.Dir(store), "lfs", "objects"); disk.Exists(large) {
			stores = append(stores, large)
		}
	}
	return stores
}

// SubmoduleLinks returns the .git file that each submodule needs, by its path in the tree.
func (c *Commit) SubmoduleLinks() map[string]string {
	links := map[string]string{}
	for i, submodule := range c.Submodules {
		up := strings.Repeat("../", 1+strings.Count(submodule.Path, "/"))
		links[path.Join(submodule.Path, ".git")] = fmt.Sprintf("gitdir: %s.git/modules/%d\n", up, i)
	}
	return links
}

// WriteStandIn replaces the stand-in.
func (p *Private) WriteStandIn(ctx context.Context, s StandIn) error {
	if err := disk.Empty(s.Dir); err != nil {
		return err
	}
	err := p.writeRepository(ctx, s.Dir, p.repo, s.Visible, func(git caller) (string, error) {
		if err := p.copyIndex(filepath.Join(s.Dir, "index")); err != nil {
			return "", err
		}
		return commitPatch(ctx, git, s)
	})
	for i := 0; err == nil && i < len(s.Base.Submodules); i++ {
		submodule := s.Base.Submodules[i]
		err = p.writeRepository(ctx, filepath.Join(s.Dir, "modules", fmt.Sprint(i)), submodule.repo, s.Visible, func(git caller) (string, error) {
			_, err := git.run(ctx, nil, "read-tree", submodule.ID)
			return submodule.ID, err
		})
	}
	return err
}

// writeRepository writes one repository. Fill writes its index and returns its HEAD.
func (p *Private) writeRepository(ctx context.Context, dir string, source *Repo, visible func(string) string, fill func(caller) (string, error)) error {
	refs, err := source.packedRefs(ctx)
	if err != nil {
		return err
	}
	write := func(name, content string) error {
		return os.WriteFile(filepath.Join(dir, name), []byte(content), 0o666)
	}
	config := "[core]\nrepositoryformatversion = 0\n"
	if p.repo.objectFormat != "sha1" {
		config = "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = " + p.repo.objectFormat + "\n"
	}
	config += "[core]\nbare = false\n[gc]\nauto = 0\n[maintenance]\nauto = false\n[submodule]\nactive = .\n"
	if p.lfs {
		config += "[filter \"lfs\"]\nprocess = git-lfs filter-process\nrequired = true\n"
	}
	var errs []error
	for _, name := range []string{"objects/info", "refs", "hooks", "info"} {
		errs = append(errs, os.MkdirAll(filepath.Join(dir, name), 0o777))
	}
	if shallow, err := os.ReadFile(filepath.Join(source.Common, "shallow")); err == nil {
		errs = append(errs, write("shallow", string(shallow)))
	}
	errs = append(errs, write("config", config), write("HEAD", "ref: refs/heads/unborn\n"), write("packed-refs", refs),
		write("objects/info/alternates", strings.Join(p.stores, "\n")+"\n"))
	if err := errors.Join(errs...); err != nil {
		return err
	}
	head, err := fill(p.git("core.safecrlf=false").with("GIT_DIR=" + dir))
	if err != nil {
		return err
	}
	var alternates strings.Builder
	for _, store := range p.stores {
		alternates.WriteString(visible(store) + "\n")
	}
	return errors.Join(write("HEAD", head+"\n"), write("objects/info/alternates", alternates.String()))
}

func commitPatch(ctx context.Context, git caller, s StandIn) (string, error) {
	// When git writes an index, it first hashes each file that is as new as the old index. The audit has
	// vouched for those, so the index looks newer meanwhile. Commands get it with its true time.
	index := filepath.Join(s.Dir, "index")
	written, err := os.Stat(index)
	if err != nil {
		return "", err
	}
	date := func(at time.Time) { _ = os.Chtimes(index, at, at) }
	defer date(written.ModTime())
	// An edit that keeps a file's size, made in the second of its checkout, would then pass
	// for no change. So git forgets the status of each file that was written since.
	var stale []Entry
	for _, name := range slices.Concat(s.Commit, s.Refresh) {
		if entry, known := s.Base.Lookup(name); known && !entry.Nested {
			stale = append(stale, entry)
		}
	}
	date(time.Now().Add(time.Hour))
	if err := setEntries(ctx, git, stale); err != nil {
		return "", err
	}
	date(time.Now().Add(time.Hour))
	if err := addPaths(ctx, git, s.Commit); err != nil {
		return "", err
	}
	if len(s.Refresh) > 0 {
		date(time.Now().Add(time.Hour))
		_, err = git.run(ctx, nil, "update-index", "-q", "--refresh")
	}
	if err != nil || len(s.Commit) == 0 {
		return s.Base.ID, err
	}
	date(time.Now().Add(time.Hour))
	tree, err := git.line(ctx, "write-tree")
	if err != nil {
		return "", err
	}
	return git.with("GIT_AUTHOR_NAME=litectrl", "GIT_AUTHOR_EMAIL=litectrl@localhost", "GIT_COMMITTER_NAME=litectrl", "GIT_COMMITTER_EMAIL=litectrl@localhost").
		line(ctx, "commit-tree", "-p", s.Base.ID, "-m", "Apply the patch", tree)
}

// packedRefs returns the repository's refs as a packed-refs file, without the
// stash and replacements. They are read once, so all commands of a run see the same.
func (r *Repo) packedRefs(ctx context.Context) (string, error) {
	if r.refs == nil {
		listed, err := r.git().run(ctx, nil, "for-each-ref", "--format=%(objectname) %(refname)")
		if err != nil {
			return "", err
		}
		r.refs = new(strings.Builder)
		for line := range strings.Lines(listed) {
			if !strings.HasSuffix(line, " refs/stash\n") && !strings.Contains(line, " refs/replace/") {
				r.refs.WriteString(line)
			}
		}
	}
	return r.refs.String(), nil
}
