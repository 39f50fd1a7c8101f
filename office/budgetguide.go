package office

import (
	"fmt"

	"holdco/office/spec"
)

// This file tells the CEO how many tokens there are, and how to share them out.

const (
	// ampleBudget pays for a team of four with room to spare. The suggested budgets don't grow beyond their shares of it.
	ampleBudget = 2_000_000
	// tightBudget is too little for any specialist beside the engineer.
	tightBudget = 500_000
	// leastForOfficer pays for a handful of decisions, since even a first request has several thousand tokens.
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

// capLine tells the CEO how much The Board has approved, and may yet approve. It leaves out what The Board pays for its
// operative.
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
