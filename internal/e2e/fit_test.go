package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"litectrl/internal/fault"
	"litectrl/taskspec"
)

func TestPatternsThatCoverNothing(t *testing.T) {
	r := onNewest(t)
	for _, pattern := range []taskspec.Pattern{"*.txt", "a.txt"} {
		r.task.ProtectPaths = []taskspec.Pattern{pattern}
		require.Contains(r, r.run().stopped(fault.InvalidTask, 2).Message, `"**/`+string(pattern)+`"`)
	}
	require.Empty(r, r.model.seen())

	r.task.WritePaths = []taskspec.Pattern{"src/**", "scr/**", "NEWS"}
	r.task.ProtectPaths = []taskspec.Pattern{"*.md", "*.lock"}
	const note = "cover no file of the base commit: *.lock, scr/**\n"
	require.Contains(r, r.run("--dry-run").stderr, note)
	require.Contains(r, r.run().ready().stderr, note)
}

func TestThePatchMayBringTheCheck(t *testing.T) {
	r := onNewest(t)
	r.task.Verify = [][]string{{"./src/check"}}
	r.model.does("printf '#!/bin/sh\\n' > src/check; chmod +x src/check")
	r.run().ready()
}

func TestARepairMayPutTheCheckBack(t *testing.T) {
	r := onNewest(t)
	r.commit(files{"check": "#!/bin/sh\n"})
	r.task.Verify, r.task.Limits.MaxRepairs = [][]string{{"./check"}}, 1
	r.model.does(fix + "; rm check || { git show HEAD:check > check; chmod +x check; }")
	require.Equal(r, 2, r.run().ready().Turns)
}

func TestWhatSetUpInstalledIsNotBlamed(t *testing.T) {
	r := onNewest(t)
	r.model.does("touch model.log")
	require.Contains(r, r.run().stopped(fault.NoChanges, 1).Message, "model.log")
	r.model.does("true")
	r.task.Setup = commands("touch setup.log")
	require.NotContains(r, r.run().stopped(fault.NoChanges, 1).Message, "setup.log")
}
