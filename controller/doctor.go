package controller

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize"
	"golang.org/x/mod/semver"
	"golang.org/x/sys/unix"

	"litectrl/appserver"
	"litectrl/internal/disk"
	"litectrl/internal/fault"
	"litectrl/internal/git"
	"litectrl/state"
)

// Finding is the outcome of one of the doctor's checks.
type Finding struct {
	Check  string   `json:"check"`
	OK     bool     `json:"ok"`
	Detail string   `json:"detail"`
	Reason Optional `json:"reason"`
	Hint   Optional `json:"hint"`
}

type doctor struct {
	run
	findings []Finding
}

// note records a check, and reports whether it passed.
func (d *doctor) note(check, detail string, err error) bool {
	finding := Finding{Check: check, OK: err == nil, Detail: detail}
	if err != nil {
		stop := d.masked(fault.From(err))
		finding.Detail, finding.Reason, finding.Hint = stop.Message, Optional(stop.Reason), Optional(stop.Hint)
	}
	d.findings = append(d.findings, finding)
	return finding.OK
}

// Doctor checks that the machine can run a task. It spends no tokens and changes nothing.
func Doctor(ctx context.Context, machine Machine) []Finding {
	d := &doctor{run: run{Request: Request{Machine: machine}}}
	version, err := git.Version(ctx)
	if err == nil && semver.Compare("v"+majorMinor(version), "v2.32") < 0 {
		err = fault.New(fault.RepoUnusable, "git %s is too old", version).WithHint("install git 2.32 or later")
	}
	d.note("git", version, err)
	d.checkCodex(ctx)
	detail, err := d.checkState()
	d.note("state", detail, err)
	detail, err = d.checkDisk()
	d.note("disk", detail, err)
	return d.findings
}

func majorMinor(version string) string {
	var major, minor int
	_, _ = fmt.Sscanf(version, "%d.%d", &major, &minor)
	return fmt.Sprintf("%d.%d", major, minor)
}

func (d *doctor) checkCodex(ctx context.Context) {
	dir, err := os.MkdirTemp("", "litectrl-")
	if err == nil {
		defer func() { _ = disk.RemoveAll(dir) }()
		err = d.locateCodex()
	}
	options := appserver.Options{Workspace: disk.Resolve(dir), ClientVersion: d.Version}
	if !d.ExternalSandbox {
		options.Sandbox = &appserver.Sandbox{}
	}
	var server *appserver.Server
	if err == nil {
		server, err = d.codex.Start(ctx, options)
	}
	if err != nil {
		d.note("codex", "", err)
		return
	}
	defer server.Close()
	detail := server.Version + " at " + d.codex.Path
	if semver.Compare("v"+server.Version, "v"+appserver.NewestTested) > 0 {
		detail += "; newer than the tested " + appserver.NewestTested + ", so best-effort"
	}
	d.note("codex", detail, nil)

	if account, err := server.Account(ctx); d.note("login", account.Kind, err) {
		model, err := server.Model(ctx, account, "", "")
		d.note("model", model+" by default", err)
		quota, err := server.Quota(ctx, account, model, d.MaxQuotaPercent)
		d.note("quota", quota, err)
	}
	detail = "a command ran in it"
	if d.ExternalSandbox {
		detail = "not used: --external-sandbox"
	}
	d.note("sandbox", detail, server.Probe(ctx, []string{"/bin/sh", "-c", "true"}))
}

func (d *doctor) checkState() (string, error) {
	if !disk.Exists(d.StatePath) {
		return d.StatePath + " will be created", writable(d.StatePath, "--state-path")
	}
	store, err := state.Open(d.StatePath)
	if err != nil {
		return "", err
	}
	defer store.Close()
	if err := store.Verify(); err != nil {
		return "", err
	}
	runs, err := store.List()
	return fmt.Sprintf("%s in %s", count(len(runs), "run"), d.StatePath), err
}

func (d *doctor) checkDisk() (string, error) {
	if err := writable(d.WorkspaceRoot, "--workspace-root"); err != nil {
		return "", err
	}
	free, err := disk.Free(nearestExisting(d.WorkspaceRoot))
	detail := fmt.Sprintf("%s free; workspaces use %s, tool caches %s, evidence %s", humanize.IBytes(free),
		humanize.IBytes(used(d.homes())+used(d.pools())), humanize.IBytes(used(d.caches())), humanize.IBytes(used(state.EvidenceDir(d.StatePath))))
	if err == nil && free < 256<<20 {
		err = fault.New(fault.StateUnusable, "only %s", detail).WithHint("free some space; `litectrl gc` removes old workspaces and caches")
	}
	return detail, err
}

func writable(path, flag string) error {
	dir := nearestExisting(path)
	if info, err := os.Stat(dir); err != nil || !info.IsDir() || unix.Access(dir, unix.W_OK) != nil {
		return fault.New(fault.StateUnusable, "%s is not a writable directory", dir).WithHint("mend that, or choose another place with %s", flag)
	}
	return nil
}

func nearestExisting(path string) string {
	for !disk.Exists(path) && path != "/" {
		path = filepath.Dir(path)
	}
	return path
}

func used(dir string) (total uint64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil {
				total += uint64(info.Size())
			}
		}
		return nil
	})
	return total
}
