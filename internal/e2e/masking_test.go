package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMaskingKeepsThePromptUsable(t *testing.T) {
	r := onNewest(t)
	r.setenv("POSTGRES_PASSWORD=postgres", "KEYBOARD=default", "MAX_TOKENS=100000", "TOKENIZERS_PARALLELISM=false", "API_TOKEN=canary-4711")
	r.commit(files{"postgres/db.go": "import postgres", "src/key.txt": "canary-4711", "AGENTS.md": "We use postgres."})
	r.task.Goal = "Make postgres the default driver for 100000 rows, with canary-4711."
	r.task.WritePaths = append(r.task.WritePaths, "postgres/db.go", "src/key.txt")
	r.task.Verify = commands(`cat postgres/db.go; echo " $KEYBOARD $MAX_TOKENS $TOKENIZERS_PARALLELISM ${POSTGRES_PASSWORD-withheld} ${API_TOKEN-withheld}"`)
	o := r.run().ready()

	prompt := r.model.prompts()[0]
	require.Contains(t, prompt, "Make postgres the default driver for 100000 rows, with [masked].")
	require.Contains(t, prompt, "We use postgres.")
	require.Contains(t, prompt, "cat postgres/db.go;")
	require.Contains(t, prompt, "path=\"postgres/db.go\">\nimport postgres\n")
	require.Regexp(t, `path="src/key.txt" note="partly masked[^>]*>\n\[masked\]\n`, prompt)
	require.Equal(t, "import [masked] default 100000 false withheld withheld\n", r.read(o.Verification[0].Log))
	require.Contains(t, r.litectrl("show", "task", "--markdown").stdout, "Make postgres the default driver for 100000 rows, with [masked].")
}
