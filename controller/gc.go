package controller

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"litectrl/audit"
	"litectrl/internal/disk"
	"litectrl/internal/fault"
	"litectrl/internal/git"
	"litectrl/internal/proc"
	"litectrl/state"
	"litectrl/taskspec"
)

// Sweeping is one thing that gc removed, would remove, or spared.
type Sweeping struct {
	// Kind is "workspace", "orphan", "pool", "cache" or "registration".
	Kind  string   `json:"kind"`
	Path  string   `json:"path"`
	RunID Optional `json:"run_id"`
	// Spared says why it stays.
	Spared Optional `json:"spared"`
}

type collector struct {
	Machine
	*History
	cutoff time.Time
	dryRun bool
	swept  []Sweeping
	errs   []error
}

// GC removes what runs have left that is older than the given age. Records,
// patches and logs stay, so that a finished task never runs again.
func (h *History) GC(ctx context.Context, machine Machine, olderThan time.Duration, dryRun bool) ([]Sweeping, error) {
	c := &collector{Machine: machine, History: h, cutoff: time.Now().Add(-olderThan), dryRun: dryRun, swept: []Sweeping{}}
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
			claimed[c.cache(record.GitDir)] = true
		}
		if run.Updated.Before(c.cutoff) {
			c.errs = append(c.errs, c.workspace(ctx, record))
		}
	}
	if ctx.Err() != nil {
		return c.swept, context.Cause(ctx)
	}

	for _, home := range children(c.homes()) {
		if !claimed[home] && c.isOrphan(ctx, home) {
			gitDirs[git.CommonOf(audit.TreeIn(home))] = true
			c.remove("orphan", home)
		}
	}
	for _, pool := range children(c.pools()) {
		for _, slot := range children(pool) {
			c.remove("pool", slot) // of any age: a released workspace holds nothing of value
		}
	}
	for _, cache := range children(c.caches()) {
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
	return c.swept, errors.Join(c.errs...)
}

// remove renames first: no run can then take what is half removed from the pool.
func (c *collector) remove(kind, path string) {
	c.swept = append(c.swept, Sweeping{Kind: kind, Path: path})
	if c.dryRun {
		return
	}
	if aside := path + "." + randomHex(8); kind == "pool" && os.Rename(path, aside) == nil {
		path = aside
	}
	c.errs = append(c.errs, disk.RemoveAll(path))
}

func (c *collector) workspace(ctx context.Context, record *state.Run) (err error) {
	sweeping := Sweeping{Kind: "workspace", Path: audit.TreeIn(record.Home), RunID: Optional(record.ID)}
	defer func() {
		if err != nil {
			sweeping.Spared = Optional(err.Error())
		}
		c.swept = append(c.swept, sweeping)
	}()
	if c.store.Live(record.ID) || !c.dryRun && c.store.Lock(record.ID) != nil {
		sweeping.Spared = "the run is live"
		return nil
	}
	defer c.store.Unlock(record.ID)
	r := &run{Request: Request{Machine: c.Machine, Repo: record.Repo}, store: c.store, record: *record}
	if err := r.reload(); err != nil || r.record.Home == "" {
		return err
	}

	workspace := audit.At(r.record.Home)
	workspace.Load()
	edited := workspace.Loaded() && git.HeadMoved(ctx, workspace.Tree, r.record.BaseSHA)
	// What changed during a turn is the turn's work, which is saved below.
	if !edited && r.record.State != state.CodexRunning {
		if edited, err = workspace.Edited(ctx); err != nil {
			return err
		}
	}
	if edited {
		sweeping.Spared = "it was edited after the run, or holds work that no patch does; delete it yourself when you are done"
	}
	if edited || c.dryRun {
		return nil
	}
	if !r.record.State.Final() {
		r.log(state.KindResumed, "gc found the run unfinished in %s", r.record.State)
	}
	if r.record.State == state.CodexRunning {
		if err := r.saveAbandoned(ctx); err != nil {
			return err
		}
		if !r.owned && workspace.Loaded() {
			sweeping.Spared = "its changes are too large for a patch; delete it yourself when you are done"
			return nil
		}
	}
	if err := errors.Join(workspace.Remove(), git.Unregister(r.record.GitDir, workspace.Tree)); err != nil {
		return err
	}
	r.record.Home = ""
	return r.save(state.KindNote, "gc removed the workspace")
}

// saveAbandoned stores the patch of a run that died in its turn, as the same command would.
func (r *run) saveAbandoned(ctx context.Context) (err error) {
	if r.task, err = taskspec.Load(bytes.NewReader(r.record.Task), ""); err != nil {
		return err
	}
	if err := proc.Reap(r.owner() + "/"); err != nil {
		return err
	}
	outcome := r.recoverTurn(ctx)
	if outcome == nil || fault.From(outcome).Retryable {
		return outcome
	}
	return r.conclude(r.masked(fault.From(outcome)))
}

// isOrphan reports whether a home is ours although no run refers to it. The
// workspace root may be shared with other state files.
func (c *collector) isOrphan(ctx context.Context, home string) bool {
	owner, err := os.ReadFile(filepath.Join(home, ownerFile))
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
	workspace := audit.At(home)
	workspace.Load()
	edited, err := workspace.Edited(ctx)
	return err == nil && !edited && !usedByHand(workspace.Tree)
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
