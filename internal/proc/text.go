package proc

import (
	"bytes"
	"regexp"
	"strings"
)

// Tail is a writer that keeps the last Max bytes.
type Tail struct {
	Max   int
	buf   []byte
	total int64
}

func (t *Tail) Write(p []byte) (int, error) {
	t.total += int64(len(p))
	t.buf = append(t.buf, p...)
	if len(t.buf) > 2*t.Max {
		t.buf = t.buf[:copy(t.buf, t.Bytes())]
	}
	return len(p), nil
}

// Bytes returns what is kept.
func (t *Tail) Bytes() []byte { return t.buf[max(0, len(t.buf)-t.Max):] }

// Dropped counts the bytes that are no longer kept.
func (t *Tail) Dropped() int64 { return max(0, t.total-int64(t.Max)) }

// String returns the whole lines that are kept. Half a line could start inside
// a secret, which masking would then not recognise.
func (t *Tail) String() string {
	kept := t.Bytes()
	if t.Dropped() > 0 {
		_, kept, _ = bytes.Cut(kept, []byte("\n"))
	}
	return strings.TrimSpace(string(kept))
}

var bareWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// Quote returns argv as a line that a POSIX shell reads back as the same words.
func Quote(argv ...string) string {
	words := make([]string, len(argv))
	for i, word := range argv {
		words[i] = word
		if !bareWord.MatchString(word) {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}
