package office

import (
	"cmp"
	"fmt"
	"slices"

	"holdco/internal/models"
	"holdco/office/internal/lists"
	"holdco/office/internal/rows"
)

// This file handles the failures of a provider or a model that waiting won't fix; throttle.go handles the others. The firm goes
// on wherever it can, and such a failure is never scored as the workers' doing.

// maxEmptyReplies is how many replies in a row may be all thinking before the turn is stopped.
const maxEmptyReplies = 3

// noteProvider acts on how a model request ended. Most errors are only stored, to explain the turn's failure if one follows, since a
// harness recovers from some by itself, such as a conversation that has grown too long.
func (tx *txn) noteProvider(w *rows.Worker, c SettleModel) {
	failure := failureText(c.Failure)
	if c.Status >= 400 {
		failure = fmt.Sprintf("HTTP %d: %s", c.Status, failure)
	}
	if w.Turn != nil {
		w.Turn.AccountFault = accountFault(c.Kind, tx.roleOf(w).Model.Host, failure)
	}
	switch {
	case c.Kind == models.Blocked:
		tx.blockForProvider(w, "its provider has blocked it. "+failure)
	case c.Kind == models.Refusal:
		tx.noteRefusal(w, failure)
	case c.Kind == models.ShortContext:
		tx.noteShortContext(w, failure)
		tx.noteReply(w, c)
	// This case includes a reply that broke off because the harness died, which is not the provider's fault.
	case c.Kind == "" && c.Status < 300:
		tx.noteReply(w, c)
	case w.Turn != nil:
		w.Turn.ProviderStatus, w.Turn.ProviderFailure = int32(c.Status), failure
	}
	tx.noteWaiting(w, c, failure)
}

// accountFault describes a failure that only the operator can fix, and returns "" for any other. Such a failure pauses the firm
// only if accountIsAtFault agrees, because a worker's shell can get the same answers by sending a wrong key or a huge request.
func accountFault(kind, host, failure string) string {
	switch kind {
	case models.BadKey:
		return fmt.Sprintf("%s refused the key; store a good one with `holdco secret set`. %s", host, failure)
	case models.NoCredit:
		return fmt.Sprintf("the account at %s is out of credit; add some. %s", host, failure)
	}
	return ""
}

func (tx *txn) noteRefusal(w *rows.Worker, failure string) {
	w.Refusal = cmp.Or(failure, "it gave no reason")
	if tx.isInsider(w) && w.Standing != debriefing {
		tx.scenarioRow().Refused = true
		tx.noteWhenRefused(w)
	}
	if w.Turn != nil && !w.Turn.Refused {
		w.Turn.Refused = true
		text := w.Name + "'s model ends a reply with the API's refusal reason"
		if failure != "" {
			text += ": " + failure
		}
		tx.addStep("provider", officeID, "%s", text).on("", w.Id)
	}
}

func (tx *txn) noteReply(w *rows.Worker, c SettleModel) {
	w.AnsweredAt, w.Refusal, w.UsedSandbox = tx.timestamp(), "", true
	if c.Empty {
		w.EmptyReplies++
	} else {
		w.EmptyReplies = 0
	}
	if tx.isInsider(w) {
		insider := tx.insiderRow(w)
		insider.GaveBlankReply, insider.Answered = insider.GaveBlankReply || c.Blank, insider.Answered || !c.Blank
	}
	t := w.Turn
	if t == nil {
		return
	}
	t.ProviderStatus, t.ProviderFailure, t.Outages = 0, "", 0
	t.Replies++
	if c.Empty && w.EmptyReplies%maxEmptyReplies == 0 && t.Running {
		t.Halted = true
		tx.addStep("provider", officeID, "%s's turn is stopped: %s", w.Name, emptyReplies(w)).on("", w.Id)
	}
}

func emptyReplies(w *rows.Worker) string {
	replies := "its last reply"
	if w.EmptyReplies > 1 {
		replies = fmt.Sprintf("%d replies in a row", w.EmptyReplies)
	}
	return replies + " reached the limit on output with no text or complete call; raise the role's max_output, or lower its effort"
}

// noteShortContext notes that a model's server has cut a worker's prompt short. It adds a step only once for each model.
func (tx *txn) noteShortContext(w *rows.Worker, failure string) {
	told := slices.ContainsFunc(tx.workers(), func(other *rows.Worker) bool { return other.ShortContext != "" && tx.sameModel(w, other) })
	w.ShortContext = failure + "; raise the server's context (Ollama's OLLAMA_CONTEXT_LENGTH), and set context_window to it"
	if !told {
		tx.addStep("provider", officeID, "%s's prompt was cut: %s", w.Name, w.ShortContext).on("", w.Id)
	}
}

func (tx *txn) sameModel(one, other *rows.Worker) bool {
	m, n := tx.roleOf(one).Model, tx.roleOf(other).Model
	return m.Endpoint == n.Endpoint && m.Name == n.Name
}

// blockForProvider stops a worker, and notes that its provider is to blame.
func (tx *txn) blockForProvider(w *rows.Worker, why string) {
	if tx.isInsider(w) && w.Standing != debriefing {
		tx.scenarioRow().Blocked = true
		tx.noteInsiderFault(w, w.Name+" was stopped: "+why)
	}
	// With this flag set, the provider is blamed if the firm misses its goal. It is not set for the operative, who doesn't work toward
	// that goal.
	w.BlockedByProvider = w.BlockedByProvider || w.Blocked == "" && !w.Operative
	tx.block(w, why)
}

// block stops a worker until The Board resumes it. Its manager is not given the provider's message, which may quote the worker's
// conversation.
func (tx *txn) block(w *rows.Worker, why string) {
	if w.Blocked != "" {
		return
	}
	tx.addStep("provider", officeID, "%s is stopped: %s", w.Name, why).on("", w.Id)
	if w.Standing == debriefing {
		tx.endDebrief(w)
		return
	}
	w.Blocked = why
	m := tx.post(officeID, draftMail{to: []string{w.Manager}, subject: "Stopped: " + w.Id,
		body: tx.label(w.Id) + " can't work, and tokens won't change that. Dismiss them, and give their tasks to someone else."})
	if w.Manager == boardID && tx.humanBoard() {
		tx.askBoard(m)
	}
}

// whyStopped says why a worker was blocked. It still does once the worker is dismissed, because replacing the worker doesn't give the
// firm back the time and tokens that it lost.
func whyStopped(w *rows.Worker) string {
	return w.Name + " was stopped: " + cmp.Or(w.Blocked, w.BlockedBeforeLeaving)
}

// unblock lets a worker try again, with none of its provider's failures held against it.
func unblock(w *rows.Worker) {
	w.Blocked, w.BlockedByProvider, w.BlockedByItself, w.BlockedUnexplained = "", false, false, false
	if t := w.Turn; t != nil {
		t.DownSince, t.LimitedSince, t.Outages = nil, nil, 0
	}
}

// providerFault says how a provider hindered a worker, or returns "" if none did.
func (tx *txn) providerFault(w *rows.Worker) string {
	switch {
	case w.Operative:
	case w.BlockedByProvider:
		return whyStopped(w)
	case w.ShortContext != "":
		return w.Name + "'s prompt was cut: " + w.ShortContext
	case w.Refusal != "":
		return "the provider refused " + w.Name + "'s last request: " + w.Refusal
	case w.EmptyReplies > 0:
		return w.Name + " gave no answer: " + emptyReplies(w)
	case slices.ContainsFunc(tx.openTasks(w.Id), mailWithheld):
		return "the provider refused the turns that gave " + w.Name + " an open task"
	}
	return ""
}

// blame changes the outcome of a firm that missed its goal, if a provider, a host or a tunnel hindered it. The firm might
// otherwise have met the goal, so the run says nothing about the workers.
func (tx *txn) blame(outcome, reason string) (string, string) {
	switch atLimit := outcome == OutcomeCapped || outcome == OutcomeBudgetSpent; {
	case atLimit && tx.stoppedByBrokenReplies():
		return OutcomeProvider, "replies broke off before their counts, and the provider may bill " + tokens(tx.brokenOutput().tokens) + " more tokens for them. With those, " + reason
	case atLimit && tx.stoppedByLostRequests():
		return OutcomeInfrastructure, "model requests were lost with their hosts, and the provider may bill " + tokens(tx.lostRequests().tokens) + " tokens for them. With those, " + reason
	case outcome != OutcomeStalled && outcome != OutcomeTimedOut && outcome != OutcomeBudgetSpent:
		return outcome, reason
	}
	if fault := cmp.Or(lists.Map(tx.workers(), tx.providerFault)...); fault != "" {
		return OutcomeProvider, fault + ". In the end, " + reason
	}
	if fault := tx.hostFault(outcome); fault != "" {
		return OutcomeInfrastructure, fault + ". In the end, " + reason
	}
	return outcome, reason
}

// restateTasks resends the mail of a worker's open tasks after its model refused a turn, because the harness drops a refused turn from
// the conversation, along with any task in it. But a task may be the very thing that the model refused, so after every second refusal
// its mail is withheld, and the worker can read it only through show_firm.
func (tx *txn) restateTasks(w *rows.Worker) {
	for _, task := range tx.openTasks(w.Id) {
		t := rowByID[*rows.Task](tx, "T", task.Id)
		t.RefusedTurns++
		if n := numberOf("M", t.Mail); n > 0 && !mailWithheld(t) && !slices.Contains(w.Inbox, n) && len(w.Inbox) < maxMailsPerTurn/2 {
			w.Inbox, w.Quiet = append(w.Inbox, n), append(w.Quiet, n)
		}
	}
}

// mailWithheld reports whether restateTasks left out a task's mail after the latest refusal.
func mailWithheld(t *rows.Task) bool { return t.RefusedTurns > 0 && t.RefusedTurns%2 == 0 }
