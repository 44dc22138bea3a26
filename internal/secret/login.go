package secret

import (
	"os"
	"regexp"
	"slices"
	"strings"

	"litectrl/internal/disk"
)

var (
	// login matches a login by its own shape, whatever setting holds it.
	login = regexp.MustCompile(`(?im)` + strings.Join([]string{
		`https?://[^/\s]+@|://[^/\s:@]*:[^/\s]+@|proxy\w*\s*[=:]\s*\S+@`, // before a host
		`://\S+/(t/[\w-]+|[a-z0-9]{20,})/`,                               // in a URL's path
		`extraheader|<httpheaders|authident|\bbearer\s`,                  // in a header
		`\b(gh[pousr]_|github_pat_|glpat-|sk-|pypi-)[\w-]{20,}|private key-`,
		`^\W*(token|secret|password)s?\.`,
		`bundle_(\w*__|https?://|localhost)`, // Bundler names a login after its host
		`\x00`,                               // an encoding that cannot be searched
	}, "|"))
	// settingName matches the name before "=", ":" or ">", or a line's first word.
	settingName = regexp.MustCompile(`(?m)([\w-]+)["']?[ \t]*[=:>]|^[ \t]*[^\s=#;]*?([\w-]+)"?[ \t]+\S`)
	wordBreak   = regexp.MustCompile(`([a-z])([A-Z])|-`)
	// harmlessSetting matches the settings of npm, Yarn, git and Bundler that only look like logins.
	harmlessSetting = regexp.MustCompile(`(?i)always-?auth|user\.signingkey|credential\.credentialstore|` +
		`bundle_(build|local|gem)__[a-z0-9]+((_|___)[a-z0-9]+)*:|bundle_mirror__(all|https?:\S+):`)
)

// InText reports whether the text of a tool's settings may hold a login.
func InText(text string) bool {
	text = harmlessSetting.ReplaceAllString(text, "")
	return login.MatchString(text) || slices.ContainsFunc(settingName.FindAllStringSubmatch(text, -1), func(match []string) bool {
		name := match[1] + match[2]
		return looksSecret(name) || looksSecret(wordBreak.ReplaceAllString(name, "${1}_$2"))
	})
}

// InFile reports whether the settings file at path may hold a login, as one
// that cannot be read does.
func InFile(path string) bool {
	content, err := os.ReadFile(path)
	if err != nil {
		return disk.Exists(path)
	}
	return InText(string(content))
}
