package apply

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"litectrl/internal/git"
)

// survey returns the changed paths that have a file, and the other files, ignored
// ones too, that lie where the patch needs a directory or inside a directory
// where it needs a file. It follows no symlink.
func survey(top string, changed []string) (present, obstacles []string) {
	isFile := func(name string) bool {
		info, err := os.Lstat(filepath.Join(top, name))
		return err == nil && !info.IsDir()
	}
	for _, name := range changed {
		parents := git.Parents(name)
		switch i := slices.IndexFunc(parents, isFile); {
		case i >= 0:
			obstacles = append(obstacles, parents[i])
		case isFile(name):
			present = append(present, name)
		default:
			_ = filepath.WalkDir(filepath.Join(top, name), func(below string, entry fs.DirEntry, err error) error {
				// A directory that cannot be read may hold anything.
				if entry != nil && (err != nil || !entry.IsDir()) {
					relative, _ := filepath.Rel(top, below)
					obstacles = append(obstacles, relative)
				}
				return nil
			})
		}
	}
	return withoutAliases(top, present), slices.DeleteFunc(obstacles, func(name string) bool { return contains(changed, name) })
}

// withoutAliases is for a file system that ignores case, where both names of a
// file that is renamed from "a" to "A" find it. It keeps the one that the file has.
func withoutAliases(top string, present []string) []string {
	spellings := map[string][]string{}
	for _, name := range present {
		spellings[strings.ToLower(name)] = append(spellings[strings.ToLower(name)], name)
	}
	listed := func(name string) bool {
		return !slices.ContainsFunc(append(git.Parents(name), name), func(part string) bool {
			entries, _ := os.ReadDir(filepath.Join(top, filepath.Dir(part)))
			return !slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == filepath.Base(part) })
		})
	}
	return slices.DeleteFunc(present, func(name string) bool {
		twins := spellings[strings.ToLower(name)]
		return len(twins) > 1 && !listed(name) && slices.ContainsFunc(twins, listed)
	})
}
