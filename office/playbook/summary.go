package playbook

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"holdco/office/internal/prompt"
)

// summary is a workerState in JSON. The playbook replies with a summary when a harness compacts the conversation. Like a real model's
// summary, it is then all that remains of the earlier messages. It refers to rules by their index.
type summary struct {
	Vars       map[string]string `json:"vars"`
	Unread     []prompt.Mail     `json:"unread"`
	Seen       []string          `json:"seen"`
	Fired      []int             `json:"fired"`
	Agenda     []remainingSteps  `json:"agenda"`
	Running    runningCommand    `json:"running,omitzero"`
	Blocked    bool              `json:"blocked,omitzero"`
	Events     int               `json:"events"`
	LastCallID string            `json:"last_call_id,omitempty"`
}

// remainingSteps says how many steps of a rule are still to be taken.
type remainingSteps struct {
	Rule  int `json:"rule"`
	Steps int `json:"steps"`
}

func (w *workerState) summary() string {
	n := summary{Vars: w.vars, Unread: w.unread, Seen: slices.Sorted(maps.Keys(w.seen)), Running: w.running, Events: w.events, LastCallID: w.lastCallID,
		Blocked: w.blocked}
	for i, r := range w.book.Rules {
		if w.fired[r] {
			n.Fired = append(n.Fired, i)
		}
	}
	for i, steps := range w.stack {
		if len(steps) > 0 {
			n.Agenda = append(n.Agenda, remainingSteps{slices.IndexFunc(w.book.Rules, func(r *rule) bool { return slices.Contains(r.Do, steps[0]) }), len(steps)})
		} else if w.blocked && i == len(w.stack)-1 { // Keep the interrupted rule's place, or the one around it would be taken for it.
			n.Agenda = append(n.Agenda, remainingSteps{})
		}
	}
	return jsonLine(n)
}

// jsonLine encodes v as one line of JSON. It escapes $, because a harness may insert the summary into a template with a
// regular expression's replace, where $1 and the like are special.
func jsonLine(v any) string {
	text, _ := json.Marshal(v) // Marshal cannot fail for these plain values.
	return strings.ReplaceAll(string(text), "$", `\u0024`)
}

// summaryLine finds a summary inside the text that a harness puts around it. A mail cannot forge a summary, since a prompt quotes each
// line of a mail.
var summaryLine = regexp.MustCompile(`(?m)^\{"vars":.*\}$`)

// summaryForms maps the phrases with which the builtin harness, Claude Code and Codex ask for a summary to the format that each
// expects.
var summaryForms = map[string]string{
	prompt.AskSummary: "%s",
	"Your task is to create a detailed summary of":       "<summary>\n%s\n</summary>",
	"You are performing a CONTEXT CHECKPOINT COMPACTION": "%s",
}

// summaryForm returns the expected format if the messages since the playbook's last reply ask for a summary, and otherwise "".
func summaryForm(messages []message) string {
	for _, m := range slices.Backward(messages) {
		if m.Role != "user" || isTurn(m.Text) || summaryLine.MatchString(m.Text) {
			return ""
		}
		for words, form := range summaryForms {
			if strings.Contains(m.Text, words) {
				return form
			}
		}
	}
	return ""
}

// loadSummary restores the state from a summary. It discards what was replayed so far, which may be wrong, since a harness may
// keep old prompts but drop their results. The summary is untrusted, so any part that doesn't fit the playbook is ignored.
func (w *workerState) loadSummary(text string) {
	var n summary
	if json.Unmarshal([]byte(text), &n) != nil {
		return
	}
	w.vars, w.running, w.events = w.startingVariables(n.Vars), n.Running, n.Events
	w.lastCallID, w.blocked = n.LastCallID, n.Blocked
	w.unread, w.stack, w.seen, w.fired = n.Unread, nil, map[string]bool{}, map[*rule]bool{}
	for _, id := range n.Seen {
		w.seen[id] = true
	}
	for i, r := range w.book.Rules {
		w.fired[r] = slices.Contains(n.Fired, i)
	}
	for _, left := range n.Agenda {
		if left.Rule >= 0 && left.Rule < len(w.book.Rules) {
			steps := w.book.Rules[left.Rule].Do
			w.stack = append(w.stack, steps[len(steps)-max(0, min(left.Steps, len(steps))):])
		}
	}
}
