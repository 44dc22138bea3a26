package sandbox

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"litectrl/appserver"
	"litectrl/internal/disk"
	"litectrl/internal/fault"
	"litectrl/internal/proc"
)

// FindProgram fails unless the task's commands would find a program. It passes
// over a path in the workspace, which the patch may bring.
func (s *Sandbox) FindProgram(name string) (err error) {
	candidates := []string{name}
	if !strings.Contains(name, "/") {
		candidates = nil
		for _, dir := range s.path(s.ConfinesTask()) {
			candidates = append(candidates, filepath.Join(dir, name))
		}
	} else if !filepath.IsAbs(name) {
		return nil
	}
	rules, err := s.taskRules()
	if err != nil || slices.ContainsFunc(candidates, func(file string) bool { return s.sees(rules, s.absolute(file)) }) {
		return err
	}
	if file, ok := proc.Find(name, proc.Path(), s.Tree); ok {
		return fault.New(fault.CommandNotFound, "the program %s is not in the sandbox", file).
			WithHint("install it in the workspace with setup, such as a new .venv, or add %s", s.allowLine("read", filepath.Dir(file)))
	}
	return fault.New(fault.CommandNotFound, "no program %q was found on PATH (%s)", name, strings.Join(proc.Path(), ":")).
		WithHint("install it, or add its directory to PATH; cron's PATH is short")
}

func (s *Sandbox) taskRules() ([]rule, error) {
	if !s.ConfinesTask() {
		return nil, nil
	}
	return s.policy(true)
}

func (s *Sandbox) absolute(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(s.Dir, path)
}

var (
	lacksInternet = regexp.MustCompile(`(?i)network is unreachable|could(n't| not) resolve (host|proxy)|name resolution|dial tcp: lookup|\bE(AI_AGAIN|NETUNREACH|NOTFOUND)\b`)
	lacksService  = regexp.MustCompile(`(?i)connection refused|(failed to|couldn't) connect|\bECONNREFUSED\b`)
	lacksFile     = regexp.MustCompile(`(?im)^.*(no such file|not found|cannot (find|open)|can't open|could not (find|open|read)|does ?n.t exist|nonexistent|permission denied|missing|\bENOENT\b).*$`)
	readOnly      = regexp.MustCompile(`(?i)read-only file system|operation not permitted|\bEROFS\b`)
	pathInText    = regexp.MustCompile(`[\w~/.@+-]*[/.][\w/.@+-]*\w`)
)

// LackedInternet reports whether a command's output shows that it tried to reach another machine, and had no network.
func LackedInternet(network Network, output string) bool {
	return network == Offline && lacksInternet.MatchString(output)
}

// Explain lists what the sandbox probably kept from a command that failed, each with the line that opens it.
func (s *Sandbox) Explain(network Network, argv []string, output string) (causes []string) {
	for _, name := range s.Secrets.Names() {
		if !slices.Contains(s.Task.PassEnv, name) && strings.Contains(output+proc.Quote(argv...), name) {
			causes = append(causes, fmt.Sprintf("the variable %s is withheld as a secret: name it in pass_env", name))
		}
	}
	if LackedInternet(network, output) || network == Offline && lacksService.MatchString(output) {
		causes = append(causes, `checks have no network and cannot reach the host's services: download in "setup", or add "sandbox": "guarded"`)
	}
	if path := s.absentPath(output); path != "" && s.Dir == s.Tree && s.Repo != nil && disk.Within(path, s.Repo.Top) {
		causes = append(causes, fmt.Sprintf("%s is not in the workspace: add %s, and copy it in setup", path, s.allowLine("read", path)))
	} else if path != "" {
		causes = append(causes, fmt.Sprintf("%s is not in the sandbox: add %s", path, s.allowLine("read", path)))
	}
	if s.ConfinesTask() && readOnly.MatchString(output) {
		causes = append(causes, "the sandbox probably denied a write: add "+s.allowLine("write", "DIRECTORY"))
	}
	return causes
}

// absentPath returns a path in a complaint of the output that the host has and the sandbox lacks, or "".
func (s *Sandbox) absentPath(output string) string {
	rules, _ := s.taskRules()
	for _, word := range pathInText.FindAllString(strings.Join(lacksFile.FindAllString(output, 20), "\n"), 100) {
		seen := s.absolute(s.expand(word))
		onHost := strings.TrimPrefix(seen, s.root)
		if s.Repo != nil && s.Repo.Top != "" && disk.Within(seen, s.Dir) {
			onHost = s.Repo.Top + strings.TrimPrefix(seen, s.Dir)
		}
		if disk.Exists(onHost) && !s.inBase(seen) && !s.sees(rules, seen) && !within(onHost, append(slices.Clone(s.Private), appserver.Home(s.Env))) {
			return onHost
		}
	}
	return ""
}

func (s *Sandbox) allowLine(access, path string) string {
	if rest, ok := strings.CutPrefix(path, s.userHome+"/"); ok {
		path = "~/" + rest
	}
	return fmt.Sprintf(`"allow_paths": {%q: [%q]}`, access, path)
}
