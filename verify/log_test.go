package verify_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"litectrl/internal/secret"
	"litectrl/verify"
)

func TestLogKeepsHeadAndTail(t *testing.T) {
	t.Parallel()
	head, tail := strings.Repeat("h", verify.Keep), strings.Repeat("t", verify.Keep)
	for name, c := range map[string]struct{ printed, kept string }{
		"just fits":     {head + tail, head + tail},
		"one byte over": {head + "m" + tail, head + "\n[litectrl left out 1 bytes here]\n" + tail},
		"far over":      {head + strings.Repeat("m", 5_000_000) + tail, head + "\n[litectrl left out 5000000 bytes here]\n" + tail},
		// Masking after the cut would leave half of each secret.
		"secrets across both cuts": {
			head[4:] + token + token + tail[4:],
			head[4:] + secret.Mark[:4] + "\n[litectrl left out 8 bytes here]\n" + secret.Mark[4:] + tail[4:],
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			runner := newRunner(t)
			require.NoError(t, os.WriteFile(filepath.Join(runner.Dir, "output"), []byte(c.printed), 0o600))
			code, output := run(t, runner, []string{"cat", "output"})
			require.Zero(t, code)
			require.True(t, output == c.kept, "%d bytes, with %.200q in the middle", len(output), strings.Trim(output, "ht"))
		})
	}
}

func TestExcerpt(t *testing.T) {
	t.Parallel()
	for content, excerpt := range map[string]string{
		"short\n":             "short",
		"first line\nlast\n":  "last",
		"one very long line":  "ong line",
		"cut inside é1234567": "\uFFFD1234567",
	} {
		log := filepath.Join(t.TempDir(), "log")
		require.Empty(t, verify.Excerpt(log, 8))
		require.NoError(t, os.WriteFile(log, []byte(content), 0o600))
		require.Equal(t, excerpt, verify.Excerpt(log, 8))
	}
}

func TestAbridge(t *testing.T) {
	t.Parallel()
	text, cut := verify.Abridge([]byte("one\ntwo\nthree\nfour\nfive\nsix\n"), 20)
	require.Equal(t, "one\ntwo\n[2 lines, 10 bytes, are cut here]\nfive\nsix", text)
	require.True(t, cut)
	text, cut = verify.Abridge([]byte("one\n\xff\n"), 20)
	require.Equal(t, "one\n\uFFFD", text)
	require.False(t, cut)
}
