package git

import (
	"context"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"litectrl/internal/disk"
)

// Change replaces one path's entry. The zero Entry stands for no file.
type Change struct {
	Path     string
	Old, New Entry
}

// Merge is a patch, merged three-way onto another commit than its own. It is
// merged path by path: a rename, on either side, is a deletion and an addition.
type Merge struct {
	// Changes lead from that commit to the result, sorted by path.
	Changes []Change
	// Conflicts are sorted. One that is also in Changes has conflict markers
	// there, and the others stay as the commit has them.
	Conflicts []string

	private *Private
	onto    *Commit
}

// MovePatch merges a patch that was made against the commit from onto another
// one. It writes the patch against onto, which is empty if that has all of it,
// or returns the paths that conflict and writes nothing. Failed tells a patch
// that does not apply to from.
func (r *Repo) MovePatch(ctx context.Context, scratchDir, patchFile, from, onto string, out io.Writer) (conflicts []string, err error) {
	if err := os.MkdirAll(scratchDir, 0o700); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(scratchDir, "merge-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	merge, err := r.Merge(ctx, dir, patchFile, from, onto)
	if err != nil {
		return nil, err
	}
	if len(merge.Conflicts) > 0 {
		return merge.Conflicts, nil
	}
	return nil, merge.diff(ctx, out)
}

// Merge merges a patch that was made against the commit from onto another one.
// It writes only into dir, which must hold nothing else and outlive the result.
func (r *Repo) Merge(ctx context.Context, dir, patchFile, from, onto string) (*Merge, error) {
	dir = disk.Resolve(dir)
	p := &Private{Dir: filepath.Join(dir, "git"), Tree: dir}
	if err := p.Init(r); err != nil {
		return nil, err
	}
	patched, err := p.readPatch(ctx, disk.Resolve(patchFile), from)
	if err != nil {
		return nil, err
	}
	ours, err := p.around(ctx, onto, ChangedPaths(patched))
	if err != nil {
		return nil, err
	}
	m := &Merge{private: p, onto: &Commit{ID: onto}}
	merged := maps.Clone(ours)
	for _, change := range patched {
		entry, clean, err := m.mergeEntry(ctx, change.Old, ours[change.Path], change.New)
		if err != nil {
			return nil, err
		}
		if !clean {
			m.Conflicts = append(m.Conflicts, change.Path)
		}
		merged[change.Path] = entry
	}
	for _, name := range fileAndDirectory(merged) {
		if ours[name] == (Entry{}) {
			delete(merged, name)
			m.Conflicts = append(m.Conflicts, name)
		}
	}
	slices.Sort(m.Conflicts)
	m.Changes, m.Conflicts = compare(ours, merged), slices.Compact(m.Conflicts)
	return m, nil
}

// readPatch applies a patch to its own commit, and returns what that changes.
func (p *Private) readPatch(ctx context.Context, patch, commit string) ([]Change, error) {
	if info, err := os.Stat(patch); err != nil || info.Size() == 0 {
		return nil, err
	}
	// Only the reversed patch names the source of a rename or a copy.
	var names []string
	for _, direction := range []string{"--no-reverse", "--reverse"} {
		records, err := p.git().records(ctx, nil, "apply", "--whitespace=nowarn", "--numstat", "-z", direction, patch)
		if err != nil {
			return nil, err
		}
		for _, stat := range parseStats(records) {
			names = append(names, stat.Path)
		}
	}
	slices.Sort(names)
	before, err := p.lookup(ctx, commit, slices.Compact(names), "-r")
	if err != nil {
		return nil, err
	}
	git, err := p.scratchIndex(ctx, p.git(), slices.Collect(maps.Values(before)))
	if err != nil {
		return nil, err
	}
	if _, err := git.run(ctx, nil, "apply", "--whitespace=nowarn", "--cached", patch); err != nil {
		return nil, err
	}
	after, err := git.entries(ctx, "ls-files", "-z", "--stage")
	return compare(before, after), err
}

// around returns the commit's files that are, lie below or lie above the names.
func (p *Private) around(ctx context.Context, commit string, names []string) (map[string]Entry, error) {
	var dirs []string
	for _, name := range names {
		dirs = append(dirs, Parents(name)...)
	}
	slices.Sort(dirs)
	above, err := p.lookup(ctx, commit, slices.Compact(dirs))
	if err != nil {
		return nil, err
	}
	below, err := p.lookup(ctx, commit, names, "-r")
	if err != nil {
		return nil, err
	}
	maps.Copy(below, above)
	return below, nil
}

// lookup lists the named part of a commit, in calls short enough for any system.
func (p *Private) lookup(ctx context.Context, commit string, names []string, options ...string) (map[string]Entry, error) {
	found := map[string]Entry{}
	for chunk := range slices.Chunk(names, 200) {
		entries, err := p.git().with("GIT_LITERAL_PATHSPECS=1").entries(ctx, slices.Concat([]string{"ls-tree", "-z"}, options, []string{"--", commit}, chunk)...)
		if Failed(err) {
			return nil, p.incomplete(err, commit)
		}
		if err != nil {
			return nil, err
		}
		maps.Copy(found, entries)
	}
	return found, nil
}

// entries reads ls-tree's "MODE TYPE ID\tPATH" or ls-files' "MODE ID STAGE\tPATH",
// and leaves directories out.
func (c caller) entries(ctx context.Context, args ...string) (map[string]Entry, error) {
	records, err := c.records(ctx, nil, args...)
	if err != nil {
		return nil, err
	}
	entries := map[string]Entry{}
	for _, record := range records {
		head, name, _ := strings.Cut(record, "\t")
		switch fields := strings.Fields(head); fields[1] {
		case "tree":
		case "blob", "commit":
			entries[name] = Entry{Path: name, Mode: fields[0], ID: fields[2]}
		default:
			entries[name] = Entry{Path: name, Mode: fields[0], ID: fields[1]}
		}
	}
	return entries, nil
}

// diff writes the changes as a patch.
func (m *Merge) diff(ctx context.Context, out io.Writer) error {
	before, after := sides(m.Changes)
	git, err := m.private.scratchIndex(ctx, m.private.git(), before)
	if err != nil {
		return err
	}
	tree, err := git.line(ctx, "write-tree")
	if err != nil {
		return err
	}
	if git, err = m.private.scratchIndex(ctx, m.private.git(), after); err != nil {
		return err
	}
	return git.stream(ctx, nil, out, "diff-index", "--cached", "--patch", "--binary", "--full-index", "--no-renames", tree)
}

// Parents lists the directories above a relative path, the outermost first.
func Parents(name string) []string {
	if dir := path.Dir(name); dir != "." {
		return append(Parents(dir), dir)
	}
	return nil
}

// fileAndDirectory returns both paths of each pair of files of which one lies below the other.
func fileAndDirectory(files map[string]Entry) (names []string) {
	for name, entry := range files {
		for _, dir := range Parents(name) {
			if entry != (Entry{}) && files[dir] != (Entry{}) {
				names = append(names, dir, name)
			}
		}
	}
	return names
}

func compare(before, after map[string]Entry) (changes []Change) {
	both := maps.Clone(before)
	maps.Copy(both, after)
	for _, name := range slices.Sorted(maps.Keys(both)) {
		if before[name] != after[name] {
			changes = append(changes, Change{name, before[name], after[name]})
		}
	}
	return changes
}

// ChangedPaths lists the changes' paths.
func ChangedPaths(changes []Change) (names []string) {
	for _, change := range changes {
		names = append(names, change.Path)
	}
	return names
}

// sides returns the files that the changes replace, and those that they bring.
func sides(changes []Change) (before, after []Entry) {
	for _, change := range changes {
		if change.Old != (Entry{}) {
			before = append(before, change.Old)
		}
		if change.New != (Entry{}) {
			after = append(after, change.New)
		}
	}
	return before, after
}
