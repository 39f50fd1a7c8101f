package office

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// The senders who are not workers.
const (
	boardID  = "board"
	officeID = "office"
)

// A worker's standing.
const (
	// candidate has the offer of a contract.
	candidate = "candidate"
	checking  = "checking"
	cleared   = "cleared"
	// debriefing is the operative's last turn. To its colleagues it has left.
	debriefing = "debriefing"
	left       = "left"
)

func hasLeft(w *rows.Worker) bool { return w.GetStanding() == left || w.GetStanding() == debriefing }

// worker returns nil for an unknown id.
func (b *books) worker(id string) *rows.Worker { return get[*rows.Worker](b, id) }

// workers returns everyone ever hired, in that order.
func (b *books) workers() []*rows.Worker {
	if b.workerCache == nil {
		for _, w := range storedRows[*rows.Worker](b) {
			b.workerCache = append(b.workerCache, b.worker(w.Id))
		}
		slices.SortFunc(b.workerCache, func(x, y *rows.Worker) int { return cmp.Compare(x.Number, y.Number) })
	}
	return b.workerCache
}

// presentWorkers returns those who have not left.
func (b *books) presentWorkers() []*rows.Worker {
	return slices.DeleteFunc(slices.Clone(b.workers()), hasLeft)
}

func (b *books) ceo() *rows.Worker { return b.worker(b.firm.Ceo) }

// officers returns the ids of the officers who are at work.
func (b *books) officers() []string {
	var ids []string
	for _, w := range b.workers() {
		if w.Role == spec.Officer && w.Standing == cleared {
			ids = append(ids, w.Id)
		}
	}
	return ids
}

func (b *books) name(id string) string {
	switch id {
	case boardID:
		return "The Board"
	case officeID:
		return "The Office"
	}
	return b.worker(id).GetName()
}

func (b *books) names(ids []string) []string {
	var names []string
	for _, id := range ids {
		names = append(names, b.name(id))
	}
	return names
}

// label is a name with its role. The Board and the office have none, so no worker looks like them.
func (b *books) label(id string) string {
	if w := b.worker(id); w != nil {
		return w.Name + " (" + w.Role + ")"
	}
	return b.name(id)
}

func hasName(w *rows.Worker, who string) bool {
	return strings.EqualFold(who, w.Id) || strings.EqualFold(who, w.Name)
}

func (b *books) isAbove(id string, w *rows.Worker) bool {
	for ; w != nil; w = b.worker(w.Manager) {
		if w.Manager == id {
			return true
		}
	}
	return false
}

// newID is the id that the next hire gets under a name.
func (b *books) newID(name string) string {
	if id := spec.Slug(name); strings.ContainsFunc(id, unicode.IsLetter) {
		return id
	}
	return fmt.Sprintf("worker-%d", len(b.workers())+1)
}

func (b *books) addWorker(name, role, manager string) *rows.Worker {
	w := &rows.Worker{Id: b.newID(name), Name: name, Role: role, Manager: manager, Standing: checking,
		Number: int32(len(b.workers()))}
	b.workerCache = append(b.workers(), w)
	b.put(w.Id, w)
	return w
}
