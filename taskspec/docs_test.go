package taskspec_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"litectrl/taskspec"
)

func TestTasksInTheDocsAreValid(t *testing.T) {
	t.Parallel()
	pages, err := filepath.Glob("../docs/*.md")
	require.NoError(t, err)
	found := 0
	for _, page := range append(pages, "../README.md") {
		text, err := os.ReadFile(page)
		require.NoError(t, err)
		for _, block := range regexp.MustCompile("(?s)```json\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
			base := ""
			if !strings.Contains(block[1], "base_sha") {
				base = strings.Repeat("a", 40)
			}
			_, err := taskspec.Load(strings.NewReader(block[1]), base)
			require.NoError(t, err, page)
			found++
		}
	}
	require.Positive(t, found)
}
