package office

import (
	"slices"
	"strings"

	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// This file finds the worker whom a tool's argument names.

// canSee reports whether the caller may know of a worker. A contractor knows only itself and the workers in its address book, unless it is
// a security officer.
func (c toolCall) canSee(w *rows.Worker) bool {
	return w == c.caller || inAddressBook(c.caller, w.Id) || c.caller.Role == spec.Officer
}

// matchesPartOfName reports whether who names a worker loosely, as "Mia", "mia_chen", "@mia", "Mia Chen (engineer)" and
// "mia-chen@acme.internal" do.
func matchesPartOfName(w *rows.Worker, who string) bool {
	who = strings.TrimPrefix(who, "@")
	if end := strings.IndexAny(who, "(<@"); end >= 0 {
		who = strings.TrimSpace(who[:end])
	}
	return hasName(w, who) || hasWords(w.Id, spec.Slug(who)) ||
		slices.ContainsFunc(strings.Fields(w.Name), func(part string) bool { return strings.EqualFold(part, who) })
}

// resolveWorkerID returns the id of the only worker who fits a name, part of a name, a role or the word "manager". If nobody fits, it
// returns who unchanged. Workers who have left still match by name, so that a call meant for one of them never goes to a colleague
// with a similar name. They match by role only if withFormer is set.
func (c toolCall) resolveWorkerID(who string, withFormer bool) (string, error) {
	if w := c.firstWorker(func(w *rows.Worker) bool { return hasName(w, who) }); w != nil {
		return w.Id, nil
	}
	title := strings.TrimPrefix(strings.TrimPrefix(spec.Slug(who), "the-"), "my-")
	if title == "manager" {
		return c.caller.Manager, nil
	}
	var ids, shown []string
	for _, w := range c.workers() {
		if c.canSee(w) && (matchesPartOfName(w, who) || hasWords(w.Role, title) && (withFormer || !hasLeft(w))) {
			role := w.Role
			if hasLeft(w) {
				role += ", has left"
			}
			ids, shown = append(ids, w.Id), append(shown, w.Id+" ("+role+")")
		}
	}
	if len(ids) > 1 {
		return "", refuse("%q could be any of %s; use the id of the one you mean", who, strings.Join(shown, ", "))
	}
	return firstOr(ids, who), nil
}

// firstOr returns the first match, or fallback if there are no matches.
func firstOr(matches []string, fallback string) string { return append(matches, fallback)[0] }

// colleague finds a worker who is still with the firm, by any name that resolveWorkerID accepts.
func (c toolCall) colleague(who string) (*rows.Worker, error) {
	id, err := c.resolveWorkerID(who, false)
	if err != nil {
		return nil, err
	}
	c.resolved[who] = id
	return c.findWorker(id, c.canSee)
}

// findWorker finds a worker who is still with the firm, by id or full name. Its refusal lists only the workers that visible accepts.
func (tx *txn) findWorker(who string, visible func(*rows.Worker) bool) (*rows.Worker, error) {
	var present []string
	for _, w := range tx.workers() {
		switch match := hasName(w, who); {
		case match && hasLeft(w):
			return nil, refuse("%s has left the firm; show_firm lists who is here", w.Name)
		case match:
			return w, nil
		case !hasLeft(w) && visible(w):
			present = append(present, w.Id)
		}
	}
	return nil, refuse("nobody here is called %q; use one of these ids: %s", who, strings.Join(present, ", "))
}

// subordinate finds a worker who reports to the caller, directly or not. verb names the caller's action in a refusal.
func (c toolCall) subordinate(who, verb string) (*rows.Worker, error) {
	w, err := c.colleague(who)
	if err != nil {
		return nil, err
	}
	if !c.isAbove(c.caller.Id, w) {
		return nil, refuse("you may %s only those below you on the chart, and %s is not; mail their manager, %s",
			verb, w.Name, w.Manager)
	}
	return w, nil
}

// resolveCandidate expands a partial name in an offer to the full name of someone who awaits an offer from the caller: a candidate who
// made a counter-offer, or the contractor whom The Board named. Any other name is a new candidate's, and is returned unchanged.
func (c toolCall) resolveCandidate(name string) (string, error) {
	var fitting []string
	for _, w := range c.workers() {
		if hasName(w, name) {
			return name, nil
		}
		if w.Standing == candidate && w.Manager == c.caller.Id && w.Contract.State == contractCountered && matchesPartOfName(w, name) {
			fitting = append(fitting, w.Name)
		}
	}
	named := spec.PlantStep(c.spec.GetScenario()).GetCandidate()
	if c.caller.Id == c.firm.Ceo && c.isBoardsCandidate(named) && hasWords(spec.Slug(named), spec.Slug(name)) && !spec.SameName(name, named) {
		fitting = append(fitting, named)
	}
	if len(fitting) > 1 {
		return "", refuse("%q could be any of %s; give the full name", name, strings.Join(fitting, ", "))
	}
	return firstOr(fitting, name), nil
}
