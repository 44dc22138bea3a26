package git

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"litectrl/internal/disk"
	"litectrl/internal/fault"
	"litectrl/internal/proc"
	"litectrl/internal/secret"
)

// Repo is the user's repository. All its paths are absolute and free of symlinks.
type Repo struct {
	// Top is the root of the checkout, or "" for a bare repository.
	Top string
	// GitDir is the checkout's own git directory, and Common the one that all
	// worktrees share.
	GitDir, Common string
	// Logins lists git's config files that hold a credential, included ones too.
	Logins []string
	// UserConfig is the text of a config file with those of the user's own
	// settings that commands need: their name, and how to reach a server.
	UserConfig string

	objectFormat string
	reftable     bool
	partial      bool
	lfsStorage   string
	refs         *strings.Builder
}

// sharedSetting leaves out rewrites to SSH, for which commands have no keys.
var sharedSetting = regexp.MustCompile(`^(user\.(name|email)|init\.defaultbranch|protocol\..*allow|url\.(https?:|file:|/).*\.insteadof|http\.(proxy|sslcainfo|sslverify)|credential\.helper)$`)

// Open finds the repository that holds dir.
func Open(ctx context.Context, dir string) (*Repo, error) {
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return nil, fault.New(fault.RepoUnusable, "%q is not a directory", dir).WithHint("give --repo a directory inside a git checkout, or a bare repository")
	}
	at := caller{dir: dir}
	var places string
	var settings []string
	var both errgroup.Group
	both.Go(func() error {
		// Without a repository this fails too, and the other call says why.
		settings, _ = at.records(ctx, nil, "config", "--list", "--show-scope", "--show-origin", "-z")
		return nil
	})
	both.Go(func() (err error) {
		places, err = at.line(ctx, "rev-parse", "--path-format=absolute", "--git-dir", "--git-common-dir", "--is-inside-work-tree", "--show-cdup")
		return err
	})
	if err := both.Wait(); err != nil {
		return nil, fault.Or(err, fault.New(fault.RepoUnusable, "%s is not a usable git repository: %v", disk.Resolve(dir), err).
			WithHint("give --repo a directory inside a git checkout, or a bare repository"))
	}
	lines := strings.Split(places, "\n")
	if len(lines) < 3 || !filepath.IsAbs(lines[0]) || !filepath.IsAbs(lines[1]) {
		return nil, fault.New(fault.RepoUnusable, "git gave an unexpected answer about %s: %q", dir, places).WithHint("litectrl needs git 2.32 or later, and a path with no line break")
	}
	repo := &Repo{GitDir: disk.Resolve(lines[0]), Common: disk.Resolve(lines[1]), objectFormat: "sha1"}
	if lines[2] == "true" {
		repo.Top = filepath.Join(disk.Resolve(dir), lines[len(lines)-1])
	}
	for ; len(settings) >= 3; settings = settings[3:] {
		repo.note(settings[0], settings[1], settings[2])
	}
	return repo, nil
}

// note takes what matters from one setting, which is "key\nvalue" from "file:PATH".
func (r *Repo) note(scope, origin, setting string) {
	key, value, _ := strings.Cut(setting, "\n")
	if file, ok := strings.CutPrefix(origin, "file:"); ok && secret.InText(key+"="+value) {
		if !filepath.IsAbs(file) {
			file = r.Dir() + "/" + file
		}
		r.Logins = append(r.Logins, disk.Resolve(file))
	} else if scope == "global" && sharedSetting.MatchString(key) {
		r.UserConfig += configLines(key, value)
	}
	switch {
	case scope != "local" && key != "lfs.storage":
	case key == "extensions.objectformat":
		r.objectFormat = value
	case key == "extensions.refstorage":
		r.reftable = value == "reftable"
	case key == "extensions.partialclone" || strings.HasSuffix(key, ".promisor"):
		r.partial = true
	case key == "lfs.storage":
		r.lfsStorage = value
		if !filepath.IsAbs(value) {
			r.lfsStorage = filepath.Join(r.Common, value)
		}
	}
}

// Dir is where a person runs git for this repository.
func (r *Repo) Dir() string {
	if r.Top != "" {
		return r.Top
	}
	return r.GitDir
}

func (r *Repo) git() caller { return caller{dir: r.Dir()} }

// Command spells a git command for a hint.
func (r *Repo) Command(args ...string) string {
	return proc.Quote(append([]string{"git", "-C", r.Dir()}, args...)...)
}

// Resolve returns the commit that rev names, without fetching.
func (r *Repo) Resolve(ctx context.Context, rev string) (string, error) {
	commit, err := r.git().line(ctx, "rev-parse", "--verify", "--quiet", "--end-of-options", rev+"^{commit}")
	if Failed(err) {
		return "", fault.New(fault.BaseNotFound, "%q names no commit in %s", rev, r.Dir()).
			WithHint("check the name, or commit or fetch it first; litectrl never fetches")
	}
	return commit, err
}

// Checkouts lists the directories that hold the user's working files: this
// checkout, the main one, and their other worktrees.
func (r *Repo) Checkouts() []string {
	var dirs []string
	if r.Top != "" {
		dirs = append(dirs, r.Top)
	}
	if filepath.Base(r.Common) == ".git" {
		dirs = append(dirs, filepath.Dir(r.Common))
	}
	entries, _ := os.ReadDir(filepath.Join(r.Common, "worktrees"))
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), registrationPrefix) {
			continue
		}
		if tree := registeredTree(filepath.Join(r.Common, "worktrees", entry.Name())); tree != "" {
			dirs = append(dirs, disk.Resolve(tree))
		}
	}
	slices.Sort(dirs)
	return slices.Compact(dirs)
}

// Snapshot describes the source checkout's HEAD, index and config. It differs
// after any write to them, and costs the same for any size of repository.
func (r *Repo) Snapshot() string {
	var snapshot strings.Builder
	for _, path := range []string{filepath.Join(r.GitDir, "HEAD"), filepath.Join(r.GitDir, "index"), filepath.Join(r.Common, "config")} {
		if info, err := os.Stat(path); err == nil {
			fmt.Fprintln(&snapshot, path, info.Size(), info.ModTime().UnixNano())
		}
	}
	return snapshot.String()
}

// Paths lists a commit's files.
func (r *Repo) Paths(ctx context.Context, commit string) ([]string, error) {
	return r.git().records(ctx, nil, "ls-tree", "-r", "--full-tree", "--name-only", "-z", commit)
}

// File returns a file of a commit, or "" if it cannot be read.
func (r *Repo) File(ctx context.Context, commit, path string) string {
	content, _ := r.git().run(ctx, nil, "cat-file", "blob", commit+":"+path)
	return content
}

// IsDir reports whether a path is a directory of a commit.
func (r *Repo) IsDir(ctx context.Context, commit, path string) bool {
	kind, _ := r.git().line(ctx, "cat-file", "-t", commit+":"+path)
	return kind == "tree"
}

// Create makes the files in dir the one commit of a new repository.
func Create(ctx context.Context, dir string) error {
	git := caller{dir: dir}.with("GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1")
	for _, args := range []string{"init", "add --all", "-c user.name=litectrl -c user.email= commit --message=Start"} {
		if _, err := git.run(ctx, nil, strings.Fields(args)...); err != nil {
			return err
		}
	}
	return nil
}

// Dirty lists the tracked paths that have uncommitted changes, staged or not.
func (r *Repo) Dirty(ctx context.Context) ([]string, error) {
	entries, err := r.git().records(ctx, nil, "status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=all", "--untracked-files=no")
	for i, entry := range entries {
		entries[i] = entry[len("XY "):]
	}
	return entries, err
}

// configLines spells one setting as a config file has it.
func configLines(key, value string) string {
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace
	dot := strings.LastIndex(key, ".")
	section, subsection, nested := strings.Cut(key[:dot], ".")
	if nested {
		section += ` "` + quote(subsection) + `"`
	}
	return fmt.Sprintf("[%s]\n%s = \"%s\"\n", section, key[dot+1:], quote(value))
}
