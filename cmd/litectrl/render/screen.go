// Package render owns how results look: on a terminal, in Markdown and in HTML. Text
// from users, the model and commands stays text in each.
package render

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/mattn/go-runewidth"
	"golang.org/x/term"
)

// Screen is standard output or error. A write that fails stops nothing.
type Screen struct {
	file             *os.File
	Terminal, colour bool
	// Lost is the error of the first write that failed.
	Lost error
}

// NewScreen returns the screen of a standard stream.
func NewScreen(file *os.File) *Screen {
	terminal := term.IsTerminal(int(file.Fd()))
	return &Screen{file: file, Terminal: terminal, colour: terminal && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
}

func (s *Screen) Write(p []byte) (int, error) {
	n, err := s.file.Write(p)
	if s.Lost == nil {
		s.Lost = err
	}
	return n, err
}

type style string

const (
	normal style = "0"
	bold   style = "1"
	faint  style = "2"
	red    style = "31"
	green  style = "32"
	yellow style = "33"
	cyan   style = "36"
)

func (s *Screen) paint(with style, text string) string {
	if !s.colour {
		return text
	}
	return "\x1b[" + string(with) + "m" + text + "\x1b[0m"
}

// Printf prints text of our own. Foreign text must pass Line first.
func (s *Screen) Printf(format string, args ...any) { _, _ = fmt.Fprintf(s, format, args...) }

// field prints one labelled line of a summary.
func (s *Screen) field(label, format string, args ...any) {
	s.Printf("  %s %s\n", s.paint(faint, fmt.Sprintf("%-11s", label)), Line(fmt.Sprintf(format, args...)))
}

// quoted prints foreign text behind a bar, so that it cannot pass for ours.
func (s *Screen) quoted(text string) {
	for row := range strings.SplitSeq(plain(text), "\n") {
		rows := []string{row}
		if s.Terminal { // which would go on in front of the bar
			rows = wrap(strings.ReplaceAll(row, "\t", "    "), s.width()-5)
		}
		for _, row := range rows {
			s.Printf("  %s %s\n", s.paint(faint, "│"), row)
		}
	}
}

func (s *Screen) width() int {
	width, _, err := term.GetSize(int(s.file.Fd()))
	if err != nil || width < 10 {
		return 80
	}
	return width
}

// wrap breaks a row into rows of at most width cells, at a space where there is one.
func wrap(row string, width int) (rows []string) {
	for runewidth.StringWidth(row) > width {
		head := runewidth.Truncate(row, width, "")
		if space := strings.LastIndexByte(head, ' '); space > len(head)/2 {
			head = head[:space+1]
		}
		rows, row = append(rows, head), row[len(head):]
	}
	return append(rows, row)
}

// headline prints a message after its label. Further lines may be the rest of
// a file's name, or a program's output, so they are quoted.
func (s *Screen) headline(label, message string) {
	head, rest, more := strings.Cut(strings.TrimSpace(message), "\n")
	s.Printf("%s %s\n", label, plain(head))
	if more {
		s.quoted(rest)
	}
}

// Stop prints why a command stopped.
func (s *Screen) Stop(message, hint string) {
	s.headline(s.paint(red, "litectrl:"), message)
	if hint != "" {
		s.Printf("%s %s\n", s.paint(faint, "hint:"), Line(hint))
	}
}

// isUnsafe reports whether a character can move the cursor or reorder text.
func isUnsafe(r rune) bool {
	if r >= ' ' && r <= '~' {
		return false
	}
	return unicode.IsControl(r) && r != '\n' && r != '\t' || unicode.Is(unicode.Bidi_Control, r) || r == '\u2028' || r == '\u2029'
}

func escape(text, format string) string {
	if !strings.ContainsFunc(text, isUnsafe) {
		return text
	}
	var escaped strings.Builder
	for _, r := range text {
		if isUnsafe(r) {
			fmt.Fprintf(&escaped, format, r)
		} else {
			escaped.WriteRune(r)
		}
	}
	return escaped.String()
}

// plain makes text from a user, the model or a command safe to show.
func plain(text string) string {
	return escape(strings.ReplaceAll(strings.ToValidUTF8(text, "\uFFFD"), "\r\n", "\n"), `\u%04x`)
}

// Line is plain for text that must stay on one line.
func Line(text string) string {
	return strings.NewReplacer("\n", `\n`, "\t", " ").Replace(plain(text))
}

func commas(n int64) string { return humanize.Comma(n) }

// JSON also escapes the controls that JSON allows and terminals obey.
func JSON(value any, indent string) string {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	_ = encoder.Encode(value) // our own types, which always encode
	return escape(text.String(), `\u%04x`)
}
