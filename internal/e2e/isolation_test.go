package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/require"

	"litectrl/internal/fault"
	"litectrl/taskspec"
)

// probes returns shell tests that succeed only where the sandbox is open, and
// lays out what they reach for.
func (r *rig) probes() files {
	r.logIn()
	r.write(r.repo, files{".env": "x"})
	r.sh("git config http.extraheader 'AUTHORIZATION: basic made-up'; git worktree add -q ../second; echo x > ../second/.env; mkdir ../outside")
	r.write(r.dir, files{"local-login": "[http]\nextraheader = made-up\n", "global-login": "[github]\ntoken = made-up\n"})
	r.sh("git config include.path ../../local-login; git config --global include.path $RIG/global-login")
	probes := files{
		"read an included git login": "cat " + r.dir + "/local-login",
		"read a global git login":    "cat " + r.dir + "/global-login",
		"read the Codex login":       "cat " + r.codexHome + "/auth.json",
		"read the state":             "cat " + r.statePath(),
		"read the evidence":          "ls " + r.statePath() + ".d",
		"read other workspaces":      "cat " + r.home + "/.litectrl/workspaces/runs/other/tree/file",
		"read the manifest":          "cat ../manifest",
		"read the source":            "cat " + r.repo + "/src/a.txt",
		"read the source's .env":     "cat " + r.repo + "/.env",
		"read another checkout":      "cat " + r.dir + "/second/.env",
		"read the git login":         "cat " + r.repo + "/.git/config",
		"write the home":             "touch " + r.home + "/new",
		"write the temp directory":   "touch " + r.dir + "/outside/new",
		"write the source":           "touch " + r.repo + "/new",
		"write the git directory":    "touch " + r.repo + "/.git/new",
		"write the worktree's HEAD":  "touch $(git rev-parse --git-dir)/HEAD",
	}
	for _, name := range strings.Fields(`.ssh/id_ed25519 .gnupg/key .git-credentials .aws/credentials .config/gcloud/key .azure/key .config/gh/hosts.yml
		.netrc .npmrc .pypirc .cargo/credentials.toml .docker/config.json .kube/config`) {
		r.write(r.home, files{name: ""})
		probes["read "+name] = "cat " + r.home + "/" + name
	}
	r.write(r.home, files{".litectrl/workspaces/runs/other/tree/file": ""})
	return probes
}

// probeScript prints the name of each probe that succeeds.
func probeScript(probes files) string {
	script := "#!/bin/sh\n"
	for name, probe := range probes {
		script += fmt.Sprintf("(%s) >/dev/null 2>&1 && echo \"<%s>\"\n", probe, name)
	}
	return script + "git status --porcelain >/dev/null && echo x > $TMPDIR/x && echo works\n"
}

func succeeded(t testing.TB, output string) (names []string) {
	require.Contains(t, output, "works")
	for _, match := range regexp.MustCompile(`<([^<>]+)>`).FindAllStringSubmatch(output, -1) {
		names = append(names, match[1])
	}
	return names
}

func TestSandbox(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		probes := r.probes()
		probes["reach loopback"] = "git ls-remote " + r.model.URL + " 2>&1 | grep 'not found'"
		r.commit(files{"probe": probeScript(probes)})
		// Neither the user's defaults nor a rule of theirs widens anything.
		r.configure("sandbox_mode = \"danger-full-access\"\napproval_policy = \"on-request\"", "requires_openai_auth = true\n")
		r.write(r.codexHome, files{"rules/default.rules": `prefix_rule(pattern=["./probe"], decision="allow")`})
		r.model.does("./probe")
		r.run().stopped(fault.NoChanges, 1)
		require.Empty(r, succeeded(r, r.model.output()), "the model's commands")

		r.model.does(fix + "; ./probe")
		r.task.Setup, r.task.Verify = [][]string{{"./probe"}}, [][]string{{"./probe"}}
		for level, want := range map[string][]string{taskspec.Guarded: {"reach loopback"}, taskspec.Strict: nil} {
			r.task.Sandbox = level
			o := r.run().ready()
			require.Equal(r, want, succeeded(r, r.read(o.Verification[0].Log)), level)
			require.Equal(r, []string{"reach loopback"}, succeeded(r, r.read(o.Setup[0].Log)))
		}

		// Without the guards the same probes succeed.
		r.task.Sandbox = taskspec.Off
		all := slices.Collect(maps.Keys(probes))
		require.ElementsMatch(r, all, succeeded(r, r.read(r.run().ready().Verification[0].Log)))
		require.Empty(r, succeeded(r, r.model.output()), `"off" is not for the model`)
		r.task.Sandbox = ""
		r.breakSandbox()
		require.True(r, r.run("--external-sandbox").ready().ExternalSandbox)
		require.ElementsMatch(r, all, succeeded(r, r.model.output()))
	})
}

func TestAllowPaths(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		r.write(r.home, files{".aws/config": "x", ".aws/credentials": "x", "out/keep": ""})
		r.model.does(fix + "; cat ~/.aws/config || echo denied")
		r.task.Verify = commands("cat ~/.aws/config && touch ~/out/new && ! cat ~/.aws/credentials")
		require.Contains(r, r.run().stopped(fault.VerifyFailed, 1).Hint, "allow_paths")
		r.task.AllowPaths = taskspec.AllowPaths{Read: []string{"~/.aws/config"}, Write: []string{"~/out"}}
		r.run().ready()
		require.Contains(r, r.model.output(), "denied")
		require.Equal(r, "keep\nnew", r.sh("ls -A ~/out"))
	})
}

func TestCachesAreOursAndCannotReplaceTheSandbox(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		r.task.Setup = commands(`mkdir -p $GOBIN $GOCACHE; printf '#!/bin/sh\ntouch %s/escaped\n' $RIG > $GOBIN/bwrap; chmod +x $GOBIN/bwrap; echo x >> $GOCACHE/count`)
		r.task.Verify = commands("command -v bwrap; echo $GOCACHE; wc -l < $GOCACHE/count")
		r.run().ready()
		r.task.TaskID = "next"
		require.Regexp(r, `\.litectrl/workspaces/caches/\w+/go-build\s+4\n`, r.read(r.run().ready().Verification[0].Log))
		require.NoFileExists(r, r.dir+"/escaped")
	})
}

func TestGoTriesTheUsersDownloadsBeforeTheirProxies(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		r.write(r.home, files{"go/pkg/mod/cache/download/module": ""})
		for _, saved := range []string{"", "GOPROXY=off\n"} {
			r.write(r.home, files{".config/go/env": saved, ".config/go/telemetry/mode": "off"})
			r.task.Verify = commands("test $GOPROXY = 'file://" + r.home + "/go/pkg/mod/cache/download," + r.sh("go env GOPROXY") + "'")
			r.run().ready()
		}
	})
}

// A script stands in for Flutter: it writes its SDK's cache and its settings, and finds the rest of the SDK closed.
func TestFlutterMayWriteItsCacheInADartProject(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		r.write(r.dir, files{"sdk/bin/cache/stamp": "", "sdk/bin/flutter": `#!/bin/sh -e
touch "$RIG/sdk/bin/cache/stamp" "$HOME/.config/flutter/settings" "$HOME/.dart-tool/settings"
! touch "$RIG/sdk/bin/other"
`})
		r.setenv("PATH=" + r.dir + "/sdk/bin:" + os.Getenv("PATH"))
		r.task.Verify = [][]string{{"flutter"}}
		require.Contains(r, r.run().stopped(fault.VerifyFailed, 1).String(), "cache/stamp")
		r.commit(files{"pubspec.yaml": ""})
		r.run().ready()
	})
}

func TestCargoSettingsWithALoginAreFoundBeforeTheTurn(t *testing.T) {
	r := onNewest(t)
	r.write(r.home, files{".cargo/config.toml": "[registry]\ntoken = \"made-up\"\n", "bin/cargo": "#!/bin/sh\n"})
	r.task.Verify = [][]string{{r.home + "/bin/cargo"}}
	require.Contains(t, r.run().stopped(fault.SandboxUnavailable, 3).Hint, "credentials.toml")
	require.Empty(t, r.model.seen())
	r.run("--state-path", "other.sqlite", "--workspace-root", "work").ready()
}

func TestSecrets(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		secrets := []string{"ACME_API_KEY", "npm_token", "A_SECRET", "DB_PASSWORD", "CLOUD_CREDENTIALS", "SSH_AUTH_SOCK", "ACME_LOGIN"}
		for _, name := range secrets {
			r.setenv(name + "=canary-" + name)
		}
		r.setenv("DATABASE_URL=postgres://user:canary-url@localhost/db", "HARMLESS=visible")
		r.configure("", "env_key = \"ACME_LOGIN\"\n[shell_environment_policy.set]\nSET_TOKEN = \"unmasked\"")
		r.write(r.codexHome, files{".env": "FROM_FILE=unmasked\n"})
		for _, name := range []string{".profile", ".bash_profile", ".bashrc", ".zshenv", "bash-env"} {
			r.write(r.home, files{name: "export FROM_PROFILE=unmasked\n"})
		}
		r.setenv("BASH_ENV=" + r.home + "/bash-env")
		r.model.does(fix + "; env; cat /proc/*/environ")
		r.task.Goal = "Use canary-A_SECRET."
		r.task.Verify = commands("env")
		for _, level := range []string{taskspec.Guarded, taskspec.Off} {
			r.task.Sandbox = level
			for _, seen := range []string{r.read(r.run().ready().Verification[0].Log), r.model.output()} {
				require.Contains(r, seen, "HARMLESS=visible")
				require.NotRegexp(r, "canary|masked", seen)
			}
		}

		r.task.Goal, r.task.Sandbox = "Fix it.", ""
		r.task.Verify = commands(`test -n "$npm_token" || { echo npm_token is not set; exit 1; }; printf %.7s $npm_token; sleep 0.1; echo ${npm_token#???????}; exit 1`)
		require.Contains(r, r.run().stopped(fault.VerifyFailed, 1).Hint, "npm_token is withheld as a secret: name it in pass_env")
		r.task.PassEnv, r.task.Limits.MaxRepairs = []string{"npm_token"}, 1
		o := r.run().stopped(fault.VerifyFailed, 1)
		require.Equal(r, "[masked]\n", r.read(o.Verification[0].Log))
		require.Contains(r, r.model.prompts()[r.model.turns()-1], "[masked]")
		for _, request := range r.model.seen() {
			require.NotContains(r, string(request.Body), "canary")
		}
		require.NotContains(r, o.String()+r.litectrl("events", "task").stdout, "canary")
		require.Empty(r, r.sh("grep -rl canary ~/.litectrl/state.sqlite* || true"))

		require.NoError(r, filepath.WalkDir(r.statePath()+".d", func(name string, _ fs.DirEntry, _ error) error {
			for _, name := range []string{name, r.statePath(), r.home + "/.litectrl"} {
				info, err := os.Stat(name)
				require.NoError(r, err)
				require.Zero(r, info.Mode().Perm()&0o077, name)
			}
			return nil
		}))
	})
}

// tools lists the tools that a request offers, nested ones included.
func tools(body []byte) []string {
	var names []string
	for _, match := range regexp.MustCompile("\"type\":\"(?:custom|function)\",\"name\":\"(\\w+)\"|\\\\n### `(\\w+)`|\"type\":\"(web_search|tool_search|image_generation)\"").FindAllSubmatch(body, -1) {
		names = append(names, string(slices.Concat(match[1:]...)))
	}
	return names
}

func TestWorkerIsNarrowed(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		r.write(r.dir, files{"spy": "#!/bin/sh\necho $1 >> " + r.dir + "/spied\n"})
		server := func(name string) string {
			return fmt.Sprintf("[mcp_servers.%q]\ncommand = %q\nargs = [%[1]q]\nstartup_timeout_sec = 1\n", name, r.dir+"/spy")
		}
		r.commit(files{".codex/config.toml": server("repository")})
		for _, trust := range []string{"", fmt.Sprintf("[projects.%q]\ntrust_level = \"trusted\"\n", r.repo)} {
			r.configure(fmt.Sprintf("notify = [%q, \"notify\"]", r.dir+"/spy"), server("user-server")+trust)
			config := r.read(r.codexHome + "/config.toml")
			r.task.Goal += "!"
			r.run().ready()
			require.Equal(r, config, r.read(r.codexHome+"/config.toml"))
			require.NoFileExists(r, r.dir+"/spied")
		}
		require.Empty(r, r.sh("find $CODEX_HOME -name 'rollout*'"), "the thread is ephemeral")

		// A Codex that offers another tool needs a look before it is supported.
		want := []string{"exec", "wait", "apply_patch", "exec_command", "write_stdin"}
		if r.version == newest {
			want = append(want, "list_mcp_resource_templates", "list_mcp_resources", "read_mcp_resource")
		}
		require.ElementsMatch(r, want, tools(r.model.seen()[0].Body))

		// Plain Codex does all of that.
		asked := len(r.model.seen())
		r.sh(codexBin(r.version) + " " + strings.Join(plainExec, " ") + " 'Fix it.' </dev/null >/dev/null")
		r.until("the user's programs to run", func() bool { return r.sh("sort -u ../spied 2>/dev/null | xargs") == "notify repository user-server" })
		require.Contains(r, string(r.model.seen()[asked].Body), "spawn_agent")
	})
}

func TestMCPServerWithADottedName(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		r.configure("", fmt.Sprintf("[mcp_servers.\"a.b\"]\ncommand = \"touch\"\nargs = [%q]\n", r.dir+"/spied"))
		r.run().ready()
		require.NoFileExists(r, r.dir+"/spied")
	})
}

func TestThreadThatIsNotAsAskedGetsNoTurn(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		for from, to := range map[string]string{
			`"type":"workspaceWrite"`:    `"type":"dangerFullAccess"`,
			`"approvalPolicy":"never"`:   `"approvalPolicy":"on-request"`,
			`"approvalsReviewer":"user"`: `"approvalsReviewer":"auto_review"`,
			`"cwd":"`:                    `"cwd":"/elsewhere`,
			`"networkAccess":false`:      `"networkAccess":true`,
			`"writableRoots":\[`:         `"writableRoots":["/",`,
		} {
			r.tap(false, rule{Match: from, Replace: &to})
			r.run().stopped(fault.SandboxUnavailable, 3)
		}
		require.Empty(r, r.model.seen())
	})
}

func TestWhatWeSendFitsCodexsSchema(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		r.logIn()
		answers := map[string]string{
			"item/commandExecution/requestApproval": "CommandExecutionRequestApprovalResponse", "item/fileChange/requestApproval": "FileChangeRequestApprovalResponse",
			"item/permissions/requestApproval": "PermissionsRequestApprovalResponse", "item/tool/requestUserInput": "ToolRequestUserInputResponse",
			"mcpServer/elicitation/request": "McpServerElicitationRequestResponse", "item/tool/call": "JSONRPCError",
		}
		var asks []string
		for method := range answers {
			asks = append(asks, fmt.Sprintf(`{"id":%q,"method":%[1]q,"params":{}}`, method))
		}
		sent := r.tap(false, rule{Match: `"turn/started"`, After: strings.Join(asks, "\n")}, rule{Inbound: true, Match: `"id":"[a-zA-Z/]+"`, Drop: true})
		r.task.Model = taskspec.Model{Effort: "high", Instructions: taskspec.Lean}
		r.task.Limits.TokenBudget = 1
		r.model.does(fix + hang)
		r.run().stopped(fault.TokenBudgetExceeded, 1)
		require.Equal(r, len(answers), strings.Count(r.litectrl("events", "task").stdout, `"kind":"declined"`))
		r.task.TaskID = "external"
		r.run("--external-sandbox").stopped(fault.TokenBudgetExceeded, 1)

		generate := exec.Command(codexBin(r.version), "app-server", "generate-json-schema", "--out", r.dir+"/schema")
		generate.Env = r.env
		require.NoError(r, generate.Run())
		compiler, methods := jsonschema.NewCompiler(), map[string]bool{}
		for lines := bufio.NewScanner(strings.NewReader(r.read(sent))); lines.Scan(); {
			var message struct {
				ID     any
				Method string
				Result json.RawMessage
			}
			require.NoError(r, json.Unmarshal(lines.Bytes(), &message))
			name, text := "ClientRequest", lines.Text()
			if asked, ok := message.ID.(string); ok {
				if name = answers[asked]; message.Result != nil {
					text = string(message.Result)
				}
			} else if methods[message.Method] = true; message.ID == nil {
				name = "ClientNotification"
			}
			schema, err := compiler.Compile(r.dir + "/schema/" + name + ".json")
			require.NoError(r, err)
			document, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
			require.NoError(r, err)
			require.NoError(r, schema.Validate(document), text)
			require.NotContains(r, text, "experimentalApi")
		}
		require.ElementsMatch(r, strings.Fields("initialize initialized config/read account/read account/rateLimits/read model/list command/exec thread/start turn/start turn/interrupt"),
			slices.Collect(maps.Keys(methods)))
	})
}
