// Package secret owns what counts as a secret: which variables are withheld
// from model-written code, and the masking of their values in text.
package secret

import (
	"regexp"
	"slices"
	"strings"
)

const (
	// minLength keeps values such as "1" and "false" from being masked everywhere.
	minLength = 6
	// minLineLength is for the single lines of a value with several, such as a PEM key.
	minLineLength = 16
)

var (
	secretName  = regexp.MustCompile(`(?i)key|token|secret|passw|passphrase|credential|cookie|webhook|authorization|ssh_agent|(^|_)(auth|pass|pat|jwt|dsn|creds)($|_)|_pwd$`)
	urlPassword = regexp.MustCompile(`://[^/\s:@]*:([^/\s]+)@`)
	nameWord    = regexp.MustCompile(`[A-Za-z]+`)
	// otherWord matches the words in which a part of secretName means something else.
	otherWord = regexp.MustCompile(`(?i)^(key(board|map|bind(ing)?|stroke|word|space|timeout|cloak|stone)s?|(hot|mon|don|tur|hoc|val)keys?|(tik|de)token|tokeni[sz](e|ers?|ation)|secretary|cookiecutter)$`)
	// measure matches a variable that counts tokens, or gives the size or life of a secret.
	measure = regexp.MustCompile(`(?i)^((\w+_)?(max|min|num)_(\w+_)?tokens(_\w+)?|\w+_(limit|budget|count|size|length|ttl|timeout|lifetime|expiry|seconds|minutes|hours|days))=[\d_.]*[a-z]?$`)
)

// Set holds the secret variables of one environment.
type Set struct {
	names  []string
	values []string
}

// Find returns the secrets of environ: the variables that look secret, and those named.
func Find(environ []string, named ...string) *Set {
	set := &Set{}
	for _, pair := range environ {
		name, value, _ := strings.Cut(pair, "=")
		passwords := urlPassword.FindAllStringSubmatch(value, -1)
		if (!looksSecret(name) || measure.MatchString(pair)) && passwords == nil && !slices.Contains(named, name) {
			continue
		}
		set.names = append(set.names, name)
		set.add(strings.TrimSpace(value), minLength)
		for line := range strings.Lines(value) {
			set.add(strings.TrimSpace(line), minLineLength)
		}
		for _, match := range passwords {
			set.add(match[1], minLength)
		}
	}
	return set
}

func looksSecret(name string) bool {
	return secretName.MatchString(nameWord.ReplaceAllStringFunc(name, func(word string) string { return otherWord.ReplaceAllString(word, "") }))
}

func (s *Set) add(value string, shortest int) {
	if len(value) >= shortest && !slices.Contains(s.values, value) {
		s.values = append(s.values, value)
	}
}

// Names lists the secret variables.
func (s *Set) Names() []string { return s.names }

// Withhold returns environ without the secret variables, except those in pass.
func (s *Set) Withhold(environ []string, pass ...string) []string {
	return slices.DeleteFunc(slices.Clone(environ), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return slices.Contains(s.names, name) && !slices.Contains(pass, name)
	})
}
