package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"unicode"

	"github.com/dustin/go-humanize"
	"golang.org/x/term"
)

// screen is standard output or error. A write that fails is dropped: the
// result is stored, and the exit code still gives the verdict.
type screen struct {
	*os.File
	terminal, colour bool
}

func newScreen(file *os.File) *screen {
	terminal := term.IsTerminal(int(file.Fd()))
	return &screen{file, terminal, terminal && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
}

type style string

const (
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

func (s *screen) printf(format string, args ...any) { _, _ = fmt.Fprintf(s.File, format, args...) }

// field prints one labelled line of a summary.
func (s *screen) field(label, format string, args ...any) {
	s.printf("  %s %s\n", s.paint(faint, fmt.Sprintf("%-9s", label)), line(fmt.Sprintf(format, args...)))
}

// quoted prints foreign text behind a bar, so that it cannot pass for ours.
func (s *screen) quoted(text string) {
	for row := range strings.SplitSeq(plain(text), "\n") {
		s.printf("  %s %s\n", s.paint(faint, "│"), row)
	}
}

func (s *screen) stop(message, hint string) {
	s.printf("%s %s\n", s.paint(red, "litectrl:"), strings.ReplaceAll(plain(message), "\n", "\n  "))
	if hint != "" {
		s.printf("%s %s\n", s.paint(faint, "hint:"), line(hint))
	}
}

// steers reports whether a character can move the cursor or reorder text.
func steers(r rune) bool {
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

func (a *app) printJSON(value any) { _, _ = a.stdout.WriteString(jsonText(value, "  ")) }

// jsonText also escapes the controls that JSON allows and terminals obey.
func jsonText(value any, indent string) string {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	_ = encoder.Encode(value) // our own types, which always encode
	return escape(text.String(), `\u%04x`)
}
