package prompt

import (
	"bufio"
	"errors"
	"io"
	"regexp"
	"strings"
)

// lockFile matches the first line of a lock file's diff, which is long and tells the model little.
var lockFile = regexp.MustCompile(`^diff --git .*/(package-lock\.json|npm-shrinkwrap\.json|pnpm-lock\.yaml|go\.sum|go\.work\.sum|[^/]*\.lockb?)\n`)

// ReadDiff returns enough of a patch for a prompt. Lock files and binary files are only named.
func ReadDiff(patch io.Reader) (string, error) {
	var diff strings.Builder
	skipping := false
	for lines := bufio.NewReader(patch); diff.Len() < 2*maxDiff; {
		line, err := lines.ReadString('\n')
		switch {
		case lockFile.MatchString(line) || line == "GIT binary patch\n":
			diff.WriteString(line + "(changed; left out here)\n")
			skipping = true
		case strings.HasPrefix(line, "diff --git "):
			diff.WriteString(line)
			skipping = false
		case !skipping && !strings.HasPrefix(line, "index "):
			diff.WriteString(line)
		}
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return "", err
		}
	}
	return diff.String(), nil
}
