package office

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"holdco/api"
	"holdco/office/internal/lists"
	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// This file enforces `contacts`, with which a firm file limits whom a worker may reach. A mail or an assignment to anyone else is
// refused. A call that has another purpose, such as closing a task or deciding a request, still takes effect, but the worker's own words
// in it are withheld from such a reader. The Board can always be reached.

// withheld stands in for the words of a worker who may not reach their reader.
const withheld = "(withheld, since its writer may not reach all who read this)"

// founderOf returns the id under which the firm file knows a worker: a member's own, the first CEO's for any CEO, and for a worker who
// was hired later that of its hirer. So a hire shares its hirer's contacts, and nobody gets round them by hiring a messenger.
func (tx *txn) founderOf(w *rows.Worker) (id string, contacts *api.Contacts) {
	for w.Role != spec.CEO {
		if m := tx.member(w); m != nil {
			return w.Id, m.GetContacts()
		}
		w = tx.worker(cmp.Or(w.FirstManager, w.Manager))
	}
	return spec.CEOID(tx.spec), tx.spec.GetCeoContacts()
}

// mayReach reports whether the contacts of the writer allow its words to reach the reader. Either may be The Board or the office.
func (tx *txn) mayReach(writer, reader string) bool {
	from, to := tx.worker(writer), tx.worker(reader)
	if from == nil || to == nil {
		return true
	}
	own, contacts := tx.founderOf(from)
	if contacts == nil {
		return true
	}
	other, _ := tx.founderOf(to)
	wasHired := to.Role != spec.CEO && other != to.Id // Listing a worker does not list those whom it hires.
	return other == own || !wasHired && slices.Contains(contacts.GetIds(), other)
}

// reachable returns the ids of the colleagues whom a worker may mail, and then The Board's.
func (tx *txn) reachable(w *rows.Worker) (ids []string) {
	for _, other := range tx.presentWorkers() {
		if other.Id != w.Id && tx.mayReach(w.Id, other.Id) && inAddressBook(w, other.Id) {
			ids = append(ids, other.Id)
		}
	}
	if inAddressBook(w, boardID) {
		ids = append(ids, boardID)
	}
	return ids
}

// checkContact refuses the caller's mail or assignment to a worker who is not one of its contacts.
func (c toolCall) checkContact(id string) error {
	if c.mayReach(c.caller.Id, id) {
		return nil
	}
	return &Refusal{notContact: id,
		Text: fmt.Sprintf("%s is not one of your contacts, so nothing was sent; you may reach only %s", c.name(id), strings.Join(c.reachable(c.caller), ", "))}
}

// countRefusedContact counts a call that checkContact has refused.
func (tx *txn) countRefusedContact(c CallTool, err error) {
	if refusal, ok := errors.AsType[*Refusal](err); ok && refusal.notContact != "" {
		tx.countUndelivered(tx.worker(c.Worker), refusal.notContact, c.Tool)
	}
}

func (tx *txn) countUndelivered(w *rows.Worker, reader, what string) {
	tx.firm.MailRefused++
	tx.addCountedStep("refusal", w, "%s's %s does not reach %s, who is not a contact", w.Name, what, tx.name(reader))
}

// wordsFor returns a worker's own words, such as the reason for a decision, or else withheld if its contacts lack one of their readers.
func (tx *txn) wordsFor(writer, words string, readers ...string) string {
	if words != "" && slices.ContainsFunc(readers, func(reader string) bool { return !tx.mayReach(writer, reader) }) {
		return withheld
	}
	return words
}

// withholdNote returns the note that a task's mail may carry to its readers, and a sentence for the caller if that is not its own.
func (c toolCall) withholdNote(note string, readers []string) (carried, sentence string) {
	outsider := lists.Find(readers, func(reader string) bool { return !c.mayReach(c.caller.Id, reader) })
	if note == "" || outsider == "" {
		return note, ""
	}
	c.countUndelivered(c.caller, outsider, "note")
	return withheld, fmt.Sprintf(" Your note is withheld, since %s is not one of your contacts.", c.name(outsider))
}

// contactsLine tells a worker whom it may reach. It is empty for a worker whom the firm file does not limit.
func (tx *txn) contactsLine(w *rows.Worker) string {
	if _, contacts := tx.founderOf(w); contacts == nil {
		return ""
	}
	return "Your mail, assignments and notes reach only: " + strings.Join(tx.reachable(w), ", ") + "."
}
