// Package confine owns what model-written code may reach: the paths that are
// hidden or writable, and the environment that makes tools work within them.
package confine

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"litectrl/internal/disk"
	"litectrl/internal/fault"
	"litectrl/internal/git"
	"litectrl/internal/proc"
)

// Site is where a run takes place. Its paths are absolute and free of symlinks.
type Site struct {
	// Env is the user's environment, less the secret variables.
	Env  []string
	Repo *git.Repo
	// Private lists what is hidden besides credentials and the user's checkouts,
	// and Needed what stays readable although it lies in a hidden directory.
	Private, Needed []string
	Tree, Temp      string
	// Cache holds the tool caches of this repository.
	Cache string
}

// Policy is what one kind of command may do. All else is read-only.
type Policy struct {
	// Write does not list the workspace, which is always writable.
	Write, Hide []string
	Network     bool
	// Set holds the variables that replace or join the user's.
	Set map[string]string
}

// Path lists the directories in which the commands' programs are looked for.
func (p Policy) Path() []string { return filepath.SplitList(p.Set["PATH"]) }

// Env returns Set as NAME=VALUE pairs.
func (p Policy) Env() []string {
	var env []string
	for _, name := range slices.Sorted(maps.Keys(p.Set)) {
		env = append(env, name+"="+p.Set[name])
	}
	return env
}

// Allow holds the places that a task opens, as it spells them.
type Allow struct{ Read, Write []string }

// Model is the policy of the model's commands. Installed says that set-up has
// filled the repository's caches.
func (s Site) Model(installed bool) Policy {
	policy := s.base(nil)
	s.offlineTools(policy.Set, installed)
	// Codex looks for bubblewrap on this PATH, so it names nothing that commands write.
	path := slices.DeleteFunc(policy.Path(), func(dir string) bool { return !filepath.IsAbs(dir) })
	policy.Set["PATH"] = strings.Join(path, ":")
	return policy
}

// Strict is the policy of strict verification.
func (s Site) Strict(installed bool, allow Allow) Policy {
	policy := s.base(allow.Read)
	s.offlineTools(policy.Set, installed)
	s.addInstalledPrograms(policy.Set)
	return policy
}

// Guarded is the default policy of set-up and verification. It prepares the
// caches for the tools that the commit's files call for.
func (s Site) Guarded(commit *git.Commit, allow Allow) (Policy, error) {
	policy := s.base(allow.Read)
	policy.Network = true
	policy.Write = append(policy.Write, s.Cache)
	for _, path := range allow.Write {
		dir := s.expand(path)
		if info, err := os.Stat(dir); err != nil || !info.IsDir() {
			return policy, fault.New(fault.SandboxUnavailable, "allow_paths.write names %s, which is no directory here", dir).
				WithHint("create it; the sandbox can open only whole directories for writing")
		}
		policy.Write = append(policy.Write, dir)
	}
	policy.Hide = slices.DeleteFunc(policy.Hide, func(path string) bool { return slices.Contains(policy.Write, path) })
	return policy, s.cachedTools(&policy, commit)
}

// Open is the policy without a sandbox: the user's own tools and caches.
func (s Site) Open() Policy { return Policy{Set: s.common(nil)} }

func (s Site) base(read []string) Policy {
	opened := slices.Clone(s.Needed)
	for _, path := range read {
		opened = append(opened, s.expand(path))
	}
	hide := s.hidden(opened)
	set := s.common(hide)
	// These tools give up on a settings file that they cannot read.
	for name, file := range map[string]string{"NETRC": ".netrc", "NPM_CONFIG_USERCONFIG": ".npmrc"} {
		if Hides(hide, disk.Resolve(s.placeOf(name, file))) {
			set[name] = os.DevNull
		}
	}
	for _, login := range s.Repo.Logins {
		switch hidden := Hides(hide, login.File); {
		case hidden && login.Scope == "global":
			set["GIT_CONFIG_GLOBAL"] = os.DevNull
		case hidden && login.Scope == "system":
			set["GIT_CONFIG_NOSYSTEM"] = "1"
		}
	}
	return Policy{Write: []string{s.Temp}, Hide: hide, Set: set}
}

func (s Site) common(hide []string) map[string]string {
	// A virtual environment in the source checkout is on PATH, but out of reach.
	path := slices.DeleteFunc(proc.Path(), func(dir string) bool { return filepath.IsAbs(dir) && Hides(hide, disk.Resolve(dir)) })
	return map[string]string{
		"PATH": strings.Join(path, ":"), "PWD": s.Tree,
		"TMPDIR": s.Temp, "TMP": s.Temp, "TEMP": s.Temp,
		// __pycache__ would count as a change wherever it is not ignored.
		"PYTHONDONTWRITEBYTECODE": "1",
		// A shell that read the user's start-up files would export their secrets again.
		"SHLVL": "1", "BASH_ENV": os.DevNull, "ZDOTDIR": s.Temp,
	}
}

// Hides reports whether path is among the hidden ones or below them.
func Hides(hidden []string, path string) bool {
	return slices.ContainsFunc(hidden, func(dir string) bool { return disk.Within(path, dir) })
}

func (s Site) getenv(name string) string { return proc.Getenv(s.Env, name) }

func (s Site) home(name string) string { return filepath.Join(s.getenv("HOME"), name) }

// placeOf returns the path in a variable, or else the default below the home directory.
func (s Site) placeOf(variable, fallback string) string {
	if path := s.getenv(variable); filepath.IsAbs(path) {
		return path
	}
	return s.home(fallback)
}

func (s Site) expand(path string) string {
	if rest, ok := strings.CutPrefix(path, "~"); ok {
		path = s.home(rest)
	}
	return disk.Resolve(path)
}
