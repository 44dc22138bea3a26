package proc

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Environ is the environment for the programs that litectrl itself relies on.
// They run in the workspace, so PATH loses its relative entries, and the
// variables that point git at a repository, as a hook inherits them, are gone.
func Environ() []string {
	env := slices.DeleteFunc(os.Environ(), func(pair string) bool {
		rest, isGit := strings.CutPrefix(pair, "GIT_")
		harmless := slices.ContainsFunc([]string{"SSL_", "SSH", "AUTHOR_", "COMMITTER_"}, func(prefix string) bool {
			return strings.HasPrefix(rest, prefix)
		})
		return isGit && !harmless || strings.HasPrefix(pair, "PATH=") || strings.HasPrefix(pair, "PWD=")
	})
	path := slices.DeleteFunc(Path(), func(dir string) bool { return !filepath.IsAbs(dir) })
	return append(env, "PATH="+strings.Join(path, ":"))
}

// Path returns the directories of PATH, or cron's when it is not set.
func Path() []string {
	if path := os.Getenv("PATH"); path != "" {
		return filepath.SplitList(path)
	}
	return []string{"/usr/bin", "/bin"}
}

// Getenv returns the last value of name in env.
func Getenv(env []string, name string) string {
	for _, pair := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(pair, name+"="); ok {
			return value
		}
	}
	return ""
}

// Find returns the executable file that a shell in dir would run for name.
func Find(name string, path []string, dir string) (file string, ok bool) {
	if strings.Contains(name, "/") {
		path = []string{""}
	}
	for _, entry := range path {
		file = filepath.Join(entry, name)
		if !filepath.IsAbs(file) {
			file = filepath.Join(dir, file)
		}
		if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return file, true
		}
	}
	return "", false
}
