package history

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"litectrl/audit"
	"litectrl/controller"
	"litectrl/controller/workspace"
	"litectrl/internal/disk"
	"litectrl/internal/fault"
	"litectrl/internal/git"
	"litectrl/internal/proc"
	"litectrl/state"
)

// Removal is one thing that gc removed, would remove, or spared.
type Removal struct {
	// Kind is "workspace", "orphan", "pool", "cache" or "registration".
	Kind  string              `json:"kind"`
	Path  string              `json:"path"`
	RunID controller.Optional `json:"run_id"`
	// Spared says why it stays.
	Spared controller.Optional `json:"spared"`
}

type collector struct {
	controller.Machine
	*History
	cutoff   time.Time
	dryRun   bool
	removals []Removal
	errs     []error
}

// GC removes what runs have left that is older than the given age. Records,
// patches and logs stay, so that a finished task never runs again.
func (h *History) GC(ctx context.Context, machine controller.Machine, olderThan time.Duration, dryRun bool) ([]Removal, error) {
	c := &collector{Machine: machine, History: h, cutoff: time.Now().Add(-olderThan), dryRun: dryRun, removals: []Removal{}}
	var runs []state.Summary
	if h.store != nil {
		var err error
		if runs, err = h.store.List(); err != nil {
			return nil, err
		}
	}
	claimed, gitDirs := map[string]bool{}, map[string]bool{}
	for _, run := range runs {
		if run.Home == "" || ctx.Err() != nil {
			continue
		}
		claimed[run.Home] = true
		record, err := h.store.Load(run.ID)
		if err != nil {
			return nil, err
		}
		gitDirs[record.GitDir] = true
		if h.store.Live(run.ID) {
			claimed[c.Cache(record.GitDir)] = true
		}
		if run.Updated.Before(c.cutoff) {
			c.errs = append(c.errs, c.collect(ctx, record))
		}
	}
	if ctx.Err() != nil {
		return c.removals, context.Cause(ctx)
	}

	for _, home := range children(c.Homes()) {
		if !claimed[home] && c.isOrphan(ctx, home) {
			gitDirs[git.CommonOf(audit.TreeIn(home))] = true
			c.remove("orphan", home)
		}
	}
	for _, pool := range children(c.Pools()) {
		for _, slot := range children(pool) {
			c.remove("pool", slot) // of any age: a released workspace holds nothing of value
		}
	}
	for _, cache := range children(c.Caches()) {
		if !claimed[cache] && unusedSince(cache, c.cutoff) {
			c.remove("cache", cache)
		}
	}
	delete(gitDirs, "")
	for gitDir := range gitDirs {
		for _, registration := range git.StaleRegistrations(gitDir) {
			c.remove("registration", registration)
		}
	}
	return c.removals, errors.Join(c.errs...)
}

// remove renames first: no run can then take what is half removed from the pool.
func (c *collector) remove(kind, path string) {
	c.removals = append(c.removals, Removal{Kind: kind, Path: path})
	if c.dryRun {
		return
	}
	if aside := path + "." + controller.RandomHex(8); kind == "pool" && os.Rename(path, aside) == nil {
		path = aside
	}
	c.errs = append(c.errs, disk.RemoveAll(path))
}

func (c *collector) collect(ctx context.Context, record *state.Run) (err error) {
	removal := Removal{Kind: "workspace", Path: audit.TreeIn(record.Home), RunID: controller.Optional(record.ID)}
	defer func() {
		if err != nil {
			removal.Spared = controller.Optional(err.Error())
		}
		c.removals = append(c.removals, removal)
	}()
	if c.store.Live(record.ID) {
		removal.Spared = "the run is live"
		return nil
	}
	if c.dryRun {
		removal.Spared, err = whyKept(ctx, *record)
		return err
	}
	// A finished run's workspace needs the lock too, or two of gc would meet in it.
	if c.store.Lock(record.ID) != nil {
		removal.Spared = "the run is live"
		return nil
	}
	defer c.store.Unlock(record.ID)
	journal, err := c.store.Journal(*record)
	if err != nil || journal.Record().Home == "" {
		return err
	}
	removal.Spared, err = c.removeWorkspace(ctx, journal)
	return err
}

// removeWorkspace removes the workspace of a run that is not live, or says why it is kept.
func (c *collector) removeWorkspace(ctx context.Context, journal *state.Journal) (kept controller.Optional, err error) {
	record := journal.Record()
	if !record.State.Final() {
		if err := errors.Join(proc.Reap(controller.Owner(c.path, record.ID)+"/"), workspace.Reclaim(record.Home)); err != nil {
			return "", err
		}
	}
	if kept, err := whyKept(ctx, record); kept != "" || err != nil {
		return kept, err
	}
	if !record.State.Final() {
		journal.Log(state.KindResumed, "gc found the run unfinished in "+string(record.State))
	}
	if record.State == state.CodexRunning {
		err := controller.SaveAbandonedTurn(ctx, journal)
		if fault.Is(err, fault.RepoUnusable) || fault.Is(err, fault.BaseNotFound) {
			return controller.Optional("its turn's work can be saved only with its repository, which is no longer at " + record.Repo +
				"; run the task again with --repo, or delete the workspace yourself"), nil
		} else if err != nil {
			return "", err
		}
		if kept, err := whyKept(ctx, journal.Record()); kept != "" || err != nil {
			return kept, err
		}
	}
	w := audit.At(record.Home)
	if err := errors.Join(w.Remove(), git.Unregister(record.GitDir, w.Tree)); err != nil {
		return "", err
	}
	return "", journal.Commit(state.KindNote, "gc removed the workspace", func(run *state.Run) { run.Home = "" })
}

// whyKept says why a workspace must stay, or returns "".
func whyKept(ctx context.Context, record state.Run) (_ controller.Optional, err error) {
	w := workspace.Find(record.Home)
	edited := w.Loaded() && !w.Lent() && git.HeadMoved(ctx, w.Tree, record.BaseSHA)
	// What changed during a turn is the turn's work, which is saved as a patch.
	if !edited && record.State != state.CodexRunning && !w.Lent() {
		edited, err = w.Edited(ctx)
	}
	if edited {
		return "it was edited after the run, or has changes that are in no patch; delete it yourself when you are done", nil
	}
	return "", err
}

// isOrphan reports whether a home is ours although no run refers to it. The
// workspace root may be shared with other state files.
func (c *collector) isOrphan(ctx context.Context, home string) bool {
	owner, err := os.ReadFile(filepath.Join(home, controller.OwnerFile))
	statePath, runID, _ := strings.Cut(string(owner), "\n")
	switch {
	case err != nil:
		// Only what has our layout, and is not being made at this moment.
		return disk.Exists(filepath.Join(home, "tmp")) && disk.Exists(audit.TreeIn(home)) && unusedSince(home, time.Now().Add(-time.Hour))
	case statePath != c.path || c.store == nil:
		if disk.Exists(statePath) || !unusedSince(home, c.cutoff) {
			return false
		}
	case c.store.Live(runID):
		return false
	default:
		if record, err := c.store.Load(runID); err != nil || record != nil && record.Home == home {
			return false
		}
	}
	w := workspace.Find(home)
	edited, err := w.Edited(ctx)
	return err == nil && !edited && !usedByHand(w.Tree)
}

// usedByHand reports whether someone has committed or switched in a worktree
// whose base is no longer on record. Git then starts a log of HEAD; we write none.
func usedByHand(tree string) bool {
	link, _ := os.ReadFile(filepath.Join(tree, ".git"))
	registration, ok := strings.CutPrefix(strings.TrimSpace(string(link)), "gitdir: ")
	return ok && disk.Exists(filepath.Join(registration, "logs", "HEAD"))
}

func unusedSince(path string, cutoff time.Time) bool {
	info, err := os.Stat(path)
	return err == nil && info.ModTime().Before(cutoff)
}

func children(dir string) []string {
	entries, _ := os.ReadDir(dir)
	var paths []string
	for _, entry := range entries {
		if entry.IsDir() && ourName.MatchString(entry.Name()) {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths
}

// ourName matches the directories that litectrl makes below the workspace root,
// which a user may have pointed at a directory with things of their own.
var ourName = regexp.MustCompile(`^([0-9a-f]{10}|[0-9a-f]{12}|\d(\.[0-9a-f]{8})*)$`)
