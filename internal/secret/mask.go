package secret

import (
	"bytes"
	"io"
	"regexp"
	"slices"
	"strings"
)

// Mark stands in place of a secret.
const Mark = "[masked]"

// Mask returns text with every secret value replaced by Mark.
func (s *Set) Mask(text string) string {
	var masked strings.Builder
	w := s.Writer(&masked)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return masked.String()
}

var (
	// wordOrNumber is too short for a generated password of only letters or only digits.
	wordOrNumber    = regexp.MustCompile(`^(\pL\p{Ll}{0,14}|\p{Lu}{1,15}|\d{1,10}(\.\d{1,10})?)$`)
	unpronounceable = regexp.MustCompile(`(?i)[bcdfghj-np-tvwxz]{6}`)
)

// MaskProse is Mask for text whose meaning must survive, such as a goal or source
// code. It leaves a secret that is an ordinary word or number, such as "postgres".
func (s *Set) MaskProse(text string) string {
	distinctive := Set{values: slices.DeleteFunc(slices.Clone(s.values), func(value string) bool {
		return wordOrNumber.MatchString(value) && !unpronounceable.MatchString(value)
	})}
	return distinctive.Mask(text)
}

// Writer masks a stream, wherever its writes are cut. It holds back the bytes
// that could start a secret until Close, which leaves w open.
func (s *Set) Writer(w io.Writer) io.WriteCloser {
	masker := &masker{out: w}
	for _, value := range s.values {
		masker.values = append(masker.values, []byte(value))
		masker.hold = max(masker.hold, len(value)-1)
	}
	return masker
}

type masker struct {
	out     io.Writer
	values  [][]byte
	hold    int
	pending []byte
	// covered counts the leading bytes of pending that the last Mark stands for.
	covered int
	masked  []byte
}

func (m *masker) Write(p []byte) (int, error) {
	m.pending = append(m.pending, p...)
	return len(p), m.flush(len(m.pending) - m.hold)
}

func (m *masker) Close() error { return m.flush(len(m.pending)) }

// flush writes out the first n pending bytes. Secrets that overlap share a Mark.
func (m *masker) flush(n int) error {
	if n <= 0 {
		return nil
	}
	type span struct{ start, end int }
	var spans []span
	for _, value := range m.values {
		for from := 0; ; from++ {
			at := bytes.Index(m.pending[from:], value)
			from += at
			if at < 0 || from >= n {
				break
			}
			spans = append(spans, span{from, from + len(value)})
		}
	}
	slices.SortFunc(spans, func(a, b span) int { return a.start - b.start })

	masked, done := m.masked[:0], m.covered
	for _, span := range spans {
		if span.start >= done {
			masked = append(append(masked, m.pending[done:span.start]...), Mark...)
		}
		done = max(done, span.end)
	}
	masked = append(masked, m.pending[min(done, n):n]...)
	m.masked, m.covered = masked, max(0, done-n)
	m.pending = m.pending[:copy(m.pending, m.pending[n:])]
	_, err := m.out.Write(m.masked)
	return err
}
