package controller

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

// material is what the prompt takes from the base commit.
type material struct {
	// guidance holds the AGENTS.md files that govern the whole of a write path.
	// Unread names the others that matter, and those that are too long.
	guidance []document
	unread   []string
	files    []document
	// inScope names the first other files in the write scope; more counts the rest.
	inScope []string
	more    int
	// unmatched names the patterns that cover no file yet.
	unmatched []string
}

type document struct{ path, text string }

// wish is a file that the prompt would like.
type wish struct {
	git.Entry
	// field is set for one of context_paths, which must be supplied.
	field    string
	guidance bool
}

// readMaterial also checks the task against the base commit.
func readMaterial(ctx context.Context, task *taskspec.Task, workspace *audit.Workspace) (*material, error) {
	base := workspace.Base
	var faults taskspec.Faults
	m := &material{unmatched: fitPatterns(task, base, &faults)}
	wishes, err := m.findGuidance(ctx, task, workspace)
	if err != nil {
		return nil, err
	}
	for i, name := range task.ContextPaths {
		field := taskspec.Item("context_paths", i)
		if entry, ok := base.Lookup(name); ok && entry.Regular() {
			wishes = append(wishes, wish{Entry: entry, field: field})
		} else {
			faults.Add(field, "%q is not a regular file of the base commit; name a committed file, not a directory, symlink or pattern", name)
		}
	}
	// A file that is named for change would cost a round trip to read.
	for _, pattern := range task.WritePaths {
		entry, ok := base.Lookup(string(pattern))
		if ok && entry.Regular() && !slices.ContainsFunc(wishes, func(w wish) bool { return w.Path == entry.Path }) && len(wishes) < 200 {
			wishes = append(wishes, wish{Entry: entry})
		}
	}
	if err := m.grant(ctx, workspace, wishes, &faults); err != nil {
		return nil, err
	}
	m.listScope(task, base)
	return m, faults.Err()
}

// findGuidance picks AGENTS.md files by Codex's rules, since Codex reads none
// from a project that it does not trust.
func (m *material) findGuidance(ctx context.Context, task *taskspec.Task, workspace *audit.Workspace) ([]wish, error) {
	var wishes []wish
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
				m.unread = append(m.unread, entry.Path)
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
			wishes = append(wishes, wish{Entry: entry, guidance: true})
		}
	}
	// The nearest comes last, and so has the last word.
	slices.SortStableFunc(wishes, func(a, b wish) int { return strings.Count(a.Path, "/") - strings.Count(b.Path, "/") })
	return wishes, nil
}

// grant reads the wishes that fit the limits, in order.
func (m *material) grant(ctx context.Context, workspace *audit.Workspace, wishes []wish, faults *taskspec.Faults) error {
	entries := make([]git.Entry, len(wishes))
	for i, w := range wishes {
		entries[i] = w.Entry
	}
	sizes, err := workspace.Sizes(ctx, entries)
	if err != nil {
		return err
	}
	var granted []wish
	entries = nil
	guidance, files := 0, 0
	for i, w := range wishes {
		switch size := sizes[i]; {
		case w.guidance && guidance+size > maxGuidance:
			m.unread = append(m.unread, w.Path)
		case w.guidance:
			guidance += size
			granted, entries = append(granted, w), append(entries, w.Entry)
		case size <= maxContextFile && files+size <= maxContext:
			files += size
			granted, entries = append(granted, w), append(entries, w.Entry)
		case w.field != "" && size > maxContextFile:
			faults.Add(w.field, "%q has %d bytes, above the 32 KiB of one file; leave it out, and the model reads what it needs", w.Path, size)
		case w.field != "":
			faults.Add(w.field, "%q takes the files above their 64 KiB together; leave one out", w.Path)
		}
	}
	texts, err := workspace.Contents(ctx, entries)
	for i, text := range texts {
		switch w := granted[i]; {
		case w.guidance:
			m.guidance = append(m.guidance, document{w.Path, strings.ToValidUTF8(text, "\uFFFD")})
		case utf8.ValidString(text) && !strings.ContainsRune(text, 0):
			m.files = append(m.files, document{w.Path, text})
		case w.field != "":
			faults.Add(w.field, "%q is not UTF-8 text; leave it out", w.Path)
		}
	}
	return err
}

func (m *material) listScope(task *taskspec.Task, base *git.Commit) {
	size := 0
	for _, entry := range base.Entries {
		switch {
		case entry.Nested || entry.Mode == git.ModeSubmodule || task.Forbids(entry.Path) != "":
		case slices.ContainsFunc(m.files, func(file document) bool { return file.path == entry.Path }):
		case m.more > 0 || size+len(entry.Path) > maxFileList:
			m.more++
		default:
			m.inScope, size = append(m.inScope, entry.Path), size+len(entry.Path)+1
		}
	}
}
