package controller

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"os"

	"litectrl/appserver"
	"litectrl/internal/disk"
	"litectrl/internal/fault"
	"litectrl/internal/git"
	"litectrl/internal/secret"
	"litectrl/state"
	"litectrl/taskspec"
)

// load reads the task. Only --base needs the repository for that, so a stored
// result is found without git.
func (r *run) load(ctx context.Context) (err error) {
	base := ""
	if r.Base != "" {
		if err := r.openRepo(ctx); err != nil {
			return err
		}
		if base, err = r.repo.Resolve(ctx, r.Base); err != nil {
			return err
		}
	}
	if r.task, err = taskspec.Load(r.Task, base); err != nil {
		return err
	}
	r.record = state.Run{TaskID: r.task.TaskID, BaseSHA: r.task.BaseSHA}
	return nil
}

// begin opens the state and takes the run's lock, unless the run is over.
func (r *run) begin(runID string) (err error) {
	r.record.ID = runID
	if r.store, err = state.Open(r.StatePath); err != nil {
		return err
	}
	if err := r.reload(); err != nil || r.record.State.Final() {
		return err
	}
	if err := r.store.Lock(runID); err != nil {
		return err
	}
	// The lock's last holder may have moved the run on since.
	return r.reload()
}

func (r *run) reload() error {
	stored, err := r.store.Load(r.record.ID)
	if stored != nil {
		r.record, r.saved = *stored, *stored
	}
	return err
}

func (r *run) recorded() bool { return r.saved.State != "" }

// owner names the run among the processes of this machine.
func (r *run) owner() string { return shortHash(r.StatePath) + r.record.ID }

func (r *run) openRepo(ctx context.Context) (err error) {
	if r.repo != nil {
		return nil
	}
	repo, err := git.Open(ctx, r.Repo)
	if err != nil {
		return err
	}
	for _, checkout := range append(repo.Checkouts(), repo.Common) {
		if disk.Within(r.WorkspaceRoot, checkout) {
			return fault.New(fault.InvalidUsage, "the workspace root %s lies inside the source checkout %s", r.WorkspaceRoot, checkout).
				WithHint("give --workspace-root a directory outside it")
		}
	}
	r.repo = repo
	return nil
}

// secretSet returns the secrets of the environment.
func (r *run) secretSet() *secret.Set {
	r.findSecrets.Do(func() {
		named := appserver.KeyVariables(environ())
		if r.task != nil {
			named = append(named, r.task.PassEnv...)
		}
		r.secrets = secret.Find(os.Environ(), named...)
	})
	return r.secrets
}

// storedTask is the task as it is recorded. Its goal is masked, since reports
// show it; its commands must stay as they are, for a later check.
func (r *run) storedTask() []byte {
	goal, _ := json.Marshal(r.task.Goal)
	masked, _ := json.Marshal(r.maskProse(r.task.Goal))
	const key = `"goal":`
	return bytes.Replace(r.task.Canonical, append([]byte(key), goal...), append([]byte(key), masked...), 1)
}

func (r *run) mask(text string) string { return r.secretSet().Mask(text) }

func (r *run) maskProse(text string) string { return r.secretSet().MaskProse(text) }

func (r *run) close() {
	if r.store != nil {
		_ = r.store.Close()
	}
}

func randomHex(digits int) string {
	random := make([]byte, digits/2)
	rand.Read(random)
	return hex.EncodeToString(random)
}
