//go:build tools

package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestToolGitLFSPatchIsAppliedOnce(t *testing.T) {
	r := onNewest(t)
	r.sh("git lfs install --skip-repo; git lfs track '*.bin'")
	r.commit(files{"src/large.bin": "large\n"})
	r.model.does(fix + "; echo more >> src/large.bin; echo new > src/new.bin")
	r.run().ready()
	apply := func(flags ...string) outcome {
		return r.litectrl(append([]string{"apply", "task", "--repo", r.repo}, flags...)...)
	}
	require.Zero(t, apply().code)
	require.Equal(t, "large\nmore\nnew", r.sh("cat src/*.bin"))
	require.Contains(t, apply().stderr, "already applied")
	r.commit(nil)
	require.Contains(t, apply().stderr, "already applied")

	r.commit(files{"src/large.bin": "other\n"})
	require.Contains(t, apply("--3way").stderr, "left as in HEAD: src/large.bin")
	require.Equal(t, "other\n", r.read(r.repo+"/src/large.bin"))
}
