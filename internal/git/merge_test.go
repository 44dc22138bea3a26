package git_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"litectrl/internal/git"
)

// prelude lets a script edit a line, commit, and write the LFS pointer of a text.
const prelude = `
edit() { sed "$1" "$2" > .edited; cat .edited > "$2"; rm .edited; }
commit() { git add -A; git -c user.name=T -c user.email=t@example.com commit -qm change --allow-empty; git rev-parse HEAD; }
pointer() { printf 'version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %d\n' "$(printf %s "$1" | sha256sum | cut -c-64)" ${#1}; }
`

func sh(t *testing.T, dir, script string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", prelude+script)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Stderr = dir, &stderr
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1"}
	out, err := cmd.Output()
	require.NoError(t, err, "%s\n%s", script, &stderr)
	return strings.TrimSpace(string(out))
}

// move is a patch and a later commit, each made by a script on the same base.
type move struct {
	dir, patch, from, onto string
}

func newMove(t *testing.T, format, patch, onto string) move {
	m := move{dir: t.TempDir(), patch: filepath.Join(t.TempDir(), "patch")}
	m.from = sh(t, m.dir, "git init -q --object-format="+format+`
		seq 20 > f; mkdir d; echo x > d/x; printf 'a\0\n1\n2\n3\nb\n' > bin; ln -s f link; pointer old > large
		(seq 9; seq 9) > twice; commit`)
	sh(t, m.dir, patch+"\ngit add -A; git diff --cached --binary -C -C > "+m.patch+"; git reset -q --hard")
	m.onto = sh(t, m.dir, onto+"\ncommit")
	return m
}

func (m move) run(t *testing.T) (patch string, conflicts []string, err error) {
	repo, err := git.Open(t.Context(), m.dir)
	require.NoError(t, err)
	var out strings.Builder
	scratch := filepath.Join(t.TempDir(), "scratch")
	conflicts, err = repo.MovePatch(t.Context(), scratch, m.patch, m.from, m.onto, &out)
	require.Empty(t, sh(t, scratch, "ls -A"))
	return out.String(), conflicts, err
}

func TestMovePatch(t *testing.T) {
	t.Parallel()
	const odd = `for name in ':(glob)*' '-a b' 'é"\' "$(printf 'l\nf\tt')"; do echo 1 > "./$name"; done`
	const many = "mkdir m; for i in $(seq 450); do echo $i > m/$i; done"
	// Want makes the result from the later commit; "" leaves it as it is.
	for name, c := range map[string]struct{ patch, onto, want, conflicts string }{
		"empty":                  {patch: "", onto: "edit 1d f"},
		"other files":            {patch: "edit 1d f; rm d/x; echo n > n", onto: "echo y > d/y", want: "edit 1d f; rm d/x; echo n > n"},
		"other lines":            {patch: "edit s/^18/x/ f", onto: "edit 1,16d f", want: "printf '17\nx\n19\n20\n' > f"},
		"the same line":          {patch: "edit s/^5/x/ f; echo n > n", onto: "edit s/^5/y/ f", conflicts: "f"},
		"already there":          {patch: "edit 5s/5/x/ twice; rm d/x; echo n > n", onto: "edit 5s/5/x/ twice; rm d/x; echo n > n; echo z >> twice"},
		"partly there":           {patch: "edit 's/^2$/x/;s/^19/y/' f", onto: "edit 's/^2$/x/' f", want: "edit s/^19/y/ f"},
		"a block that is alike":  {patch: "edit 5s/5/x/ twice", onto: "edit 5s/5/y/ twice", conflicts: "twice"},
		"added twice":            {patch: "echo a > n", onto: "echo b > n", conflicts: "n"},
		"added with other modes": {patch: "echo a > n", onto: "echo a > n; chmod +x n", conflicts: "n"},
		"deleted and changed":    {patch: "rm f; echo y > d/x", onto: "edit 1d f; rm d/x", conflicts: "d/x f"},
		"mode and content":       {patch: "chmod +x f bin; echo y > d/x", onto: "edit 1d f; echo >> bin; chmod +x d/x", want: "chmod +x f bin; echo y > d/x"},
		"binary":                 {patch: "echo c >> bin", onto: "edit 1d f", want: "echo c >> bin"},
		"binary on both sides":   {patch: "echo c >> bin", onto: `printf 'z\0\n1\n2\n3\nb\n' > bin`, conflicts: "bin"},
		"symlinks":               {patch: "rm link f; echo l > link; ln -s bin f", onto: "echo y > d/y", want: "rm link f; echo l > link; ln -s bin f"},
		"symlink on both sides":  {patch: "ln -sf bin link", onto: "ln -sf twice link", conflicts: "link"},
		"symlink and mode":       {patch: "ln -sf bin f", onto: "chmod +x f", conflicts: "f"},
		"file and directory":     {patch: "rm -r f d; mkdir f; echo 1 > f/a; echo 2 > d", onto: "echo n > n", want: "rm -r f d; mkdir f; echo 1 > f/a; echo 2 > d"},
		"onto a directory":       {patch: "rm -r d; echo 2 > d", onto: "echo y > d/y", conflicts: "d"},
		"below a file":           {patch: "mkdir -p d/n/o; echo 1 > d/n/o/p", onto: "echo 2 > d/n", conflicts: "d/n/o/p"},
		"below a symlink":        {patch: "echo y > d/y", onto: "rm -r d; ln -s .. d", conflicts: "d/y"},
		"rename and copy":        {patch: "mv f g; edit 1d g; cp twice d/copy", onto: "echo n > n", want: "mv f g; edit 1d g; cp twice d/copy"},
		"rename of a changed":    {patch: "mv f g", onto: "edit 1d f", conflicts: "f"},
		"odd names":              {patch: odd, onto: "edit 1d f", want: odd},
		"many files":             {patch: many, onto: "mkdir m; echo 449 > m/449", want: "rm -r m; " + many},
		"LFS content":            {patch: "printf new > large", onto: "edit 1d f", want: "printf new > large"},
		"LFS already there":      {patch: "printf new > large; printf n > n", onto: "pointer new > large; pointer n > n"},
		"LFS on both sides":      {patch: "printf new > large", onto: "pointer other > large", conflicts: "large"},
	} {
		for _, format := range []string{"sha1", "sha256"} {
			t.Run(name+"/"+format, func(t *testing.T) {
				t.Parallel()
				m := newMove(t, format, c.patch, c.onto)
				patch, conflicts, err := m.run(t)
				require.NoError(t, err)
				require.Equal(t, c.conflicts, strings.Join(conflicts, " "))
				want := sh(t, m.dir, c.want+"\ngit add -A; git diff --cached --binary --full-index --no-renames")
				require.Equal(t, want, strings.TrimSpace(patch))
			})
		}
	}
}

func TestMovePatchLeavesTheRepositoryAlone(t *testing.T) {
	t.Parallel()
	m := newMove(t, "sha1", "edit s/^18/x/ f", "edit 1d f; echo '* merge=spy filter=spy diff=spy' > .gitattributes")
	sh(t, m.dir, `for key in merge.spy.driver filter.spy.clean filter.spy.smudge diff.spy.command; do git config $key "touch $PWD/spied"; done
		mkdir -p .git/hooks; printf '#!/bin/sh\ntouch %s/spied\n' $PWD > .git/hooks/post-index-change; chmod +x .git/hooks/*`)
	const look = "find . -type f | sort | xargs cksum"
	before := sh(t, m.dir, look)
	patch, _, err := m.run(t)
	require.NoError(t, err)
	require.Contains(t, patch, "@@ -14,6 +14,6 @@\n 15\n 16\n 17\n-18\n+x\n")
	require.Equal(t, before, sh(t, m.dir, look))
}

func TestMovePatchReadsOnlyTheDirectoriesThatItNeeds(t *testing.T) {
	t.Parallel()
	m := newMove(t, "sha1", "echo n > n", "edit 1d f")
	sh(t, m.dir, "rm -f .git/objects/$(git rev-parse HEAD:d | sed 's,..,&/,')")
	patch, _, err := m.run(t)
	require.NoError(t, err)
	require.Contains(t, patch, "+++ b/n\n")
}

func TestMovePatchRefusesAPatchOfAnotherCommit(t *testing.T) {
	t.Parallel()
	m := newMove(t, "sha1", "edit s/^5/x/ f", "edit s/^5/y/ f")
	m.from = m.onto
	_, _, err := m.run(t)
	require.True(t, git.Failed(err), "%v", err)
}
