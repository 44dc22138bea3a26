package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"litectrl/appserver"
	"litectrl/internal/disk"
)

const (
	oldest = appserver.OldestVersion
	newest = appserver.NewestTested
)

var (
	// binary is the litectrl under test. It has the race detector if the tests do.
	binary     string
	buildFlags = []string{"-ldflags=-s -w"}
	// project is the root of this module.
	project = disk.Resolve("../..")
)

func TestMain(m *testing.M) {
	if os.Getenv(tapVariable) != "" {
		os.Exit(tapMain())
	}
	if os.Getenv(noMountsVariable) != "" {
		os.Exit(withoutMountsMain())
	}
	if err := runTests(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runTests(m *testing.M) error {
	for _, version := range []string{oldest, newest} {
		if !disk.Exists(codexBin(version)) {
			return fmt.Errorf("codex %s is not installed; `make test` installs it", version)
		}
	}
	dir, err := os.MkdirTemp("", "litectrl-e2e-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	binary = filepath.Join(dir, "litectrl")
	build := exec.Command("go", slices.Concat([]string{"build", "-o", binary}, buildFlags, []string{"litectrl/cmd/litectrl"})...)
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build: %w\n%s", err, out)
	}
	if m.Run() != 0 {
		return fmt.Errorf("tests failed")
	}
	return nil
}

// plainExec runs Codex as it comes, except that it fetches no plugins from the internet.
var plainExec = []string{"exec", "-c", "features.plugins=false"}

// codexBin is the program that npm installs, as a user has it on PATH.
func codexBin(version string) string {
	return filepath.Join(project, ".tools", "codex-"+version, "node_modules", ".bin", "codex")
}
