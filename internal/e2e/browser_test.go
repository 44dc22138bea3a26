//go:build tools

package e2e

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"litectrl/internal/fault"
)

func TestToolBrowserOpensReport(t *testing.T) {
	r := onNewest(t)
	chromium, err := exec.LookPath("chromium")
	require.NoError(t, err, "this test needs chromium on PATH")
	r.beHostile("exit 1")
	r.run().stopped(fault.VerifyFailed, 1)
	report := r.litectrl("report", "task")
	require.Zero(t, report.code, "%s", report)
	r.write(r.dir, files{"report.html": report.stdout})

	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--user-data-dir=" + r.dir + "/chromium", "--dump-dom",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // Chromium does not start as root otherwise
	}
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	browser := exec.CommandContext(ctx, chromium, append(args, "file://"+r.dir+"/report.html")...)
	var stderr bytes.Buffer
	browser.Env, browser.Stderr, browser.WaitDelay = r.env, &stderr, 10*time.Second
	out, err := browser.Output()
	require.NoError(t, err, "%s", &stderr)

	// The browser writes a "<" of the text as "&lt;", so each one left starts an element.
	dom := string(out)
	ours := strings.Fields("html head meta title style body h1 h2 p span code pre table tbody tr th td ul ol li details summary div svg line text polyline")
	for _, element := range regexp.MustCompile(`<(\w+)`).FindAllStringSubmatch(dom, -1) {
		require.Contains(t, ours, element[1])
	}
	require.Contains(t, dom, "<title>STOPPED VERIFY_FAILED: task</title>")
	require.Contains(t, dom, "<polyline")
	for _, place := range []string{"goal", "content", "log", "message"} {
		require.Regexp(t, place+`\\u001b\[41m[^<]*&lt;img src=x onerror=document.title=1&gt;&lt;script&gt;`, dom)
	}
	require.Regexp(t, `src/name[^<]*&lt;img src=x`, dom)
}
