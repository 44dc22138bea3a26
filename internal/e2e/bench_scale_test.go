package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"litectrl/internal/disk"
)

// BenchmarkScale gives each input ten times its size.
func BenchmarkScale(b *testing.B) {
	smallFiles := func(dir string, count int) string {
		return fmt.Sprintf("top=%s; mkdir -p $top; cd $top; seq %d | xargs mkdir -p; for dir in *; do seq 100 | split -l 1 - $dir/; done", dir, count/100)
	}
	header("ten times the", "small", "large", "ratio", "our peak memory")
	for _, c := range []struct {
		name    string
		small   int
		arrange func(r *rig, size int)
	}{
		{"files: 5,000", 5000, func(r *rig, size int) { r.grow(size, 1) }},
		{"files in the user's cache: 10,000", 10000, func(r *rig, size int) { r.sh(smallFiles("~/.npm/_cacache", size)) }},
		{"files that set-up adds to a cache: 5,000", 5000, func(r *rig, size int) {
			r.task.Setup = commands(smallFiles("~/.npm/_cacache/$(cat /proc/sys/kernel/random/uuid)", size))
		}},
		{"files that set-up installs: 5,000", 5000, func(r *rig, size int) { r.task.Setup = commands(smallFiles("ignored", size)) }},
		{"output of set-up: 100 MB", 100, func(r *rig, size int) {
			r.setenv("A_TOKEN=a value to mask")
			r.task.Setup = commands(fmt.Sprintf("yes 'a line of output' | head -c %d000000", size))
		}},
	} {
		var took []time.Duration
		var peak string
		for _, size := range []int{c.small, 10 * c.small} {
			r := newRig(b, newest)
			c.arrange(r, size)
			peak = r.peak()
			r.task.TaskID = "timed"
			took = append(took, r.timed(r.command(r.taskArgs()...).Cmd))
			require.NoError(b, disk.RemoveAll(r.dir))
		}
		row(c.name, took[0], took[1], ratio(took[1], took[0]), peak)
	}
}

// BenchmarkDisk shows what 200 runs with --release leave, while the base moves.
func BenchmarkDisk(b *testing.B) {
	r := newRig(b, newest)
	r.grow(500, 1)
	r.task.Setup = commands("mkdir -p ignored ~/.npm/_cacache; head -c 1000000 /dev/zero | tee ignored/dependency /tmp/scratch > ~/.npm/_cacache/entry")
	header("runs with `--release`", "workspaces and caches, KB", "state and evidence, KB")
	for run := 1; run <= 200; run++ {
		r.commit(files{"README.md": fmt.Sprintln(run)})
		r.run("--release").ready()
		if run == 1 || run == 20 || run == 200 {
			row(run, r.sh("du -sk ~/.litectrl/workspaces | cut -f1"), r.sh("du -sck ~/.litectrl/state* | tail -1 | cut -f1"))
		}
	}
}
