package main

import (
	"regexp"
	"strings"

	"github.com/mattn/go-shellwords"

	"litectrl/internal/fault"
	"litectrl/internal/proc"
)

// splitCommands splits each line into words as a shell would, and refuses what needs a real one.
func splitCommands(lines []string) ([][]string, error) {
	var commands [][]string
	for _, text := range lines {
		parser := shellwords.NewParser()
		argv, err := parser.Parse(quotedPart.ReplaceAllStringFunc(text, keepBackslashes))
		if err != nil || parser.Position >= 0 || expands(text) {
			return nil, fault.New(fault.InvalidUsage, "--verify %q has shell syntax or an open quote, and no shell runs it", text).
				WithHint("give --verify once for each command, or name a shell: --verify %s", proc.Quote("sh -c "+proc.Quote(text)))
		}
		commands = append(commands, argv)
	}
	return commands, nil
}

var (
	escapedChar = regexp.MustCompile(`\\.`)
	quotedPart  = regexp.MustCompile(`\\.|'[^']*'|"(\\.|[^"\\])*"`)
	// expansion matches a substitution, a glob, a second line, a home directory, a comment or an assignment.
	expansion = regexp.MustCompile("[$`*?\n]|(^|\\s)[~#]|^\\s*\\w+=")
)

// expands reports whether a shell would do more to the text than split it.
func expands(text string) bool {
	return expansion.MatchString(quotedPart.ReplaceAllStringFunc(text, func(part string) string {
		if part[0] == '"' && strings.ContainsAny(escapedChar.ReplaceAllString(part, ""), "$`") {
			return "$"
		}
		return "."
	}))
}

// keepBackslashes doubles those that a shell keeps between double quotes, as in
// "a\.b", and that shellwords would drop.
func keepBackslashes(part string) string {
	if part[0] != '"' {
		return part
	}
	return escapedChar.ReplaceAllStringFunc(part, func(pair string) string {
		if strings.ContainsAny(pair[1:], "$`\"\\") {
			return pair
		}
		return `\` + pair
	})
}
