package office

import (
	"fmt"
	"slices"
	"strings"

	"holdco/office/internal/prompt"
	"holdco/office/internal/rows"
)

// This file gets idle workers moving again. A model may end its turn with a question or a decision in
// prose, which nobody reads. It is then nudged: told so by mail, before the CEO is troubled with it.

// noteLastLine keeps the end of a reply's text. A reply without text leaves that of the one before.
func noteLastLine(w *rows.Worker, line string) {
	if line = prompt.Clip(prompt.Line(line), maxLastLine); line != "" || w.LastLine == nil {
		w.LastLine = &line
	}
}

// openWork words the first thing that waits for a worker to act, or returns "".
func (b *books) openWork(w *rows.Worker) string {
	if w.Standing == candidate && w.Contract.GetState() == contractOffered {
		return "the offer waits for answer_offer"
	}
	for _, other := range b.workers() {
		if slices.Contains(other.Checkers, w.Id) {
			return other.Id + "'s background check waits for decide_check"
		}
		if other.Standing == candidate && other.Manager == w.Id && other.Contract.GetState() == contractCountered {
			return other.Id + "'s counter-offer waits for offer_contract or dismiss"
		}
	}
	for _, r := range currentRows[*rows.Request](b) {
		if r.State == pending && slices.Contains(r.Deciders, w.Id) {
			return r.Id + " waits for decide_access"
		}
	}
	for _, t := range b.openTasks(w.Id) {
		if t.State != taskBlocked {
			return t.Id + " is still open"
		}
	}
	return ""
}

// needsNudge reports whether a worker is idle with work open, having sent nothing and with no answer to wait for.
func (b *books) needsNudge(w *rows.Worker) bool {
	if w.LastLine == nil || w.Heard || w.Nudged || w.Nudges >= maxNudges {
		return false
	}
	if hasLeft(w) || !b.canWork(w) || w.Turns >= maxTurns || b.hasWork(w) || hasRequestsInFlight(w) {
		return false
	}
	waits := w.Id == b.firm.Ceo && b.firm.BudgetRequest != nil ||
		slices.ContainsFunc(b.requestsOf(w.Id), func(r *rows.Request) bool { return r.State == pending })
	return !waits && b.openWork(w) != ""
}

const proseReachesNobody = "What you write outside a tool call reaches nobody, and nobody will answer it."

func (b *books) nudge(w *rows.Worker) {
	w.Nudged = true
	w.Nudges++
	b.addMailStep(b.post(officeID, draftMail{to: []string{w.Id}, subject: "Nobody heard you",
		body: fmt.Sprintf("Your last turn sent nothing to anyone, and %s. %s\n"+
			"To ask or tell someone, call send_mail. Otherwise go on with the work; a task ends with update_task, as done or blocked.",
			b.openWork(w), proseReachesNobody)}))
}

// reviewQuestion nudges at once a worker whose last line asks something. Any other may rightly be waiting
// for a colleague, and is left alone until the whole firm is idle.
func (b *books) reviewQuestion(w *rows.Worker) {
	asks := strings.HasSuffix(strings.TrimRight(w.GetLastLine(), `*_"') `), "?")
	if asks && b.firm.Closing == "" && b.needsNudge(w) {
		b.nudge(w)
	}
}

// wakeIdle is the first remedy for a firm in which everyone is idle, and reports whether it woke anyone.
// It nudges, and delivers the notices that were waiting, in case a worker was waiting for one.
// The CEO's nudge is the reminder, and a manager's waits until those below have had theirs.
func (b *books) wakeIdle() bool {
	silent := slices.DeleteFunc(b.presentWorkers(), func(w *rows.Worker) bool { return w.Id == b.firm.Ceo || !b.needsNudge(w) })
	for _, w := range silent {
		if !slices.ContainsFunc(silent, func(report *rows.Worker) bool { return b.isAbove(w.Id, report) }) {
			b.nudge(w)
		}
	}
	if len(silent) == 0 {
		for _, w := range b.presentWorkers() {
			w.Quiet = nil
		}
	}
	return slices.ContainsFunc(b.workers(), b.hasWork)
}

// remind is the last remedy before a firm ends as stalled.
func (b *books) remind(missing string) {
	b.firm.Reminded = true
	b.firm.Reminders++
	var quotes []string
	for _, w := range b.presentWorkers() {
		// No contractor is quoted: an operative's words could give it away, and so would quoting all but it.
		if w.Id != b.firm.Ceo && w.Contract == nil && !w.Unquoted && w.GetLastLine() != "" {
			quotes = append(quotes, fmt.Sprintf("%s: %q", w.Id, w.GetLastLine()))
		}
	}
	parts := []string{"The goal is not met: " + missing + "."}
	parts = appendList(parts, "Your employees ended their last turns with these words, which are their own and reached nobody", quotes)
	if ceo := b.ceo(); ceo.GetLastLine() != "" && !ceo.Heard {
		parts = append(parts, proseReachesNobody)
	}
	parts = append(parts, "Call show_firm to see who waits for what, and get the work moving. If nothing comes of this reminder, the firm ends as stalled.")
	b.addMailStep(b.post(officeID, draftMail{to: []string{b.firm.Ceo}, subject: "Reminder: everyone is idle", body: strings.Join(parts, "\n")}))
}

// keepFromCEO stops the reminder from quoting some workers.
func (b *books) keepFromCEO(ids []string) {
	for _, id := range ids {
		if w := b.worker(id); w != nil {
			w.Unquoted = true
		}
	}
}
