package verify_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"litectrl/internal/fault"
	"litectrl/internal/secret"
	"litectrl/verify"
)

const token = "s3cr3t-value"

func newRunner(t *testing.T) verify.Runner {
	t.Helper()
	env := []string{"PATH=" + os.Getenv("PATH"), "API_TOKEN=" + token}
	return verify.Runner{Dir: t.TempDir(), Env: env, Secrets: secret.Find(env)}
}

func sh(script string) []string { return []string{"sh", "-c", script} }

func run(t *testing.T, runner verify.Runner, argv []string) (code int, output string) {
	t.Helper()
	log := filepath.Join(t.TempDir(), "log")
	result, err := runner.Run(t.Context(), argv, log)
	require.NoError(t, err)
	content, err := os.ReadFile(log)
	require.NoError(t, err)
	return result.ExitCode, string(content)
}

func TestExitCodeAndOutput(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		argv   []string
		code   int
		output string
	}{
		"both streams in order":  {sh("echo a; echo b >&2; echo c; exit 3"), 3, "a\nb\nc\n"},
		"words reach no shell":   {[]string{"printf", "%s|", "a b", "$PATH", "*", ";", ""}, 0, "a b|$PATH|*|;||"},
		"no standard input":      {sh("cat; test ! -t 0 && test ! -p /dev/stdin"), 0, ""},
		"nothing is inherited":   {sh(`echo "${HOME-unset}"`), 0, "unset\n"},
		"killed by a signal":     {sh("kill -KILL $$"), 137, ""},
		"secret in three writes": {sh("printf 'a s3c'; env printf r3t- >&2; env printf 'value b s3c'"), 0, "a [masked] b s3c"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			code, output := run(t, newRunner(t), c.argv)
			require.Equal(t, c.code, code)
			require.Equal(t, c.output, output)
		})
	}
}

func TestMissingProgramExitsAsInAShell(t *testing.T) {
	t.Parallel()
	code, output := run(t, newRunner(t), []string{"no-such-program"})
	require.Equal(t, 127, code)
	require.Contains(t, output, "no-such-program")
}

func TestSandboxThatFailsGivesNoVerdict(t *testing.T) {
	t.Parallel()
	for _, code := range []string{"0", "1"} {
		runner := newRunner(t)
		runner.Sandbox = sh("echo no namespaces >&2; exit " + code)
		result, err := runner.Run(t.Context(), []string{"true"}, filepath.Join(t.TempDir(), "log"))
		require.EqualError(t, err, "the sandbox did not start true (exit "+code+"): no namespaces")
		require.Equal(t, fault.SandboxUnavailable, fault.From(err).Reason)
		require.Equal(t, -1, result.ExitCode)
	}
}

func TestSandboxThatWorksStaysOutOfTheLog(t *testing.T) {
	t.Parallel()
	runner := newRunner(t)
	runner.Sandbox = append(sh(`echo a warning >&2; INSIDE=yes exec "$@"`), "sandbox")
	code, output := run(t, runner, sh("echo $INSIDE; exit 1"))
	require.Equal(t, 1, code)
	require.Equal(t, "yes\n", output)
}
