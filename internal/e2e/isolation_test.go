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

func TestSecrets(t *testing.T) {
	onEachSandbox(t, func(r *rig) {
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
	onEachSandbox(t, func(r *rig) {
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
		r.task.Model = taskspec.Model{Effort: "high", ServiceTier: "fast", Instructions: taskspec.Lean}
		r.task.Limits.TokenBudget = 1
		r.model.does(fix + hang)
		r.run().stopped(fault.TokenBudgetExceeded, 1)
		require.Equal(r, len(answers), strings.Count(r.litectrl("events", "task").stdout, `"kind":"declined"`))
		r.task.TaskID = "external"
		r.task.Limits.TokenBudget = stepTokens
		r.model.answers(runs(fix, stepTokens), runs("sleep 0.5", 1), finishes(1))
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
		require.ElementsMatch(r, strings.Fields("initialize initialized config/read account/read account/rateLimits/read model/list experimentalFeature/list skills/list command/exec thread/start turn/start turn/steer turn/interrupt"),
			slices.Collect(maps.Keys(methods)))
	})
}
