package verify

import (
	"fmt"
	"io"
	"os"
	"strings"

	"litectrl/internal/proc"
)

// Keep is how much of the start, and how much of the end, of an output a log keeps.
const Keep = 1 << 20

// capped writes the first Keep bytes through, and the last Keep bytes on Close.
type capped struct {
	out  io.Writer
	head int
	tail proc.Tail
}

func newCapped(out io.Writer) *capped { return &capped{out: out, tail: proc.Tail{Max: Keep}} }

func (c *capped) Write(p []byte) (int, error) {
	n := min(len(p), Keep-c.head)
	c.head += n
	_, _ = c.tail.Write(p[n:])
	_, err := c.out.Write(p[:n])
	return len(p), err
}

func (c *capped) Close() error {
	if dropped := c.tail.Dropped(); dropped > 0 {
		if _, err := fmt.Fprintf(c.out, "\n[litectrl left out %d bytes here]\n", dropped); err != nil {
			return err
		}
	}
	_, err := c.out.Write(c.tail.Bytes())
	return err
}

// Excerpt returns at most size bytes from the end of a log, as valid UTF-8 and,
// where it can, from the start of a line. A log that is gone gives "".
func Excerpt(log string, size int) string {
	content, _ := os.ReadFile(log)
	text := strings.TrimRight(string(content), "\n")
	if len(text) > size {
		text = text[len(text)-size:]
		if _, lines, ok := strings.Cut(text, "\n"); ok {
			text = lines
		}
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

// Abridge returns a log of at most about size bytes: all of it, or else its start
// and its end, in whole lines where it can, around a line that says what was cut.
func Abridge(log []byte, size int) (text string, cut bool) {
	text = strings.TrimRight(string(log), "\n")
	if len(text) <= size {
		return strings.ToValidUTF8(text, "\uFFFD"), false
	}
	head, tail := text[:size/2], text[len(text)-size/2:]
	if end := strings.LastIndexByte(head, '\n'); end >= 0 {
		head = head[:end]
	}
	if _, lines, ok := strings.Cut(tail, "\n"); ok {
		tail = lines
	}
	middle := strings.Trim(text[len(head):len(text)-len(tail)], "\n")
	note := fmt.Sprintf("\n[%d lines, %d bytes, are cut here]\n", strings.Count(middle, "\n")+1, len(middle))
	return strings.ToValidUTF8(head+note+tail, "\uFFFD"), true
}
