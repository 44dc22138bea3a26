package prompt

import (
	"context"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"litectrl/audit"
	"litectrl/internal/git"
	"litectrl/taskspec"
)

// The limits on what the prompt takes from the repository, in bytes.
const (
	maxContextFile = 32 << 10
	maxContext     = 64 << 10
	maxGuidance    = 64 << 10
	maxFileList    = 1 << 10
)

// Sources is what the prompt takes from the base commit.
type Sources struct {
	// guidance holds the AGENTS.md files that govern the whole of a write path.
	// Unread names the others that matter, and those that are too long.
	guidance []document
	unread   []string
	files    []document
	// inScope names the first other files in the write scope; more counts the rest.
	inScope []string
	more    int
	// Unmatched names the patterns that cover no file yet.
	Unmatched []string
}

type document struct{ path, text string }

// candidate is a file that goes into the prompt if there is room.
type candidate struct {
	git.Entry
	// field is set for one of context_paths, which must be supplied.
	field    string
	guidance bool
}

// Read reads the sources, and checks the task against the base commit.
func Read(ctx context.Context, task *taskspec.Task, workspace *audit.Workspace) (*Sources, error) {
	base := workspace.Base
	var faults taskspec.Faults
	s := &Sources{Unmatched: fitPatterns(task, base, &faults)}
	candidates, err := s.findGuidance(ctx, task, workspace)
	if err != nil {
		return nil, err
	}
	for i, name := range task.ContextPaths {
		field := taskspec.Item("context_paths", i)
		if entry, ok := base.Lookup(name); ok && entry.Regular() {
			candidates = append(candidates, candidate{Entry: entry, field: field})
		} else {
			faults.Add(field, "%q is not a regular file of the base commit; name a committed file, not a directory, symlink or pattern", name)
		}
	}
	// A file that is named for change would cost a round trip to read.
	for _, pattern := range task.WritePaths {
		entry, ok := base.Lookup(string(pattern))
		if ok && entry.Regular() && !slices.ContainsFunc(candidates, func(c candidate) bool { return c.Path == entry.Path }) && len(candidates) < 200 {
			candidates = append(candidates, candidate{Entry: entry})
		}
	}
	if err := s.read(ctx, workspace, candidates, &faults); err != nil {
		return nil, err
	}
	s.listScope(task, base)
	return s, faults.Err()
}

// findGuidance picks AGENTS.md files by Codex's rules, since Codex reads none
// from a project that it does not trust.
func (s *Sources) findGuidance(ctx context.Context, task *taskspec.Task, workspace *audit.Workspace) ([]candidate, error) {
	var candidates []candidate
	for _, entry := range workspace.Base.Entries {
		dir, name := path.Split(entry.Path)
		if name != "AGENTS.md" && name != "AGENTS.override.md" || entry.Nested {
			continue
		}
		if name == "AGENTS.md" && workspace.Base.Has(dir+"AGENTS.override.md") {
			continue
		}
		if !slices.ContainsFunc(task.WritePaths, func(p taskspec.Pattern) bool { return strings.HasPrefix(p.Prefix(), dir) }) {
			if slices.ContainsFunc(task.WritePaths, func(p taskspec.Pattern) bool { return !p.Exact() && strings.HasPrefix(dir, p.Prefix()) }) {
				s.unread = append(s.unread, entry.Path)
			}
			continue
		}
		if entry.Mode == git.ModeSymlink {
			target, err := workspace.Contents(ctx, []git.Entry{entry})
			if err != nil {
				return nil, err
			}
			linked, ok := workspace.Base.Lookup(path.Join(dir, target[0]))
			if !ok {
				continue
			}
			entry.Mode, entry.ID = linked.Mode, linked.ID
		}
		if entry.Regular() {
			candidates = append(candidates, candidate{Entry: entry, guidance: true})
		}
	}
	// The nearest comes last, and so has the last word.
	slices.SortStableFunc(candidates, func(a, b candidate) int { return strings.Count(a.Path, "/") - strings.Count(b.Path, "/") })
	return candidates, nil
}

// read reads the candidates that fit the limits, in order.
func (s *Sources) read(ctx context.Context, workspace *audit.Workspace, candidates []candidate, faults *taskspec.Faults) error {
	entries := make([]git.Entry, len(candidates))
	for i, c := range candidates {
		entries[i] = c.Entry
	}
	sizes, err := workspace.Sizes(ctx, entries)
	if err != nil {
		return err
	}
	var fitting []candidate
	entries = nil
	guidance, files := 0, 0
	for i, c := range candidates {
		switch size := sizes[i]; {
		case c.guidance && guidance+size > maxGuidance:
			s.unread = append(s.unread, c.Path)
		case c.guidance:
			guidance += size
			fitting, entries = append(fitting, c), append(entries, c.Entry)
		case size <= maxContextFile && files+size <= maxContext:
			files += size
			fitting, entries = append(fitting, c), append(entries, c.Entry)
		case c.field != "" && size > maxContextFile:
			faults.Add(c.field, "%q has %d bytes, above the 32 KiB of one file; leave it out, and the model reads what it needs", c.Path, size)
		case c.field != "":
			faults.Add(c.field, "%q takes the files above their 64 KiB together; leave one out", c.Path)
		}
	}
	texts, err := workspace.Contents(ctx, entries)
	for i, text := range texts {
		switch c := fitting[i]; {
		case c.guidance:
			s.guidance = append(s.guidance, document{c.Path, strings.ToValidUTF8(text, "\uFFFD")})
		case utf8.ValidString(text) && !strings.ContainsRune(text, 0):
			s.files = append(s.files, document{c.Path, text})
		case c.field != "":
			faults.Add(c.field, "%q is not UTF-8 text; leave it out", c.Path)
		}
	}
	return err
}

func (s *Sources) listScope(task *taskspec.Task, base *git.Commit) {
	size := 0
	for _, entry := range base.Entries {
		switch {
		case entry.Nested || entry.Mode == git.ModeSubmodule || task.Forbids(entry.Path) != "":
		case slices.ContainsFunc(s.files, func(file document) bool { return file.path == entry.Path }):
		case s.more > 0 || size+len(entry.Path) > maxFileList:
			s.more++
		default:
			s.inScope, size = append(s.inScope, entry.Path), size+len(entry.Path)+1
		}
	}
}
