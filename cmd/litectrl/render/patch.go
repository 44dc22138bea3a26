package render

import (
	"bufio"
	"errors"
	"io"
	"os"
	"strings"
)

// role is what a row of a patch is. The page uses it as a class.
type role string

const (
	headerRow  role = "file"
	hunkRow    role = "hunk"
	addedRow   role = "added"
	removedRow role = "removed"
	contextRow role = ""
)

// next classifies the row after one of this role. Only its place tells the
// header "--- a/x" from a removed "-- a/x".
func (previous role) next(row string) role {
	switch {
	case strings.HasPrefix(row, "@@"):
		return hunkRow
	case strings.HasPrefix(row, "diff ") || previous == headerRow:
		return headerRow
	case strings.HasPrefix(row, "+"):
		return addedRow
	case strings.HasPrefix(row, "-"):
		return removedRow
	}
	return contextRow
}

// Patch prints a patch file: exactly, except on a terminal, where it is made safe.
func (s *Screen) Patch(name string) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	if !s.Terminal {
		_, err := io.Copy(s, file)
		return err
	}
	styles := map[role]style{addedRow: green, removedRow: red, hunkRow: cyan, headerRow: bold, contextRow: normal}
	for reader, at := bufio.NewReader(file), headerRow; ; {
		row, err := reader.ReadString('\n')
		if row != "" {
			at = at.next(row)
			s.Printf("%s\n", s.paint(styles[at], strings.TrimSuffix(plain(row), "\n")))
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}
