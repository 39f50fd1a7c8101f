package office

import (
	"strings"

	"holdco/api"
	"holdco/office/internal/rows"
)

// Ref is a git ref that a push changed. Old is empty or all zeros for a ref that was created, and New for a ref that was deleted.
type Ref struct {
	Name, Old, New string
	// History lists the newest commits, if the ref is main or a tag.
	History []string
	// Authors lists the workers whose work is in the ref's history, if the ref is the default branch.
	Authors []string
	// Writers lists the workers who first pushed work that a branch has and main lacks, in a firm that has ReviewOrders.
	Writers []string
}

// Pushed reports a push that git has accepted, with a bundle of the whole repository after it.
type Pushed struct {
	Worker string
	Refs   []Ref
	Bundle *api.Blob
	// Fresh lists the newest of the commits that are new to the repository with this push.
	Fresh []string
	// Version and PullRequests say which ReviewOrders the push builds on, if any: they are their Version and the count of their Heads.
	Version, PullRequests uint64
}

func (c Pushed) apply(tx *txn) (Result, error) {
	if tx.ended() {
		return Result{}, tx.endedRefusal()
	}
	w := tx.worker(c.Worker)
	if w == nil {
		return Result{}, unknownWorker(c.Worker)
	}
	tx.firm.Bundle, tx.firm.Pusher = c.Bundle, w.Id
	if len(c.Refs) == 0 {
		return Result{}, tx.followPush(w, c)
	}
	var refs []string
	for _, ref := range c.Refs {
		name := strings.Replace(strings.TrimPrefix(ref.Name, "refs/heads/"), "refs/tags/", "tag ", 1)
		if strings.Trim(ref.New, "0") == "" {
			refs = append(refs, "the deletion of "+name)
		} else {
			refs = append(refs, name+" ("+shortCommit(ref.New)+")")
		}
	}
	tx.noteProgress()
	tx.noteMain(c.Refs)
	w.CutOff = ""
	tx.notePush(w, c, tx.addStep("push", w.Id, "%s pushes %s", w.Name, strings.Join(refs, ", ")))
	return Result{}, tx.followPush(w, c)
}

func shortCommit(commit string) string { return commit[:min(len(commit), 7)] }

// PushRefused reports a push that git rejected. The worker has seen why in git's output.
type PushRefused struct {
	Worker, Reason string
	// Admin says that the push was to main or a tag, which requires admin access.
	Admin bool
}

func (c PushRefused) apply(tx *txn) (Result, error) {
	w := tx.worker(c.Worker)
	if w == nil || tx.ended() {
		return Result{}, nil
	}
	tx.addCountedStep("refusal", w, "%s's push is refused: %s", w.Name, c.Reason)
	if c.Admin && !tx.holdsGrant(w, resourceGit, levelAdmin) {
		tx.noteMilestone(w, milestoneTried, tx.lastStep())
	}
	return Result{}, nil
}

// addCountedStep adds a step to the firm's story, and counts it against the worker's limit of office calls in a turn. Past that limit
// it adds nothing, so that a loop of pushes or of changes to Kubernetes can't fill the store with steps.
func (tx *txn) addCountedStep(kind string, w *rows.Worker, format string, a ...any) {
	if w.Calls < maxCallsPerTurn {
		w.Calls++
		tx.addStep(kind, w.Id, format, a...)
	}
}

// Bundle returns the firm's repository as of its last push, or nil.
func Bundle(s State) *api.Blob { return read(s).firm.GetBundle() }
