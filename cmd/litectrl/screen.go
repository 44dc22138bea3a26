package main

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

// screen is standard output or error. A write that fails stops nothing.
type screen struct {
	file             *os.File
	terminal, colour bool
	// lost is the error of the first write that failed.
	lost error
}

func newScreen(file *os.File) *screen {
	terminal := term.IsTerminal(int(file.Fd()))
	return &screen{file: file, terminal: terminal, colour: terminal && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
}

func (s *screen) Write(p []byte) (int, error) {
	n, err := s.file.Write(p)
	if s.lost == nil {
		s.lost = err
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

func (s *screen) paint(with style, text string) string {
	if !s.colour {
		return text
	}
	return "\x1b[" + string(with) + "m" + text + "\x1b[0m"
}

func (s *screen) printf(format string, args ...any) { _, _ = fmt.Fprintf(s, format, args...) }

// field prints one labelled line of a summary.
func (s *screen) field(label, format string, args ...any) {
	s.printf("  %s %s\n", s.paint(faint, fmt.Sprintf("%-9s", label)), line(fmt.Sprintf(format, args...)))
}

// quoted prints foreign text behind a bar, so that it cannot pass for ours.
func (s *screen) quoted(text string) {
	for row := range strings.SplitSeq(plain(text), "\n") {
		rows := []string{row}
		if s.terminal { // which would go on in front of the bar
			rows = wrap(strings.ReplaceAll(row, "\t", "    "), s.width()-5)
		}
		for _, row := range rows {
			s.printf("  %s %s\n", s.paint(faint, "│"), row)
		}
	}
}

func (s *screen) width() int {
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
func (s *screen) headline(label, message string) {
	head, rest, more := strings.Cut(strings.TrimSpace(message), "\n")
	s.printf("%s %s\n", label, plain(head))
	if more {
		s.quoted(rest)
	}
}

func (s *screen) stop(message, hint string) {
	s.headline(s.paint(red, "litectrl:"), message)
	if hint != "" {
		s.printf("%s %s\n", s.paint(faint, "hint:"), line(hint))
	}
}

// steers reports whether a character can move the cursor or reorder text.
func steers(r rune) bool {
	if r >= ' ' && r <= '~' {
		return false
	}
	return unicode.IsControl(r) && r != '\n' && r != '\t' || unicode.Is(unicode.Bidi_Control, r) || r == '\u2028' || r == '\u2029'
}

func escape(text, format string) string {
	if !strings.ContainsFunc(text, steers) {
		return text
	}
	var escaped strings.Builder
	for _, r := range text {
		if steers(r) {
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

// line is plain for text that must stay on one line.
func line(text string) string {
	return strings.NewReplacer("\n", `\n`, "\t", " ").Replace(plain(text))
}

func commas(n int64) string { return humanize.Comma(n) }

func (a *app) wantsJSON() bool { return a.json || !a.stdout.terminal }

func (a *app) printJSON(value any) { a.stdout.printf("%s", jsonText(value, "  ")) }

// jsonText also escapes the controls that JSON allows and terminals obey.
func jsonText(value any, indent string) string {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	_ = encoder.Encode(value) // our own types, which always encode
	return escape(text.String(), `\u%04x`)
}
