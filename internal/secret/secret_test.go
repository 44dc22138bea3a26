package secret_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"litectrl/internal/secret"
)

func TestWhichVariablesCount(t *testing.T) {
	t.Parallel()
	for _, pair := range []string{
		"OPENAI_API_KEY=x", "AWS_ACCESS_KEY_ID=x", "GITHUB_TOKEN=x", "client_secret=x", "PGPASSWORD=x", "MYSQL_PWD=x", "DB_PASS=x",
		"GPG_PASSPHRASE=x", "GOOGLE_APPLICATION_CREDENTIALS=x", "SSH_AUTH_SOCK=x", "SSH_AGENT_PID=1", "npm_config__auth=x",
		"GH_PAT=x", "CI_JOB_JWT=x", "SENTRY_DSN=x", "SLACK_WEBHOOK_URL=x", "SESSION_COOKIE=x", "EMPTY_TOKEN=",
		"DATABASE_URL=postgres://app:hunter22@db.example/app", "REDIS_URL=redis://:hunter22@db.example",
	} {
		name, _, _ := strings.Cut(pair, "=")
		require.Equal(t, []string{name}, secret.Find([]string{pair}).Names())
	}
	require.Empty(t, secret.Find([]string{
		"PATH=/bin", "GOPATH=/go", "PWD=/a", "OLDPWD=/b", "HOME=/home/a", "GIT_AUTHOR_NAME=A", "COMPASS=x", "NOTE=my token",
		"PROXY=http://proxy.example:3128/", "REMOTE=ssh://git@git.example/a", "PAGE=https://a.example:8080/@b",
	}).Names())
}

func TestWithhold(t *testing.T) {
	t.Parallel()
	environ := []string{"A_TOKEN=x", "HOME=/home/a", "B_TOKEN=y", "PROVIDER=z"}
	set := secret.Find(environ, "PROVIDER")
	require.Equal(t, []string{"HOME=/home/a"}, set.Withhold(environ))
	require.Equal(t, []string{"HOME=/home/a", "B_TOKEN=y"}, set.Withhold(environ, "B_TOKEN"))
	require.Equal(t, "A_TOKEN=x", environ[0], "the caller's slice")
}

func TestLoginsInSettingsFiles(t *testing.T) {
	t.Parallel()
	for text, holdsLogin := range map[string]bool{
		"url = https://abc123@git.example/a.git": true,
		"extraheader = AUTHORIZATION: basic abc": true,
		"<password>abc</password>":               true,
		`token = "abc"`:                          true,
		"npmAuthIdent: abc":                      true,
		"url = ssh://git@git.example/a.git":      false,
		"email = a@example.com":                  false,
	} {
		file := filepath.Join(t.TempDir(), "settings")
		require.False(t, secret.InFile(file))
		require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
		require.Equal(t, holdsLogin, secret.InFile(file), text)
		require.Equal(t, holdsLogin, secret.InText(text), text)
	}
}
