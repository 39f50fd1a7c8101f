package office

import (
	"fmt"

	"holdco/api"
	"holdco/office/internal/rows"
)

// This file is the auto Board. Its one other act, to clear the first officer, is in hire.

const boardAnswer = "The Board leaves this to your judgment. Work within the task and the approved budget, " +
	"and record what you decided in the board pack. It gives this answer to every mail."

// approve creates tokens, which nothing else does. It returns as much of amount as the cap allows.
func (b *books) approve(amount int64) int64 {
	amount = min(amount, maxBudget(b.spec)-b.firm.Approved)
	b.firm.Approved += amount
	b.credit(b.ceo(), amount)
	return amount
}

func (b *books) boardDecidesBudget(asked int64, request *api.Mail) {
	given := b.approve(asked)
	answer := letter{to: []string{b.firm.Ceo}, thread: request.GetThread(),
		subject: fmt.Sprintf("Budget approved: %s tokens", tokens(given)),
		body:    fmt.Sprintf("The approved total is %s tokens.", tokens(b.firm.Approved))}
	if given < asked {
		answer.body += fmt.Sprintf(" You asked for %s more, but this total is all that The Board will give. Fit the plan to it.", tokens(asked))
	}
	if given == 0 {
		answer.subject = "Budget refused"
		b.step("budget", boardID, "The Board refuses more budget: all %s tokens are approved", tokens(b.firm.Approved))
	} else {
		b.step("budget", boardID, "The Board approves %s tokens, for a total of %s", tokens(given), tokens(b.firm.Approved))
	}
	b.post(boardID, answer)
}

// boardTopsUp funds a CEO who has run out, and so can't ask.
func (b *books) boardTopsUp() {
	if given := b.approve(max(b.spec.GetBudget(), minTopUp) - balance(b.ceo())); given > 0 {
		b.step("budget", boardID, "%s has run out, and The Board approves %s tokens, for a total of %s",
			b.ceo().Name, tokens(given), tokens(b.firm.Approved))
	}
}

func (b *books) boardDecidesAccess(r *rows.Request) {
	if r.Worker == b.firm.Ceo && levelsOf(r.Resource) != nil {
		b.grant(boardID, r, r.Level, defaultGrant)
		return
	}
	b.deny(boardID, r, "The Board grants only the CEO's requests for the firm's own git and drive.")
}

func (b *books) boardAnswers(sender string, m *api.Mail) {
	b.announce(b.post(boardID, letter{to: []string{sender}, subject: "Re: " + m.GetSubject(), body: boardAnswer, thread: m.GetThread()}))
}
