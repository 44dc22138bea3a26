package git

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"litectrl/internal/disk"
)

// Private is a git directory that the workspace cannot reach. It borrows the
// user's objects and none of their settings, refs, hooks or remotes.
type Private struct {
	Dir  string
	Tree string
	// lfs turns the Git LFS filter on for what is written into the tree.
	lfs  bool
	repo *Repo
	// stores lists the object directories that are borrowed.
	stores []string
}

// Init makes the directory borrow from repo. Of an earlier use it keeps only the index.
func (p *Private) Init(repo *Repo) error {
	p.repo, p.stores = repo, nil
	entries, _ := os.ReadDir(p.Dir)
	for _, entry := range entries {
		if entry.Name() != "index" {
			if err := disk.RemoveAll(filepath.Join(p.Dir, entry.Name())); err != nil {
				return err
			}
		}
	}
	if err := errors.Join(os.MkdirAll(filepath.Join(p.Dir, "objects", "info"), 0o700), repo.writeSkeleton(p.Dir, false)); err != nil {
		return err
	}
	return p.borrow(repo)
}

// borrow adds a repository's objects. Git LFS finds its store beside them.
func (p *Private) borrow(repo *Repo) error {
	p.stores = withAlternates(p.stores, filepath.Join(repo.Common, "objects"))
	alternates, err := os.OpenFile(filepath.Join(p.Dir, "objects", "info", "alternates"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = alternates.WriteString(filepath.Join(repo.Common, "objects") + "\n")
	return errors.Join(err, alternates.Close())
}

// withAlternates adds an object directory to stores, and those that it borrows from.
func withAlternates(stores []string, store string) []string {
	store = disk.Resolve(store)
	if slices.Contains(stores, store) || !disk.Exists(store) {
		return stores
	}
	stores = append(stores, store)
	listed, _ := os.ReadFile(filepath.Join(store, "info", "alternates"))
	for other := range strings.SplitSeq(string(listed), "\n") {
		if !filepath.IsAbs(other) {
			other = filepath.Join(store, other)
		}
		stores = withAlternates(stores, other)
	}
	return stores
}

func (p *Private) git(settings ...string) caller {
	settings = append(settings,
		"core.excludesFile=/dev/null", "core.attributesFile=/dev/null", "core.protectNTFS=false", "core.fsync=none",
		"checkout.workers="+strconv.Itoa(min(8, runtime.GOMAXPROCS(0))))
	env := []string{"GIT_DIR=" + p.Dir, "GIT_WORK_TREE=" + p.Tree, "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1"}
	return caller{dir: p.Tree, env: append(env, configVariables(settings)...)}
}

// writer is git for the calls that write files. The address that is no
// repository keeps Git LFS from fetching, whatever .lfsconfig says.
func (p *Private) writer() caller {
	if !p.lfs {
		return p.git()
	}
	settings := []string{"filter.lfs.process=git-lfs filter-process", "filter.lfs.required=true", "lfs.url=file:///dev/null", "lfs.fetchinclude=", "lfs.fetchexclude=", "lfs.skipdownloaderrors=false"}
	if p.repo.lfsStorage != "" {
		settings = append(settings, "lfs.storage="+p.repo.lfsStorage)
	}
	return p.git(settings...)
}

// scratchIndex returns git with a new index that holds just the entries. Its
// cost follows their number and not the size of the repository.
func (p *Private) scratchIndex(ctx context.Context, git caller, entries []Entry) (caller, error) {
	index := filepath.Join(p.Dir, "scratch-index")
	if err := errors.Join(os.RemoveAll(index), os.RemoveAll(index+".lock")); err != nil {
		return git, err
	}
	git = git.with("GIT_INDEX_FILE=" + index)
	return git, setEntries(ctx, git, entries)
}

// setEntries puts entries into the index. They have no file status, so git reads their files when it next compares them.
func setEntries(ctx context.Context, git caller, entries []Entry) error {
	if len(entries) == 0 {
		return nil
	}
	records := make([]string, len(entries))
	for i, entry := range entries {
		records[i] = entry.Mode + " " + entry.ID + "\t" + entry.Path
	}
	_, err := git.run(ctx, records, "update-index", "-z", "--index-info")
	return err
}

// linkIndex shares the index with a git that replaces an index and never writes into one.
func (p *Private) linkIndex(to string) error {
	if os.Link(filepath.Join(p.Dir, "index"), to) == nil {
		return nil
	}
	return p.copyIndex(to)
}

// copyIndex keeps the index's time, by which git knows what it must hash again.
func (p *Private) copyIndex(to string) error {
	from := filepath.Join(p.Dir, "index")
	info, err := os.Stat(from)
	if err != nil {
		return err
	}
	index, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return errors.Join(os.WriteFile(to, index, 0o666), os.Chtimes(to, info.ModTime(), info.ModTime()))
}
