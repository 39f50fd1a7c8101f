package office

import (
	"fmt"
	"strings"
	"time"

	"holdco/office/internal/lists"
	"holdco/office/internal/prompt"
	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// turnPrompt returns a worker's new mail, followed by everything else that it needs to know and that may change between turns.
func (tx *txn) turnPrompt(w *rows.Worker, repeat bool) string {
	parts := []string{prompt.Heading(w.Turns)}
	for _, number := range w.Inbox[:w.Turn.Letters] {
		parts = append(parts, tx.mailForPrompt(number).String())
	}
	if repeat {
		parts = append(parts, "Your last attempt at this mail was cut short. Look at your files before you redo any work.\n")
	}
	effects := lists.Map(w.Turn.Effects, func(e *rows.Effect) string { return e.Tool + ": " + prompt.Line(e.Reply) })
	requests := lists.Map(tx.pendingOf(w.Id), func(r *rows.Request) string { return r.Id + ": " + DescribeAccess(r.Resource, r.Level) })
	parts = appendList(parts, "These office calls already took effect", effects)
	parts = appendList(parts, openTasksTitle, lists.Map(tx.openTasks(w.Id), taskLine))
	parts = appendList(parts, "Your requests that wait for a decision", requests)
	parts = append(parts, lists.Filter([]string{tx.grantsLine(w), tx.contactsLine(w)}, func(line string) bool { return line != "" })...)
	parts = append(parts, prompt.ManagerLine(w.Manager), tx.timeLine())
	if w.Id == tx.firm.Ceo {
		parts = append(parts, tx.capLine())
		if hiresTeam := spec.HiringOpen(tx.spec) && len(tx.spec.GetTeam()) == 0; hiresTeam && (w.Turns == 1 || len(tx.workers()) == 1) {
			parts = append(parts, tx.guideLine())
		}
	}
	return strings.Join(append(parts, fmt.Sprintf("You have %s tokens left.", tokens(balance(w)))), "\n")
}

func (tx *txn) timeLine() string {
	remaining := max(tx.timeAllowed()-tx.workingTime(), 0)
	if remaining > 10*time.Minute {
		remaining = remaining.Round(time.Minute)
	}
	return fmt.Sprintf("It is %s. The firm has %s left before its time limit.", tx.now.UTC().Format("Monday 2 January 2006, 15:04 UTC"), formatDuration(remaining))
}

// appendList adds a titled list, unless it is empty.
func appendList(parts []string, title string, items []string) []string {
	if len(items) == 0 {
		return parts
	}
	return append(parts, title+":\n- "+strings.Join(items, "\n- ")+"\n")
}

const (
	// ampleBudget, in tokens, is plenty for a team of four. A firm with more tokens is suggested the same budgets as a firm with this many.
	ampleBudget = 2_000_000
	// A max_budget below tightBudget tokens leaves too little for any specialist beside the engineer.
	tightBudget = 500_000
	// leastForOfficer is the smallest useful budget for an officer: a handful of decisions, at several thousand tokens a request.
	leastForOfficer = 30_000
)

// budgetGuide holds the suggested budget of each member of a small team. Together they are at most the firm's max_budget.
type budgetGuide struct{ ceo, officer, engineer, specialist int64 }

func (tx *txn) guide() budgetGuide {
	pool := min(spec.MaxBudget(tx.spec), ampleBudget)
	g := budgetGuide{ceo: pool / 5, officer: max(pool/10, min(leastForOfficer, pool/5)), engineer: pool / 2}
	g.specialist = pool - g.ceo - g.officer - g.engineer
	return g
}

func (tx *txn) guideLine() string {
	g := tx.guide()
	line := fmt.Sprintf("As a guide to budgets: give the officer %s tokens and an engineer %s, and keep %s for yourself.",
		tokens(g.officer), tokens(g.engineer), tokens(g.ceo))
	if spec.MaxBudget(tx.spec) < tightBudget {
		return line + " That leaves too little for anyone else, so hold the rest in reserve."
	}
	return line + fmt.Sprintf(" Another specialist needs %s.", tokens(g.specialist))
}

// capLine tells the CEO how much The Board has approved, and may yet approve. It leaves out what The Board pays for its operative.
func (tx *txn) capLine() string {
	line := fmt.Sprintf("The Board has approved %s tokens for the whole firm", tokens(tx.approvedForStaff()))
	switch {
	case tx.unlimitedBoard():
		return line + ", and has set no cap on what you may ask for."
	case tx.approvable() == 0:
		return line + ", which is its cap: it will approve no more."
	}
	return line + fmt.Sprintf(". Its cap is %s, so you may ask for up to %s more.", tokens(spec.MaxBudget(tx.spec)), tokens(tx.approvable()))
}
