package taskspec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"litectrl/internal/fault"
)

// parse turns a file's bytes into a JSON document. It returns repeated keys as
// faults, so that they are reported with the others.
func parse(raw []byte) (document any, faults Faults, err error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	if err != nil || !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return nil, nil, fault.New(fault.InvalidTask, "the task file is not UTF-8, nor UTF-16 with a byte-order mark").
			WithHint("save the file as UTF-8")
	}
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, nil, fault.New(fault.InvalidTask, "the task file is empty").WithHint("`litectrl init` writes a task")
	}
	if err := json.Unmarshal(text, &document); err != nil {
		return nil, nil, syntaxFault(text, err)
	}
	findRepeatedKeys(json.NewDecoder(bytes.NewReader(text)), "", &faults)
	return document, faults, nil
}

func syntaxFault(text []byte, err error) error {
	syntax, ok := errors.AsType[*json.SyntaxError](err)
	if !ok {
		return fault.New(fault.InvalidTask, "the task is not usable JSON: %v", err).WithHint("correct that value")
	}
	at := max(0, int(syntax.Offset)-1)
	before := text[:at]
	line := bytes.Count(before, []byte("\n")) + 1
	column := utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:]) + 1

	what, hint := syntax.Error(), "correct the JSON at that place"
	switch found, _ := utf8.DecodeRune(text[at:]); {
	case found >= utf8.RuneSelf:
		what = fmt.Sprintf("invalid character %#U", found)
		hint = `JSON takes only straight double quotes (") and plain spaces; retype that character`
	case found == '\'':
		hint = "JSON strings take double quotes"
	case found == '`':
		hint = "remove the Markdown fence (```) around the JSON; strings take double quotes"
	case found == '/' || found == '#':
		hint = "JSON has no comments; remove it"
	case (found == '}' || found == ']') && bytes.HasSuffix(bytes.TrimSpace(before), []byte(",")):
		hint = "JSON allows no comma after the last item; remove it"
	case (found == '\n' || found == '\r' || found == '\t') && at < len(text)-1:
		hint = `close the string, or write a line break in it as \n and a tab as \t`
	case bytes.HasSuffix(before, []byte(`\`)):
		hint = `separate a path with /, and write a backslash as \\`
	}
	return fault.New(fault.InvalidTask, "the task is not valid JSON: line %d, column %d: %s", line, column, what).WithHint("%s", hint)
}

// findRepeatedKeys consumes one value of a document that is known to be valid.
func findRepeatedKeys(decoder *json.Decoder, field string, faults *Faults) {
	switch token, _ := decoder.Token(); token {
	case json.Delim('{'):
		seen := map[string]bool{}
		for decoder.More() {
			token, _ := decoder.Token()
			key, _ := token.(string)
			if seen[key] {
				faults.Add(member(field, key), "is given twice; keep one")
			}
			seen[key] = true
			findRepeatedKeys(decoder, member(field, key), faults)
		}
	case json.Delim('['):
		for decoder.More() {
			findRepeatedKeys(decoder, field, faults)
		}
	default:
		return
	}
	_, _ = decoder.Token()
}

func member(field, key string) string {
	if field == "" {
		return clip(key)
	}
	return clip(field) + "." + clip(key)
}
