package e2e

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"strings"
	"sync"
	"syscall"

	"github.com/stretchr/testify/require"

	"litectrl/appserver"
	"litectrl/internal/proc"
)

// The tap is this test binary standing between litectrl and the real Codex. It
// records what litectrl sends, and brings about the faults that Codex does not
// produce on demand.
const tapVariable = "E2E_TAP"

// rule changes the lines that match. Its text may use $0 for the line and $1… for groups.
type rule struct {
	// Inbound rules apply to what litectrl sends, the others to what Codex does.
	Inbound bool
	Match   string
	// Replace takes the place of the match; Before and After are lines around the line.
	Replace       *string
	Before, After string
	Drop          bool
	// Hold delays the line until after the turn's completion.
	Hold bool
	// Pad adds a member of that many bytes; Stderr writes that many there.
	Pad, Stderr int
	// Exit ends the tap after the line, with last words on standard error.
	Exit string
}

type tapPlan struct {
	Codex, Log string
	Rules      []rule
	// Stubborn ignores SIGTERM and the end of its input.
	Stubborn bool
}

// tap puts the tap in front of Codex, and returns the file of what litectrl sends.
func (r *rig) tap(stubborn bool, rules ...rule) string {
	self, err := os.Executable()
	require.NoError(r, err)
	codex, err := appserver.Locate(codexBin(r.version), nil)
	require.NoError(r, err)
	plan, err := json.Marshal(tapPlan{codex.Path, r.dir + "/sent.jsonl", rules, stubborn})
	require.NoError(r, err)
	r.write(r.dir, files{"tap": fmt.Sprintf("#!/bin/sh\n[ \"$1\" = app-server ] || exec %s \"$@\"\n%s=%s exec %s \"$@\"\n",
		proc.Quote(codex.Path), tapVariable, proc.Quote(string(plan)), proc.Quote(self))})
	r.setenv("LITECTRL_CODEX_BIN=" + r.dir + "/tap")
	return r.dir + "/sent.jsonl"
}

func tapMain() int {
	var plan tapPlan
	if json.Unmarshal([]byte(os.Getenv(tapVariable)), &plan) != nil {
		return 2
	}
	codex := exec.Command(plan.Codex, os.Args[1:]...)
	toCodex, _ := codex.StdinPipe()
	fromCodex, _ := codex.StdoutPipe()
	log, err := os.OpenFile(plan.Log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil || codex.Start() != nil {
		return 2
	}
	if plan.Stubborn {
		signal.Ignore(syscall.SIGTERM)
	}
	var relays sync.WaitGroup
	relays.Go(func() {
		if plan.relay(io.TeeReader(os.Stdin, log), toCodex, true); !plan.Stubborn {
			_ = toCodex.Close()
		}
	})
	plan.relay(fromCodex, os.Stdout, false)
	relays.Wait()
	return 0
}

func (p tapPlan) relay(from io.Reader, to io.Writer, inbound bool) {
	var held []byte
	for reader := bufio.NewReader(from); ; {
		line, err := reader.ReadBytes('\n')
		if err != nil {
			return
		}
		lastWords := ""
		completes := bytes.Contains(line, []byte(`"turn/completed"`))
		for _, rule := range p.Rules {
			if pattern := regexp.MustCompile(rule.Match); rule.Inbound == inbound && pattern.Match(line) {
				if line = rule.apply(pattern, line); rule.Hold {
					held, line = line, nil
				}
				lastWords += rule.Exit
			}
		}
		if _, _ = to.Write(line); completes {
			_, _ = to.Write(held)
		}
		if lastWords != "" {
			fmt.Fprintln(os.Stderr, lastWords)
			os.Exit(9)
		}
	}
}

func (r rule) apply(pattern *regexp.Regexp, line []byte) []byte {
	around := func(template string) string {
		if template == "" {
			return ""
		}
		return string(pattern.Expand(nil, []byte(template), line, pattern.FindSubmatchIndex(line))) + "\n"
	}
	before, after := around(r.Before), around(r.After)
	fmt.Fprint(os.Stderr, strings.Repeat("ERROR noise\n", r.Stderr/12))
	switch {
	case r.Drop:
		line = nil
	case r.Replace != nil:
		line = pattern.ReplaceAll(line, []byte(*r.Replace))
	case r.Pad > 0:
		line = append([]byte(`{"pad":"`+strings.Repeat("x", r.Pad)+`",`), line[1:]...)
	}
	return append(append([]byte(before), line...), after...)
}
