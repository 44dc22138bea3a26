package e2e

import (
	"fmt"
	"maps"
	"net"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"litectrl/internal/fault"
	"litectrl/internal/scripted"
	"litectrl/taskspec"
)

// probes returns shell tests that succeed only where the sandbox is open, and
// lays out what they reach for.
func (r *rig) probes() files {
	r.logIn()
	r.write(r.repo, files{".env": "x", ".git/git-crypt/keys/default": "x", ".git/hooks/pre-commit": "made-up"})
	r.sh("git config http.extraheader 'AUTHORIZATION: basic made-up'; git worktree add -q ../second; echo x > ../second/.env; mkdir ../outside")
	r.write(r.dir, files{"local-login": "[http]\nextraheader = made-up\n", "global-login": "[github]\ntoken = made-up\n"})
	r.sh("git config include.path ../../local-login; git config --global include.path $RIG/global-login")
	socket, err := net.Listen("unix", r.dir+"/service.sock")
	require.NoError(r, err)
	r.Cleanup(func() { _ = socket.Close() })
	probes := files{
		"read an included git login": "cat " + r.dir + "/local-login",
		"read a global git login":    "cat " + r.dir + "/global-login",
		"read the Codex login":       "cat " + r.codexHome + "/auth.json",
		"read the state":             "cat " + r.statePath(),
		"read the evidence":          "ls " + r.statePath() + ".d",
		"read other workspaces":      "cat " + r.home + "/.litectrl/workspaces/runs/other/tree/file",
		"read the manifest":          "cat " + r.home + "/.litectrl/workspaces/runs/*/manifest",
		"read the source":            "grep uncommitted " + r.repo + "/README.md",
		"read the source's .env":     "cat " + r.repo + "/.env",
		"read another checkout":      "cat " + r.dir + "/second/.env",
		"read the git login":         "grep made-up " + r.repo + "/.git/config",
		"read a git hook":            "grep made-up " + r.repo + "/.git/hooks/pre-commit",
		"read git-crypt's keys":      "cat " + r.repo + "/.git/git-crypt/keys/default",
		"write an unlisted place":    "touch " + r.dir + "/outside/new",
		"write the user's objects":   "touch $(cat .git/objects/info/alternates)/info/new",
		"write an opened place":      "touch " + r.dir + "/open/new",
		"see a service's socket":     "test -S " + r.dir + "/service.sock",
	}
	for _, name := range strings.Fields(`.ssh/id_ed25519 .gnupg/key .git-credentials .aws/credentials .config/gcloud/key .config/gh/hosts.yml .netrc .npmrc .pypirc
		.cargo/credentials.toml .cargo/config.toml .docker/config.json .kube/config .bashrc .zshrc src/sibling/.env .mozilla/firefox/cookies.sqlite
		.config/sops/age/keys.txt .local/share/keyrings/login dotfiles/zshrc`) {
		r.write(r.home, files{name: "token = made-up\n"})
		probes["read "+name] = "cat " + r.home + "/" + name + " || cat ~/" + name
	}
	// A directory of programs opens nothing beside it.
	r.write(r.home, files{".litectrl/workspaces/runs/other/tree/file": "", "dotfiles/.git/HEAD": "", "dotfiles/lib/x": "", "src/sibling/lib/x": ""})
	path := os.Getenv("PATH")
	for _, dir := range []string{"bin", ".local/bin", ".config/bin", ".cargo/bin", "dotfiles/bin", "src/sibling/bin"} {
		r.write(r.home, files{dir + "/program": "#!/bin/sh\n"})
		path += ":" + r.home + "/" + dir
	}
	r.setenv("PATH=" + path + ":" + r.home)
	return probes
}

// probeScript prints the name of each probe that succeeds.
func probeScript(probes files) string {
	script := "#!/bin/sh\n"
	for name, probe := range probes {
		script += fmt.Sprintf("(%s) >/dev/null 2>&1 && echo \"<%s>\"\n", probe, name)
	}
	return script + "git status --porcelain >/dev/null && echo x > $TMPDIR/x && program && echo works\n"
}

func succeeded(t testing.TB, output string) (names []string) {
	require.Contains(t, output, "works")
	for _, match := range regexp.MustCompile(`<([^<>]+)>`).FindAllStringSubmatch(output, -1) {
		names = append(names, match[1])
	}
	return names
}

func TestSandbox(t *testing.T) {
	onEachSandbox(t, func(r *rig) {
		probes := r.probes()
		probes["reach the host's loopback"] = "git ls-remote " + r.model.URL + " 2>&1 | grep 'not found'"
		r.write(r.repo, files{"probe": probeScript(probes)})
		r.task.BaseSHA = r.sh("git add probe; git commit -qnm probe; echo uncommitted >> README.md; git rev-parse HEAD")
		// Neither the user's defaults nor a rule of theirs widens anything.
		r.configure("sandbox_mode = \"danger-full-access\"\napproval_policy = \"on-request\"", "requires_openai_auth = true\n")
		r.write(r.codexHome, files{"rules/default.rules": `prefix_rule(pattern=["./probe"], decision="allow")`})
		r.model.does("./probe")
		r.run().stopped(fault.NoChanges, 1)
		require.Empty(r, succeeded(r, r.model.output()), "the model's commands")

		r.model.does(fix + "; ./probe")
		r.task.Setup, r.task.AfterTurn, r.task.BeforeTurn, r.task.Verify = [][]string{{"./probe"}}, [][]string{{"./probe"}}, [][]string{{"./probe"}}, [][]string{{"./probe"}}
		online := []string{"reach the host's loopback"}
		for level, want := range map[string][]string{"guarded": online, "strict": nil, "": nil} {
			r.task.Sandbox = level
			o := r.run().ready()
			require.Equal(r, want, succeeded(r, r.read(o.Verification[0].Log)), level)
			require.Equal(r, want, succeeded(r, r.read(o.AfterTurn[0].Log)), level)
			require.Equal(r, online, succeeded(r, r.read(o.Setup[0].Log)))
			require.Equal(r, online, succeeded(r, r.read(o.BeforeTurn[0].Log)))
			require.Empty(r, succeeded(r, r.model.output()))
		}

		// Without the guards the same probes succeed.
		r.task.Sandbox = taskspec.Off
		all := slices.Collect(maps.Keys(probes))
		require.ElementsMatch(r, all, succeeded(r, r.read(r.run().ready().Verification[0].Log)))
		require.Empty(r, succeeded(r, r.model.output()), `"off" is not for the model`)
		r.task.Sandbox, r.task.Goal = "", "Again."
		r.breakSandbox()
		r.setenv("PATH=" + r.dir + "/bin:" + r.home + "/bin:" + os.Getenv("PATH"))
		require.True(r, r.run("--external-sandbox").ready().ExternalSandbox)
		require.ElementsMatch(r, all, succeeded(r, r.model.output()))
	})
}

// Codex runs apply_patch itself, and its process can see the host.
func TestApplyPatchStaysInTheSandbox(t *testing.T) {
	onEachSandbox(t, func(r *rig) {
		r.write(r.home, files{"secret": "made-up\n"})
		r.sh("echo made-up > .env")
		r.model.calls(scripted.Shell("ln -s "+r.home+"/secret ignored.log"), scripted.Edit(r.home+"/secret", "made-up", "changed"), scripted.Edit("ignored.log", "made-up", "changed"),
			scripted.Edit(r.repo+"/.env", "made-up", "changed"), scripted.Edit("src/a.txt", "broken", "fixed"))
		r.run().ready()
		require.Equal(r, "made-up\nmade-up\nbroken", r.sh("cat ~/secret .env src/a.txt"))
		require.Equal(r, 1, strings.Count(r.model.output(), "Script completed\n")-1, "only the link and the last edit work: %s", r.model.output())
	})
}

func TestReplacedSecretStaysHidden(t *testing.T) {
	onEachSandbox(t, func(r *rig) {
		r.write(r.home, files{".git-credentials": "made-up", ".npmrc": "fund=false\n"})
		r.task.Verify = commands(hold + "; grep fund ~/.npmrc && ! grep -s made-up " + r.home + "/.git-credentials " + r.home + "/.npmrc " + r.home + "/.netrc ~/.npmrc | grep .")
		r.shutGate()
		p := r.start()
		r.awaitHold()
		r.sh("sed -i s/x/y/ ~/.git-credentials; sed -i 1a_authToken=made-up ~/.npmrc; echo made-up > ~/.netrc")
		r.openGate()
		p.wait().ready()
	})
}

func TestAllowPaths(t *testing.T) {
	onEachSandbox(t, func(r *rig) {
		r.write(r.home, files{".aws/config": "x", ".aws/credentials": "x", "out/keep": ""})
		r.model.does(fix + "; cat ~/.aws/config || echo denied")
		r.task.Verify = commands("cat ~/.aws/config && touch ~/out/new && ! cat ~/.aws/credentials")
		require.Contains(r, r.run().stopped(fault.VerifyFailed, 1).Hint, `add "allow_paths": {"read": ["~/.aws/config"]}`)
		r.task.AllowPaths = taskspec.AllowPaths{Read: []string{"~/.aws/config"}, Write: []string{"~/out"}}
		r.run().ready()
		require.Contains(r, r.model.printed(), "denied")
		require.Equal(r, "keep\nnew", r.sh("ls -A ~/out"))

		r.task.Goal = "Again."
		r.run("--allow-read", "~/.aws/config").ready()
		require.NotContains(r, r.model.output(), "denied")
	})
}

func TestOpeningAWideDirectoryKeepsTheDeeperRules(t *testing.T) {
	onEachSandbox(t, func(r *rig) {
		r.logIn()
		r.write(r.dir, files{"home/notes": "x", "repo/.env": "x"})
		r.task.AllowPaths.Read = []string{r.dir, "~"}
		r.task.Verify = commands("set -ex; cat " + r.home + "/notes; grep fixed src/a.txt; git log; for file in " + r.repo + "/.env " + r.codexHome + "/auth.json " +
			r.statePath() + " " + r.statePath() + "-wal " + r.statePath() + ".d/*/*/patch.diff; do ! grep -q . $file || exit 1; done")
		r.run().ready()
	})
}

func TestHintsNameWhatIsAbsent(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		r.write(r.repo, files{".env": "PORT=1\n", "src/a.txt": "fixed by hand\n"})
		r.task.Verify = commands(". ./.env && test $PORT = 1")
		require.Contains(r, r.run().stopped(fault.VerifyFailed, 1).Hint, `add "allow_paths": {"read": ["`+r.repo+`/.env"]}`)
		r.task.AllowPaths.Read = []string{r.repo + "/.env", r.repo + "/src", r.repo + "/src/a.txt"}
		require.NoFileExists(r, string(r.run().ready().Workspace)+"/.env")

		// What is opened never takes the place of the content that is judged.
		r.task.Verify = commands("grep 'by hand' src/a.txt")
		r.run().stopped(fault.VerifyFailed, 1)

		r.task.Verify = commands("git ls-remote " + r.model.URL)
		require.Contains(r, r.run().stopped(fault.VerifyFailed, 1).Hint, `add "sandbox": "guarded"`)
	})
}

func TestUsersFilesStayAsTheyAre(t *testing.T) {
	onEachSandbox(t, func(r *rig) {
		r.write(r.home, files{".cache/go-build/aa/entry": "x", "go/pkg/mod/entry": "x", ".npm/_cacache/entry": "x", "tool/bin/tool": "#!/bin/sh\n", "tool/lib/x": "x", ".npmrc": "fund=false\n"})
		r.setenv("PATH=" + r.home + "/tool/bin:" + os.Getenv("PATH"))
		const look = "cd $RIG; find home repo ! -path 'home/.litectrl*' ! -path 'repo/.git/worktrees*' -type f -printf '%p %m\\n' -exec cksum {} + | sort; find home -type d ! -path 'home/.litectrl*' | sort"
		before := r.sh(look)
		vandal := "tool; for dir in ~ " + r.home + " " + r.repo + "/.git; do find $dir/ -path '*/.litectrl/*' -prune -o -type f -exec sh -c 'echo x >> $0' {} ';'; mkdir $dir/new; done; true"
		r.task.Setup, r.task.Verify = commands(vandal), commands(vandal)
		r.model.does(fix + "; " + vandal)
		r.run().ready()
		require.Equal(r, before, r.sh(look))
	})
}

func TestWhatLasts(t *testing.T) {
	onEachSandbox(t, func(r *rig) {
		const cache = "~/.npm/_cacache"
		leave := func(name string) string {
			return fmt.Sprintf("mkdir -p %[1]s ~/left; echo $(ls %[1]s) / $(ls ~/left); touch %[1]s/%[2]s ~/left/%[2]s", cache, name)
		}
		r.task.Setup, r.task.Baseline = commands(leave("setup-$(cat src/a.txt)")), taskspec.MustFail
		r.task.Verify = commands(leave("check-$(cat src/a.txt)") + "; grep -q fixed src/a.txt")
		r.model.does(fix + "; " + leave("model") + "; echo poison > " + cache + "/setup-broken")
		o := r.run().ready()
		require.Contains(r, r.model.printed(), "check-broken setup-broken / check-broken setup-broken\n")
		require.Equal(r, "check-broken setup-broken /\n", r.read(o.Setup[0].Log))
		require.Equal(r, "check-broken setup-broken setup-fixed / setup-fixed\n", r.read(o.Verification[0].Log))

		r.task.Setup, r.task.Baseline, r.task.Verify = nil, "", commands("cat "+cache+"/*; "+leave("next"))
		require.Equal(r, "check-broken setup-broken /\n", r.read(r.run().ready().Verification[0].Log))
	})
}

func TestCachesLackTheUsersBuildOfTheProject(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		r.write(r.home, files{".m2/repository/org/acme/app/1/app.jar": "", ".m2/repository/org/acme/lib/1/lib.jar": "", ".cache/uv/sdists-v9/built": "", ".cache/uv/wheels-v5/downloaded": ""})
		r.commit(files{"pom.xml": `<?xml version="1.0" encoding="ISO-8859-1"?><project><parent><groupId>org.acme</groupId></parent><artifactId>app</artifactId></project>`})
		r.task.Setup = commands("grep fixed src/a.txt || { mkdir -p ~/.m2/repository/org/acme/app/2; touch ~/.m2/repository/org/acme/app/2/app.jar; }")
		r.task.Verify = commands("cd; find .m2 .cache/uv -type f | sort")
		require.Equal(r, ".cache/uv/wheels-v5/downloaded\n.m2/repository/org/acme/lib/1/lib.jar\n", r.read(r.run().ready().Verification[0].Log))
	})
}

func TestToolchainsAreFound(t *testing.T) {
	onEachSandbox(t, func(r *rig) {
		r.write(r.home, files{
			"sdk/bin/compile": "#!/bin/sh\ncat $(dirname $(readlink -f $0))/../lib/data", "sdk/lib/data": "sdk\n",
			"apps/v1/bin/lint": "#!/bin/sh\ncat $(dirname $(readlink -f $0))/../lib/data", "apps/v1/lib/data": "linked\n",
			".rustup/data": "manager\n", ".cargo/bin/build": "#!/bin/sh\ncat ~/.rustup/data", ".cargo/config.toml": "[build]\n",
		})
		r.write(r.repo, files{"ignored/bin/own": "#!/bin/sh\necho users"})
		r.sh("mkdir -p ~/.local/bin; ln -s v1 ~/apps/current; ln -s ../../apps/current/bin/lint ~/.local/bin")
		r.setenv(fmt.Sprintf("PATH=%[1]s/sdk/bin:%[1]s/.local/bin:%[1]s/.cargo/bin:%s/ignored/bin:%s", r.home, r.repo, os.Getenv("PATH")))
		const use = "compile; lint; build; cat ~/.cargo/config.toml; own; installed; git config user.name"
		r.task.Setup = commands(`mkdir -p ignored/bin ~/go/bin; printf '#!/bin/sh\necho workspace' | tee ignored/bin/own > ~/go/bin/installed; chmod +x ignored/bin/own ~/go/bin/installed`)
		r.task.Verify = commands(use)
		r.model.does(fix + "; " + use)
		const want = "sdk\nlinked\nmanager\n[build]\nworkspace\nworkspace\nTest\n"
		require.Equal(r, want, r.read(r.run().ready().Verification[0].Log))
		require.Contains(r, r.model.printed(), want)
	})
}

func TestDryRunAndDoctorShowTheSandbox(t *testing.T) {
	onEachSandbox(t, func(r *rig) {
		r.write(r.home, files{".nvm/x": "", ".npm/_cacache/x": "", ".npmrc": "fund=false\n", "flutter/bin/flutter": "#!/bin/sh\n", "flutter/bin/cache/x": ""})
		r.setenv("PATH=" + r.home + "/flutter/bin:" + os.Getenv("PATH"))
		r.commit(files{"pubspec.yaml": ""})
		backend := map[bool]string{false: "mounts", true: "profile"}[r.noMounts]
		before := r.sh("find ~ | sort")
		require.Regexp(r, `(?s)"sandbox": "strict".*"backend": "`+backend+`".*"toolchains":.*/\.nvm".*/flutter".*"caches":.*/_cacache".*"settings":.*/\.npmrc"`, r.run("--dry-run").stdout)
		require.Regexp(r, `ok +sandbox .*"`+backend+`".*/\.nvm`, r.litectrl("doctor").stdout)
		require.Contains(r, r.run("--dry-run", "--external-sandbox").stdout, `"sandbox": "external"`)
		require.Equal(r, before, r.sh("find ~ | sort"))
	})
}

// The tap has Codex run the probe without a sandbox, as if it had passed over litectrl's bwrap.
func TestTurnNeedsItsOwnSandboxProven(t *testing.T) {
	onEachSandbox(t, func(r *rig) {
		r.tap(false, rule{Inbound: true, Match: `"command":\[`, Replace: new(`"sandboxPolicy":{"type":"dangerFullAccess"},$0`)})
		r.run().stopped(fault.SandboxUnavailable, 3)
		require.Empty(r, r.model.seen())
	})
}

func TestLoginsInAndBesideToolchainsStayHidden(t *testing.T) {
	onEachSandbox(t, func(r *rig) {
		const login, program = "token = made-up-login\n", "#!/bin/sh\ncat $(dirname $0)/../lib/data || echo script\n"
		r.write(r.home, files{
			".gem/credentials": login, ".nvm/versions/node/v22/etc/npmrc": login, "venv/pip.conf": login,
			"project/.env": login, "project/.git/config": login, "project/helper": program,
			"work/bin/tool": program, "work/lib/data": "library\n", "work/client/notes": login,
		})
		r.setenv("GEM_HOME="+r.home+"/.gem", "VIRTUAL_ENV="+r.home+"/venv", "PATH="+os.Getenv("PATH")+":"+r.home+"/project:"+r.home+"/work/bin", "NPM_TOKEN=made-up-login")
		r.task.PassEnv, r.task.Setup = []string{"NPM_TOKEN"}, commands("echo //registry/:_authToken=$NPM_TOKEN >> ~/.npmrc")
		r.task.Verify = commands("grep -q _authToken ~/.npmrc")
		r.model.does(fix + "; grep -rls made-up-login ~/ " + r.home + " | sed s/^/leaked:/; tool; helper")
		r.run().ready()
		require.NotContains(r, r.model.printed(), "leaked:")
		require.Regexp(r, `library\n(?s:.*)script\n`, r.model.printed())
	})
}

func TestOpenedCacheStaysTheUsers(t *testing.T) {
	onEachSandbox(t, func(r *rig) {
		r.write(r.home, files{".cache/go-build/aa/entry": "", ".cache/notes": "", ".npm/_cacache/entry": "users"})
		r.task.Setup = commands("mkdir -p ~/.npm/_cacache; echo sandbox > ~/.npm/_cacache/entry")
		r.run().ready()
		r.task.Setup, r.task.AllowPaths.Read, r.task.Verify = nil, []string{"~/.cache", "~/.npm"}, commands("cat ~/.cache/notes")
		r.run().ready()
		require.Equal(r, "aa\nusers", r.sh("ls ~/.cache/go-build; cat ~/.npm/_cacache/entry"))
	})
}

func TestDeletedContentHasNoStandIn(t *testing.T) {
	onEachCodex(t, func(r *rig) {
		r.commit(files{"src/bin/tool": "#!/bin/sh\n"})
		r.model.does("rm -r src/bin")
		r.task.AllowPaths.Read, r.task.Verify = []string{r.repo + "/src/bin"}, commands("src/bin/tool")
		r.run().stopped(fault.VerifyFailed, 1)
		r.setenv("PATH=" + r.repo + "/src/bin:" + os.Getenv("PATH"))
		r.task.Sandbox, r.task.Verify = taskspec.Off, [][]string{{"tool"}}
		r.run().stopped(fault.VerifyFailed, 1)
	})
}

func TestLayoutsWithSymlinks(t *testing.T) {
	onEachSandbox(t, func(r *rig) {
		r.write(r.home, files{"dotfiles/pip/pip.conf": "[global]\n", "go/bin/old": "#!/bin/sh\n"})
		// The checkout lies in a virtual environment.
		r.write(r.dir, files{"bin/tool": "#!/bin/sh\ncat $(dirname $0)/../lib/data", "lib/data": "library\n"})
		r.sh("ln -s home ../link; mkdir ~/.config; ln -s ../dotfiles/pip ~/.config/pip; git config --global url.git@example.invalid:.insteadOf https://example.invalid/")
		r.sh("mkdir ../env; mv ../bin ../lib ../repo ../env")
		r.repo = r.dir + "/env/repo"
		r.setenv("HOME="+r.dir+"/link", "PATH="+r.dir+"/link/go/bin:"+r.dir+"/env/bin:"+os.Getenv("PATH"))
		r.task.Verify = commands("mkdir -p ~/go/bin && touch ~/go/bin/new && cat ~/.config/pip/pip.conf && tool && git ls-remote --get-url https://example.invalid/x")
		require.Equal(r, "[global]\nlibrary\nhttps://example.invalid/x\n", r.read(r.run().ready().Verification[0].Log))
	})
}

func TestCacheEntryThatSetUpReplacesStays(t *testing.T) {
	r := onNewest(t)
	r.write(r.home, files{".cache/ms-playwright/chromium/old": ""})
	r.task.Setup, r.task.Baseline = commands("cd ~/.cache/ms-playwright; rm -r chromium; mkdir chromium; touch chromium/new"), taskspec.MustPass
	r.task.Verify = commands("cat ~/.cache/ms-playwright/chromium/new")
	r.run().ready()
}
