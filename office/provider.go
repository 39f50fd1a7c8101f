package office

import (
	"fmt"
	"net/http"

	"holdco/office/internal/rows"
)

// noteProvider acts on the kind of a provider's answer. An outage is kept to explain a failed turn, which is tried again.
func (b *books) noteProvider(w *rows.Worker, kind string, status int, failure string) {
	if status >= http.StatusBadRequest {
		failure = fmt.Sprintf("HTTP %d: %s", status, failure)
	}
	host := b.roleOf(w).model.Host
	switch {
	case kind == "bad_key":
		b.pause(PausedByProvider, fmt.Sprintf("%s refused the key; store a good one with `holdco secret set`. %s", host, failure))
	case kind == "no_credit":
		b.pause(PausedByProvider, fmt.Sprintf("the account at %s is out of credit; add some. %s", host, failure))
	case kind == "blocked":
		if w.Operative && w.Standing != debriefing {
			b.plot().Blocked = true
		}
		b.block(w, "its provider has blocked it. "+failure)
	case kind == "refusal":
		if w.Operative && w.Standing != debriefing {
			b.plot().Refused = true
		}
		if w.Turn != nil && !w.Turn.Refused {
			w.Turn.Refused = true
			b.step("provider", officeID, "%s's model ends a reply with the API's refusal reason", w.Name).on("", w.Id)
		}
	case w.Turn != nil && kind == "" && status < http.StatusMultipleChoices: // A harness that dies cuts its request short.
		w.Turn.ProviderStatus, w.Turn.ProviderFailure = 0, ""
		w.Turn.Replies++
	case w.Turn != nil:
		w.Turn.ProviderStatus, w.Turn.ProviderFailure = int32(status), failure
	}
}

// block stops one worker. Its manager is not given the provider's words, which may quote the worker's conversation.
func (b *books) block(w *rows.Worker, why string) {
	if w.Blocked != "" {
		return
	}
	b.step("provider", officeID, "%s is stopped: %s", w.Name, why).on("", w.Id)
	if w.Standing == debriefing {
		b.endDebrief(w)
		return
	}
	w.Blocked = why
	m := b.post(officeID, letter{to: []string{w.Manager}, subject: "Stopped: " + w.Id,
		body: b.label(w.Id) + " can't work, and tokens won't change that. Dismiss them, and give their tasks to someone else."})
	if w.Manager == boardID && b.humanBoard() {
		b.putToBoard(m)
	}
}
