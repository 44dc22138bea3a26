package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"golang.org/x/mod/semver"
	"golang.org/x/sys/unix"

	"litectrl/appserver"
	"litectrl/controller"
	"litectrl/controller/sandbox"
	"litectrl/internal/disk"
	"litectrl/internal/fault"
	"litectrl/internal/git"
	"litectrl/internal/text"
	"litectrl/state"
	"litectrl/taskspec"
)

// Finding is the outcome of one of the doctor's checks.
type Finding struct {
	Check  string              `json:"check"`
	OK     bool                `json:"ok"`
	Detail string              `json:"detail"`
	Reason controller.Optional `json:"reason"`
	Hint   controller.Optional `json:"hint"`
}

type doctor struct {
	controller.Machine
	findings []Finding
}

// note records a check.
func (d *doctor) note(check, detail string, err error) {
	finding := Finding{Check: check, OK: err == nil, Detail: detail}
	if err != nil {
		stop := controller.Masked(err)
		finding.Detail, finding.Reason, finding.Hint = stop.Message, controller.Optional(stop.Reason), controller.Optional(stop.Hint)
	}
	d.findings = append(d.findings, finding)
}

// Doctor checks that the machine can run a task. It spends no tokens and changes nothing.
func Doctor(ctx context.Context, machine controller.Machine) []Finding {
	d := &doctor{Machine: machine}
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
	home, err := d.TempHome()
	if err != nil {
		d.note("codex", "", err)
		return
	}
	defer func() { _ = disk.RemoveAll(home) }()
	box, err := d.emptySandbox(ctx, home)
	if err != nil {
		d.note("codex", "", err)
		return
	}
	worker := d.StartWorker(ctx, box, appserver.Choice{})
	defer worker.Close()
	err = worker.Wait()
	if worker.Server == nil {
		d.note("codex", "", err)
		return
	}
	detail := worker.Server.Version + " at " + worker.Codex.Path
	if semver.Compare("v"+worker.Server.Version, "v"+appserver.NewestTested) > 0 {
		detail += "; newer than the tested " + appserver.NewestTested + ", so best-effort"
	}
	d.note("codex", detail, nil)
	d.noteAdmission(worker.Admission, err)
	d.checkSandbox(ctx, box, worker)
}

// emptySandbox returns the sandbox of a task with no project.
func (d *doctor) emptySandbox(ctx context.Context, home string) (*sandbox.Sandbox, error) {
	project := sandbox.Project{Home: home, Tree: filepath.Join(home, "tree"), StandIn: filepath.Join(home, "git"), Base: &git.Commit{}}
	if err := errors.Join(os.MkdirAll(project.Tree+"/.git", 0o700), os.Mkdir(project.StandIn, 0o700)); err != nil {
		return nil, err
	}
	box, err := d.NewSandbox(ctx, &taskspec.Task{Sandbox: taskspec.Strict}, project)
	if err != nil {
		return nil, err
	}
	return box, box.Reset(ctx, sandbox.GoKey{})
}

// noteAdmission gives the error to the first check that has no answer.
func (d *doctor) noteAdmission(admission appserver.Admission, err error) {
	switch {
	case admission.Account.Kind == "":
		d.note("login", "", err)
	case admission.Model == "" && err != nil:
		d.note("login", admission.Account.Kind, nil)
		d.note("model", "", err)
	default:
		d.note("login", admission.Account.Kind, nil)
		d.note("model", admission.Model+" by default", nil)
		d.note("quota", admission.Quota, err)
	}
}

func (d *doctor) checkSandbox(ctx context.Context, box *sandbox.Sandbox, worker *controller.Worker) {
	if d.ExternalSandbox {
		d.note("sandbox", "not used: --external-sandbox", nil)
		return
	}
	view, err := box.View()
	shown := slices.Concat(view.Toolchains, view.Caches, view.Settings, view.Allowed)
	d.note("sandbox", fmt.Sprintf("a command ran in it, on the back end %q; besides the system's directories, commands see: %s",
		view.Backend, cmp.Or(strings.Join(shown, ", "), "nothing")), cmp.Or(err, worker.Probe(ctx)))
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
	return fmt.Sprintf("%s in %s", text.Count(len(runs), "run"), d.StatePath), err
}

func (d *doctor) checkDisk() (string, error) {
	if err := writable(d.WorkspaceRoot, "--workspace-root"); err != nil {
		return "", err
	}
	free, err := disk.Free(disk.NearestExisting(d.WorkspaceRoot))
	detail := fmt.Sprintf("%s free; workspaces use %s, tool caches %s, evidence %s", humanize.IBytes(free),
		humanize.IBytes(used(d.Homes())+used(d.Pools())), humanize.IBytes(used(d.Caches())), humanize.IBytes(used(state.EvidenceDir(d.StatePath))))
	if err == nil && free < 256<<20 {
		err = fault.New(fault.StateUnusable, "only %s", detail).WithHint("free some space; `litectrl gc` removes old workspaces and caches")
	}
	return detail, err
}

func writable(path, flag string) error {
	dir := disk.NearestExisting(path)
	if info, err := os.Stat(dir); err != nil || !info.IsDir() || unix.Access(dir, unix.W_OK) != nil {
		return fault.New(fault.StateUnusable, "%s is not a writable directory", dir).WithHint("fix that, or choose another place with %s", flag)
	}
	return nil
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
