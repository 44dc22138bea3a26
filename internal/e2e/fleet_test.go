//go:build tools

package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"litectrl/taskspec"
)

var fleetSize = flag.Int("fleet", 12, "how many repositories the fleet has")

// The commands are those of docs/unattended.md. Every third repository needs a turn.
func TestToolFleetIsKilledAndStartedAgain(t *testing.T) {
	r := newRig(t, newest)
	recipe := regexp.MustCompile(`(?s)## Many repositories.*?\n(parallel .*?)\n\n?(litectrl list .*?)\n`).FindStringSubmatch(r.read(project + "/docs/unattended.md"))
	require.NotNil(t, recipe)
	r.shIn(r.home, fmt.Sprintf(`for n in $(seq %d); do git clone -q $RIG/repo src/$n; cd src/$n; echo "$n v1" > src/lock; [ $((n %% 3)) = 0 ] || echo fixed > src/a.txt
		git add -A; git commit -qm lock; git update-ref refs/remotes/origin/main HEAD; pwd; cd ~; done > repos.txt`, *fleetSize))
	r.task.TaskID, r.task.Turn, r.task.BeforeTurn = "bump-deps", taskspec.IfNeeded, commands("sed -i s/v1/v2/ src/lock")
	r.write(r.home, files{"tasks/bump-deps.json": r.read(r.taskFile())})
	r.setenv("PATH=" + filepath.Dir(binary) + ":" + os.Getenv("PATH"))
	type entry struct {
		Repo, Status, Reason string
		Turns                int
	}
	list := func() (runs []entry) {
		require.NoError(t, json.Unmarshal([]byte(r.litectrl("list", "--task", "bump-deps", "--json").stdout), &runs))
		return runs
	}

	first := exec.Command("sh", "-c", recipe[1])
	first.Dir, first.Env = r.home, r.env
	require.NoError(t, first.Start())
	require.Eventually(t, func() bool { return len(list()) >= *fleetSize/2 }, 10*time.Minute, 50*time.Millisecond)
	// Parallel gives each job a process group of its own, so they are found by the rig's variable.
	r.until("the fleet to die", func() bool {
		for pid := range r.processes() {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
		return len(r.processes()) == 0
	})
	_ = first.Wait()

	r.shIn(r.home, recipe[1]+" || true")
	runs, paid, uncertain := list(), 0, 0
	require.Len(t, runs, *fleetSize)
	for _, run := range runs {
		require.LessOrEqual(t, run.Turns, 1)
		paid += run.Turns
		if run.Reason == "RUN_UNCERTAIN" {
			uncertain++ // it was killed in its turn
			continue
		}
		require.Equal(t, filepath.Base(run.Repo)+" v2\nfixed", r.shIn(run.Repo, "litectrl apply bump-deps >/dev/null; cat src/lock src/a.txt"))
	}
	require.Equal(t, *fleetSize/3, paid)
	require.LessOrEqual(t, r.model.turns(), paid)
	require.LessOrEqual(t, uncertain, 4)
	require.Equal(t, *fleetSize-uncertain, strings.Count(r.shIn(r.home, recipe[2]), "READY"))
	t.Logf("%d repositories, %d turns, %d of them cut short by the kill", len(runs), paid, uncertain)
}
