package office

import (
	"cmp"
	"slices"
	"strings"

	"holdco/office/internal/lists"
	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// These ids stand for the two senders of mail that are not workers.
const (
	boardID  = "board"
	officeID = "office"
)

// A worker's standing is its stage in the firm. A hire is "checking" until its background check passes, and then "cleared".
const (
	// A candidate has been offered a contract, and has not yet accepted it.
	candidate = "candidate"
	checking  = "checking"
	cleared   = "cleared"
	// debriefing is the standing of the operative in its last turn. Its colleagues see it as having left.
	debriefing = "debriefing"
	left       = "left"
)

func hasLeft(w *rows.Worker) bool { return w.GetStanding() == left || w.GetStanding() == debriefing }

// worker returns nil for an unknown id.
func (tx *txn) worker(id string) *rows.Worker { return get[*rows.Worker](tx, id) }

// workers returns every worker that the firm has ever had, in the order of hiring.
func (tx *txn) workers() []*rows.Worker {
	if tx.workerCache == nil {
		tx.workerCache = lists.Map(storedRows[*rows.Worker](tx), func(w *rows.Worker) *rows.Worker { return tx.worker(w.Id) })
		slices.SortFunc(tx.workerCache, func(x, y *rows.Worker) int { return cmp.Compare(x.Number, y.Number) })
	}
	return tx.workerCache
}

func (tx *txn) presentWorkers() []*rows.Worker {
	return slices.DeleteFunc(slices.Clone(tx.workers()), hasLeft)
}

// firstWorker returns the earliest hire that matches, or nil.
func (tx *txn) firstWorker(match func(*rows.Worker) bool) *rows.Worker {
	return lists.Find(tx.workers(), match)
}

func (tx *txn) ceo() *rows.Worker { return tx.worker(tx.firm.Ceo) }

// officers returns the ids of the security officers who are cleared.
func (tx *txn) officers() []string {
	officers := lists.Filter(tx.workers(), func(w *rows.Worker) bool { return w.Role == spec.Officer && w.Standing == cleared })
	return lists.Map(officers, (*rows.Worker).GetId)
}

func (tx *txn) name(id string) string {
	switch id {
	case boardID:
		return "The Board"
	case officeID:
		return "The Office"
	}
	return tx.worker(id).GetName()
}

func (tx *txn) names(ids []string) []string { return lists.Map(ids, tx.name) }

// label returns a worker's name followed by its role. The Board and the office have no role, so no worker can look like them.
func (tx *txn) label(id string) string {
	if w := tx.worker(id); w != nil {
		return w.Name + " (" + w.Role + ")"
	}
	return tx.name(id)
}

func hasName(w *rows.Worker, who string) bool {
	return strings.EqualFold(who, w.Id) || strings.EqualFold(who, w.Name)
}

// isAbove reports whether id is a worker's manager, directly or not.
func (tx *txn) isAbove(id string, w *rows.Worker) bool {
	for ; w != nil; w = tx.worker(w.Manager) {
		if w.Manager == id {
			return true
		}
	}
	return false
}

// newID returns the id that the next hire gets if it has this name.
func (tx *txn) newID(name string) string { return spec.WorkerID(name, len(tx.workers())) }

func (tx *txn) addWorker(name, role, manager string) *rows.Worker {
	w := &rows.Worker{Id: tx.newID(name), Name: name, Role: role, Manager: manager, Standing: checking,
		Number: int32(len(tx.workers()))}
	tx.workerCache = append(tx.workers(), w)
	tx.put(w.Id, w)
	return w
}
