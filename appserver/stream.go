package appserver

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"sync/atomic"
	"time"
)

// MaxLine is the longest protocol line, in bytes.
const MaxLine = 64 << 20

// writeTimeout bounds a write to a Codex that has stopped reading.
const writeTimeout = 10 * time.Second

// stream frames one JSON object a line, and passes over lines that are no
// message, such as a wrapper's banner.
type stream struct {
	in      *os.File
	out     *os.File
	lines   *bufio.Scanner
	tooLong atomic.Bool
}

func newStream(in, out *os.File) *stream {
	lines := bufio.NewScanner(in)
	lines.Buffer(make([]byte, 0, 64<<10), MaxLine)
	return &stream{in: in, out: out, lines: lines}
}

func (s *stream) ReadObject(message any) error {
	for s.lines.Scan() {
		if line := bytes.TrimSpace(s.lines.Bytes()); bytes.HasPrefix(line, []byte("{")) && json.Unmarshal(line, message) == nil {
			return nil
		}
	}
	s.tooLong.Store(errors.Is(s.lines.Err(), bufio.ErrTooLong))
	return io.EOF
}

func (s *stream) WriteObject(message any) error {
	line, err := json.Marshal(message)
	if err != nil {
		return err
	}
	_ = s.out.SetWriteDeadline(time.Now().Add(writeTimeout))
	_, err = s.out.Write(append(line, '\n'))
	return err
}

// Close ends Codex's standard input, which is its signal to exit.
func (s *stream) Close() error { return s.out.Close() }
