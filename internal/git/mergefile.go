package git

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// lfsPointer starts the blob that Git LFS commits in place of a file's content.
const lfsPointer = "version https://git-lfs.github.com/spec/v1\n"

// pick merges a value that has no parts.
func pick[T comparable](base, ours, theirs T) (merged T, clean bool) {
	if ours == base {
		return theirs, true
	}
	return ours, theirs == base || theirs == ours
}

// mergeEntry merges one path. After a conflict the entry has markers, or is ours.
func (m *Merge) mergeEntry(ctx context.Context, base, ours, theirs Entry) (merged Entry, clean bool, err error) {
	merged, clean = pick(base, ours, theirs)
	if clean || ours == (Entry{}) || theirs == (Entry{}) || !base.Regular() || !ours.Regular() || !theirs.Regular() {
		return merged, clean, nil
	}
	merged.Mode, clean = pick(base.Mode, ours.Mode, theirs.Mode)
	if !clean {
		return ours, false, nil
	}
	merged.ID, clean = pick(base.ID, ours.ID, theirs.ID)
	if clean {
		return merged, true, nil
	}

	versions := []Entry{ours, theirs}
	if base != (Entry{}) {
		versions = append(versions, base)
	}
	texts, err := m.private.Contents(ctx, m.onto, versions)
	switch {
	case err != nil:
		return ours, false, err
	case pointsTo(texts[0], texts[1]):
		return merged, true, nil
	case slices.ContainsFunc(texts, opaque):
		return ours, false, nil
	}
	merged.ID, clean, err = m.private.mergeLines(ctx, append(texts, ""))
	return merged, clean, err
}

// pointsTo reports whether a blob is the LFS pointer of the content. A commit
// holds the one and a patch the other.
func pointsTo(blob, content string) bool {
	return blob == fmt.Sprintf("%soid sha256:%x\nsize %d\n", lfsPointer, sha256.Sum256([]byte(content)), len(content))
}

// opaque reports whether a blob has no lines to merge.
func opaque(blob string) bool {
	return strings.Contains(blob, "\x00") || strings.HasPrefix(blob, lfsPointer)
}

// mergeLines merges our text, theirs and the base's, in that order, into a blob.
func (p *Private) mergeLines(ctx context.Context, texts []string) (id string, clean bool, err error) {
	// The files' names label the markers.
	for i, name := range []string{"HEAD", "patch", "base"} {
		if err := os.WriteFile(filepath.Join(p.Tree, name), []byte(texts[i]), 0o600); err != nil {
			return "", false, err
		}
	}
	_, err = p.git().run(ctx, nil, "merge-file", "HEAD", "base", "patch")
	// A code below 128 counts the conflicts.
	failure, failed := errors.AsType[*Error](err)
	if err != nil && (!failed || failure.Code >= 128) {
		return "", false, err
	}
	id, err = p.git().line(ctx, "hash-object", "-w", "--no-filters", "HEAD")
	return id, !failed, err
}
