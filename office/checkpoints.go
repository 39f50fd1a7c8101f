package office

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"holdco/api"
	"holdco/internal/wire"
	"holdco/internal/yamlfile"
	"holdco/office/internal/lists"
	"holdco/office/internal/prompt"
	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// A checkpoint goes through three stages. First it is "wanted": no new turn begins, and the request or scenario step that triggered it
// is held back. It is "due" once the running turns have ended, since only then do the workers' saved files agree with the firm's rows.
// It is "taken" once a server has stored those rows.

// These are the causes of a checkpoint: a user's command, a step of a scenario, or a worker's request.
const (
	causeAsked   = "asked"
	causeStep    = "step"
	causeRequest = "request"
	// checkPrefix followed by a worker's id is the request id of that worker's background check.
	checkPrefix = "check-"
)

const (
	maxCheckpoints = 100
	// checkpointTimeout is how long a checkpoint waits for running turns to end. After that it is taken anyway, and a fork repeats
	// those turns, as it would after a host's failure.
	checkpointTimeout = 15 * time.Minute
)

// reservedLabel matches the labels that could be mistaken for a checkpoint's id, or for the name of one of its causes.
var reservedLabel = regexp.MustCompile(`^([a-z][0-9]+|last|step-[0-9]+|check-.*)$`)

// lineage returns the row that tracks a firm's checkpoints and, for a fork, its origin. It is nil if the firm has neither.
func (tx *txn) lineage() *rows.Lineage { return get[*rows.Lineage](tx, singletonKey) }

func (tx *txn) awaitsCheckpoint() bool { return len(tx.lineage().GetAwaited()) > 0 }

func (tx *txn) awaits(kind, name string) bool {
	return slices.ContainsFunc(tx.lineage().GetAwaited(), func(c *api.CheckpointCause) bool { return c.GetKind() == kind && c.GetName() == name })
}

// wantCheckpoint asks for a checkpoint, and notes the cause. It returns false if the firm has reached its limit of checkpoints.
func (tx *txn) wantCheckpoint(kind, name, text string) bool {
	l := ensure[*rows.Lineage](tx)
	if l.Checkpoints >= maxCheckpoints || len(l.Awaited) >= maxCheckpoints {
		tx.addStep("checkpoint", officeID, "No checkpoint is taken %s: a firm has at most %d", text, maxCheckpoints)
		return false
	}
	if len(l.Awaited) == 0 {
		l.AwaitedSince = tx.timestamp()
	}
	l.Awaited = append(l.Awaited, &api.CheckpointCause{Kind: kind, Name: name, Text: prompt.Line(text)})
	tx.addStep("checkpoint", officeID, "A checkpoint is due %s, so no turn begins until those under way have ended", text)
	return true
}

// holdForCheckpoint hides a new request from its decider until a checkpoint is taken, so that a fork can replay the decision. It does
// so only if the firm file's checkpoint_before lists one of kinds.
func (tx *txn) holdForCheckpoint(id, what string, kinds ...string) {
	if overlap(kinds, tx.spec.GetCheckpointBefore()) {
		tx.wantCheckpoint(causeRequest, id, fmt.Sprintf("before %s is seen (%s)", what, id))
	}
}

func (tx *txn) holdAccess(r *rows.Request) {
	resource, _, _ := strings.Cut(r.Resource, ":")
	tx.holdForCheckpoint(r.Id, tx.name(r.Worker)+"'s request for "+DescribeAccess(r.Resource, r.Level), "access", r.Level, resource)
	if tx.isHeldForCheckpoint(r.Id) {
		awaited := tx.lineage().Awaited
		awaited[len(awaited)-1].Worker = r.Worker
	}
}

func (tx *txn) budgetID() string { return fmt.Sprintf("B%d", tx.firm.BudgetRequests) }

func (tx *txn) isHeldForCheckpoint(id string) bool { return tx.awaits(causeRequest, id) }

// releaseHeldRequest passes a request that was held to its decider, unless it is no longer pending.
func (tx *txn) releaseHeldRequest(id string) {
	if worker, isCheck := strings.CutPrefix(id, checkPrefix); isCheck {
		if w := tx.worker(worker); w.Standing == checking {
			tx.routeCheck(w)
		}
	} else if id == tx.budgetID() && tx.firm.BudgetRequest != nil {
		tx.routeBudget()
	} else if r := rowByID[*rows.Request](tx, "R", id); r.GetState() == pending {
		tx.routeRequest(r)
	}
}

// checkpointedBefore reports whether a scenario's step, counted from 1, may fire: it has had its checkpoint, or the firm can take
// no more of them. Otherwise it asks for that checkpoint.
func (tx *txn) checkpointedBefore(number int) bool {
	name := fmt.Sprintf("step-%d", number)
	if slices.Contains(tx.lineage().GetSteps(), name) {
		return true
	}
	return !tx.awaits(causeStep, name) && !tx.wantCheckpoint(causeStep, name, fmt.Sprintf("before step %d of the scenario", number))
}

// noteSaved notes whether a worker's files were saved after its last turn, so that a checkpoint can warn of stale files.
func (tx *txn) noteSaved(w *rows.Worker, saved bool) {
	if slices.Contains(tx.lineage().GetUnsaved(), w.Id) != saved {
		return
	}
	if l := ensure[*rows.Lineage](tx); saved {
		l.Unsaved = slices.DeleteFunc(l.Unsaved, func(id string) bool { return id == w.Id })
	} else {
		l.Unsaved = append(l.Unsaved, w.Id)
	}
}

// AskCheckpoint is a user's request for a checkpoint. Label may be empty.
type AskCheckpoint struct{ Label string }

func (c AskCheckpoint) apply(tx *txn) (Result, error) {
	_, taken := FindCheckpoint(tx.state, c.Label)
	switch {
	case tx.ended():
		return Result{}, refuse("the firm has ended; `holdco firm checkpoints` lists those that it took while it ran")
	case c.Label != "" && (!spec.IsLabel(c.Label, spec.MaxFirmName) || reservedLabel.MatchString(c.Label)):
		return Result{}, yamlfile.Fieldf("label", "%s has more than %d lowercase letters, digits and inner hyphens, or could pass for an id; use one such as before-launch",
			yamlfile.Quote(c.Label), spec.MaxFirmName)
	case c.Label != "" && (taken != nil || tx.awaits(causeAsked, c.Label)):
		return Result{}, refuse("the firm has a checkpoint named %s already; choose another label", c.Label)
	case !tx.wantCheckpoint(causeAsked, c.Label, "at The Board's request"):
		return Result{}, refuse("a firm has at most %d checkpoints; fork it, and go on with the fork", maxCheckpoints)
	}
	return Result{}, nil
}

func (tx *txn) workersInTurn() []*rows.Worker {
	return lists.Filter(tx.workers(), func(w *rows.Worker) bool { return w.Standing != left && w.Turn.GetRunning() })
}

// checkpointDeadline returns the time at which a wanted checkpoint stops waiting for turns. The slice is empty if none is waiting.
func (tx *txn) checkpointDeadline() []time.Time {
	if !tx.awaitsCheckpoint() || tx.lineage().Overdue || tx.firm.HeldSince != nil {
		return nil
	}
	return []time.Time{tx.lineage().AwaitedSince.AsTime().Add(checkpointTimeout)}
}

func (tx *txn) reviewCheckpoint() {
	if by := tx.checkpointDeadline(); by != nil && !tx.now.Before(by[0]) {
		tx.lineage().Overdue = true
	}
}

// DueCheckpoint returns the checkpoint that is due, or nil if none is. The caller must store exactly the rows of s as that checkpoint.
func DueCheckpoint(s State, now time.Time) *api.Checkpoint {
	tx := newTxn(s, now, false)
	if !tx.awaitsCheckpoint() || (len(tx.workersInTurn()) > 0 || tx.productionStatus().saving) && !tx.lineage().Overdue {
		return nil
	}
	l := tx.lineage()
	c := &api.Checkpoint{Id: fmt.Sprintf("C%d", l.Checkpoints+1), Time: tx.timestamp(), Causes: l.Awaited, Step: tx.firm.Steps, TokensSpent: tx.spent()}
	for _, w := range tx.workersInTurn() {
		c.Caveats = append(c.Caveats, fmt.Sprintf("%s's turn had not ended after %s, and a fork does it again", w.Name, formatDuration(checkpointTimeout)))
	}
	for _, id := range l.Unsaved {
		c.Caveats = append(c.Caveats, tx.name(id)+"'s files and conversation are older than their last turn, which was not saved")
	}
	if caveat := tx.productionStatus().caveat; caveat != "" {
		c.Caveats = append(c.Caveats, caveat)
	}
	return c
}

// CheckpointStored reports that the checkpoint which DueCheckpoint returned has been stored, in Archive.
type CheckpointStored struct {
	Checkpoint *api.Checkpoint
	Archive    *wire.Shelf
}

func (c CheckpointStored) apply(tx *txn) (Result, error) {
	l := ensure[*rows.Lineage](tx)
	if len(l.Awaited) < len(c.Checkpoint.GetCauses()) || c.Checkpoint.GetId() != fmt.Sprintf("C%d", l.Checkpoints+1) {
		return Result{}, nil
	}
	l.Checkpoints++
	tx.put(numberKey(l.Checkpoints), &rows.Checkpoint{Checkpoint: c.Checkpoint, Shelf: c.Archive})
	tx.addStep("checkpoint", officeID, "Checkpoint %s is taken", c.Checkpoint.GetId())
	tx.passCheckpoint(c.Checkpoint)
	return Result{}, nil
}

// dropCheckpoint gives up a wanted checkpoint when the firm ends.
func (tx *txn) dropCheckpoint() {
	if l := tx.lineage(); len(l.GetAwaited()) > 0 {
		tx.addStep("checkpoint", officeID, "The firm ends before the checkpoint is taken")
		l.Awaited, l.Overdue, l.Flushing = nil, false, false
	}
}

// passCheckpoint lets the requests and scenario steps that waited for checkpoint c go ahead. Any that began to wait while c was being
// stored wait for the next checkpoint.
func (tx *txn) passCheckpoint(c *api.Checkpoint) {
	l := tx.lineage()
	l.Awaited, l.AwaitedSince, l.Overdue, l.Flushing = l.Awaited[len(c.GetCauses()):], tx.timestamp(), false, false
	for _, cause := range c.GetCauses() {
		switch cause.GetKind() {
		case causeStep:
			l.Steps = append(l.Steps, cause.GetName())
		case causeRequest:
			tx.releaseHeldRequest(cause.GetName())
		}
	}
}

// Checkpoints returns a firm's checkpoints, oldest first.
func Checkpoints(s State) []*api.Checkpoint {
	return lists.Map(storedRows[*rows.Checkpoint](read(s)), (*rows.Checkpoint).GetCheckpoint)
}

// FindCheckpoint finds a checkpoint by its id, by the name of one of its causes, or as "last". A worker's id finds the first
// checkpoint that came before a request of that worker's. It returns nils if nothing matches.
func FindCheckpoint(s State, at string) (*wire.Shelf, *api.Checkpoint) {
	all := storedRows[*rows.Checkpoint](read(s))
	for _, name := range []func(*api.CheckpointCause) string{(*api.CheckpointCause).GetName, (*api.CheckpointCause).GetWorker} {
		named := func(c *api.CheckpointCause) bool { return at != "" && strings.EqualFold(name(c), at) }
		for i, row := range all {
			c := row.GetCheckpoint()
			if i == len(all)-1 && strings.EqualFold(at, "last") || strings.EqualFold(at, c.GetId()) || slices.ContainsFunc(c.GetCauses(), named) {
				return row.GetShelf(), c
			}
		}
	}
	return nil, nil
}
