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
		"POSTGRES_PASSWORD=postgres", "MAX_PASSWORD=123456", "API_TOKENS=123456", "MAX_TOKENS=abc123def", "MAX_TOKEN=123456", "COMMONKEY=x",
		"KEYCLOAK_ADMIN_PASSWORD=x", "TOKENIZER_API_KEY=x", "KEYBOARD_AUTH=x", "VALKEY_URL=redis://:hunter22@db.example",
	} {
		name, _, _ := strings.Cut(pair, "=")
		require.Equal(t, []string{name}, secret.Find([]string{pair}).Names())
	}
	require.Empty(t, secret.Find([]string{
		"PATH=/bin", "GOPATH=/go", "PWD=/a", "OLDPWD=/b", "HOME=/home/a", "GIT_AUTHOR_NAME=A", "COMPASS=x", "NOTE=my token",
		"PROXY=http://proxy.example:3128/", "REMOTE=ssh://git@git.example/a", "PAGE=https://a.example:8080/@b",
		"KEYBOARD=default", "XKB_KEYMAP=us", "KEYTIMEOUT=1", "KEYCLOAK_URL=http://localhost", "VALKEY_HOST=localhost", "CHAOS_MONKEY=on",
		"TOKENIZERS_PARALLELISM=false", "TIKTOKEN_CACHE_DIR=/tmp/a", "COOKIECUTTER_CONFIG=/a", "MAX_TOKENS=100000",
		"LLM_MAX_OUTPUT_TOKENS=32k", "TOKEN_LIMIT=100_000", "JWT_TTL=15m", "PASSWORD_MIN_LENGTH=12", "KEY_SIZE=2048",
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

		// npm, Yarn and Bun
		"_auth=abc":                                                             true,
		"//npm.example/:_authToken=${NPM_TOKEN}":                                true,
		"//npm.example/:_password = abc":                                        true,
		`"//npm.example/:_authToken" "abc"`:                                     true,
		"email a\n_auth abc":                                                    true,
		"registry=https://npm.example/a1B2c3D4e5F6g7H8i9J0/team/":               true,
		`a = { username = "a", password = "abc" }`:                              true,
		"registry=https://npm.example/\nalways-auth=true\ninit-author-name=Pat": false,
		"registry \"https://npm.example\"\nlastUpdateCheck 1":                   false,
		"npmAlwaysAuth: true\nnodeLinker: pnp":                                  false,
		// pip, uv and conda
		"index-url = https://a:abc@pypi.example/simple":     true,
		"proxy = me:abc@proxy.example:3128":                 true,
		"channels:\n  - https://conda.example/t/ab-12/team": true,
		"[global]\nindex-url = https://pypi.example/simple": false,
		"channels:\n  - conda-forge\nssl_verify: true":      false,
		// Bundler and RubyGems
		`BUNDLE_GEMS__EXAMPLE__COM: "abc"`:     true,
		`BUNDLE_GEM__EXAMPLE__COM: "abc"`:      true,
		`BUNDLE_HTTPS://GEMS__EXAMPLE/: "abc"`: true,
		`BUNDLE_LOCALHOST: "me:abc"`:           true,
		":rubygems_api_key: abc":               true,
		":github: Bearer abc":                  true,
		"BUNDLE_PATH: \"vendor\"\nBUNDLE_WITHOUT: \"development:test\"\nBUNDLE_BUILD__PG: \"--with-a\"\nBUNDLE_GEM__TEST: \"rspec\"": false,
		`BUNDLE_MIRROR__HTTPS://GEMS__EXAMPLE/: "https://mirror.example"`:                                                            false,
		"gem: --no-document": false,
		// Gradle and Maven
		"gpr.key=abc":                                         true,
		"signingKey=abc":                                      true,
		"nexusPass = abc":                                     true,
		"repoPassword abc":                                    true,
		"secret.deploy=abc":                                   true,
		"<passphrase>abc</passphrase>":                        true,
		"<sonar.token>abc</sonar.token>":                      true,
		"<httpHeaders><property><name>X</name>":               true,
		"org.gradle.jvmargs=-Xmx2g -Dfile.encoding=UTF-8":     false,
		"<mirror><url>https://maven.example/a</url></mirror>": false,
		// mise and Go
		"[env]\nGH_PAT = 'abc'":                                     true,
		"[env]\nMINE = 'ghp_a1B2c3D4e5F6g7H8i9J0'":                  true,
		"GOPROXY=https://abc@proxy.example,direct":                  true,
		"t\x00o\x00k\x00e\x00n\x00":                                 true,
		"[tools]\n\"npm:prettier\" = \"3\"\n[env]\nKEYBOARD = 'us'": false,
		"GOPROXY=https://proxy.example,direct\nGOAUTH=netrc":        false,
		// git, as "git config --list" spells it
		"user.signingkey=ABC123":                      false,
		"user.name=Pat Key":                           false,
		"credential.https://git.example.helper=store": false,
		"credential.credentialstore=cache":            false,
		"branch.fix-token.remote=origin":              false,
	} {
		file := filepath.Join(t.TempDir(), "settings")
		require.False(t, secret.InFile(file))
		require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
		require.Equal(t, holdsLogin, secret.InFile(file), text)
		require.Equal(t, holdsLogin, secret.InText(text), text)
	}
}

func TestAnUnreadableFileMayHoldALogin(t *testing.T) {
	t.Parallel()
	require.True(t, secret.InFile(t.TempDir()))
}
