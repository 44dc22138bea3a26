// Package text owns the shortening and counting that messages share.
package text

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"
)

// Clip cuts text that is longer than size bytes.
func Clip(text string, size int) string {
	if len(text) <= size {
		return text
	}
	return strings.ToValidUTF8(text[:size], "") + "…"
}

// Some names the first few items of a list.
func Some(items []string) string {
	const few = 5
	if len(items) > few {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:few], ", "), len(items)-few)
	}
	return strings.Join(items, ", ")
}

// Count returns a number with its noun, such as "2 files".
func Count(n int, noun string) string { return english.Plural(n, noun, "") }
