package e2e

import (
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"litectrl/internal/disk"
)

// listTree prints all of a working tree: paths, types, modes and contents.
const listTree = `find . -name .git -prune -o -printf '%p %y %m\n' -type f -exec cksum {} ';' | sort`

// readyToApply makes a READY run whose patch deletes, changes, adds and grows a file.
func readyToApply(t *testing.T) *rig {
	r := onNewest(t)
	r.commit(files{"src/0/gone": "gone\n", "src/z/grows": "small\n"})
	r.model.does(fix + "; rm -r src/0; mkdir src/new; echo new > src/new/file; seq 100000 > src/z/grows")
	r.run().ready()
	r.setenv("LITECTRL=" + binary)
	r.write(r.dir, files{"list": "#!/bin/sh\n" + listTree})
	return r
}

func TestApplyOnAFullDisk(t *testing.T) {
	r := readyToApply(t)
	// Each round frees a little more, so that every write has its turn to fail.
	r.write(r.dir, files{"script": `mkdir small; mount -t tmpfs -o size=3m tmpfs small; git clone -q repo small/repo; cd small/repo
		before=$($RIG/list); cat /dev/zero > ../filler 2>/dev/null
		for round in $(seq 40); do
			$LITECTRL apply task > $RIG/said 2>&1; code=$?
			[ $code = 3 ] || break
			grep -q 'free space' $RIG/said && grep -q 'nothing was applied' $RIG/said || cat $RIG/said
			[ "$before" = "$($RIG/list)" ] || echo damaged
			truncate -s -$((round * 4))K ../filler
		done
		[ $round -gt 3 ] || echo "only $round rounds"
		echo "exit $code, $(wc -l < src/z/grows) lines"`})
	require.Equal(t, "exit 0, 100000 lines", r.shIn(r.dir, "unshare -rm sh script"))
}

func TestApplyInAReadOnlyDirectory(t *testing.T) {
	r := readyToApply(t)
	for _, dir := range []string{"src/z", "src/0", "src"} {
		r.sh("chmod 555 " + dir)
		before := r.sh(listTree)
		// In a user namespace of its own, root obeys permissions too.
		require.Regexp(t, `(?s)nothing was applied: .*`+dir+`.*permission denied.*exit 3`, r.sh(`unshare -U $LITECTRL apply task 2>&1 || echo exit $?`))
		require.Equal(t, before, r.sh(listTree))
		r.sh("chmod 755 " + dir)
	}
}

func TestApplyStoppedInASlowFilter(t *testing.T) {
	r := readyToApply(t)
	r.sh(`mkdir -p .git/info; echo 'grows filter=slow' > .git/info/attributes
		git config filter.slow.smudge 'touch $RIG/filtering; while [ -e $RIG/hold ]; do sleep 0.05; done; cat'`)
	before := r.sh(listTree)
	hold := func() *process {
		r.sh("rm -f ../filtering; touch ../hold")
		p := r.command("apply", "task", "--repo", r.repo).start()
		r.until("the filter to start", func() bool { return disk.Exists(r.dir + "/filtering") })
		return p
	}

	p := hold()
	require.NoError(t, p.Process.Signal(syscall.SIGTERM))
	time.AfterFunc(3*time.Second, func() { _ = os.Remove(r.dir + "/hold") })
	require.Equal(t, 143, p.wait().code)
	require.Equal(t, before, r.sh(listTree))

	hold().kill()
	require.Empty(t, r.sh("git status --porcelain; rm ../hold"))
	require.Zero(t, r.litectrl("apply", "task", "--repo", r.repo).code)
}
