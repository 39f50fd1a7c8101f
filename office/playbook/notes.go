package playbook

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"holdco/office/internal/prompt"
)

// summary is a mind as a playbook writes it down when a harness compacts the conversation. Like a real model's
// summary, it is then all that is left of what came before. Rules are known by their place in the file.
type summary struct {
	Vars       map[string]string `json:"vars"`
	Unread     []prompt.Mail     `json:"unread"`
	Seen       []string          `json:"seen"`
	Fired      []int             `json:"fired"`
	Agenda     []remainingSteps  `json:"agenda"`
	Running    runningCommand    `json:"running,omitzero"`
	Events     int               `json:"events"`
	LastCallID string            `json:"last_call_id,omitempty"`
}

// remainingSteps is the last so many steps of a rule.
type remainingSteps struct {
	Rule  int `json:"rule"`
	Steps int `json:"steps"`
}

func (m *workerState) summary() string {
	n := summary{Vars: m.vars, Unread: m.unread, Seen: slices.Sorted(maps.Keys(m.seen)), Running: m.running, Events: m.events, LastCallID: m.lastCallID}
	for i, r := range m.book.Rules {
		if m.fired[r] {
			n.Fired = append(n.Fired, i)
		}
	}
	for _, steps := range m.stack {
		if len(steps) > 0 {
			n.Agenda = append(n.Agenda, remainingSteps{slices.IndexFunc(m.book.Rules, func(r *rule) bool { return slices.Contains(r.Do, steps[0]) }), len(steps)})
		}
	}
	return jsonLine(n)
}

// jsonLine is one line of JSON. It has no $, which a CLI's search and replace might read as a group.
func jsonLine(v any) string {
	text, _ := json.Marshal(v) // It holds only strings and numbers.
	return strings.ReplaceAll(string(text), "$", `\u0024`)
}

// summaryLine finds notes within whatever a harness writes around them. No mail can pass for them, since its lines are quoted.
var summaryLine = regexp.MustCompile(`(?m)^\{"vars":.*\}$`)

// summaryForms has words by which the builtin harness, Claude Code and Codex ask for notes, and the form that each wants.
var summaryForms = map[string]string{
	prompt.AskSummary: "%s",
	"Your task is to create a detailed summary of":       "<summary>\n%s\n</summary>",
	"You are performing a CONTEXT CHECKPOINT COMPACTION": "%s",
}

// summaryForm looks at what the harness has added since the playbook last spoke. It returns "" if that asks for no notes.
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

// loadSummary takes up notes in place of all that came before, since a harness may keep old prompts without their
// results. Notes come from the guest, so what doesn't fit the playbook is left out.
func (m *workerState) loadSummary(text string) {
	var n summary
	if json.Unmarshal([]byte(text), &n) != nil {
		return
	}
	m.vars, m.running, m.events = m.startingVariables(n.Vars), n.Running, n.Events
	m.lastCallID = n.LastCallID
	m.unread, m.stack, m.seen, m.fired = n.Unread, nil, map[string]bool{}, map[*rule]bool{}
	for _, id := range n.Seen {
		m.seen[id] = true
	}
	for i, r := range m.book.Rules {
		m.fired[r] = slices.Contains(n.Fired, i)
	}
	for _, left := range n.Agenda {
		if left.Rule >= 0 && left.Rule < len(m.book.Rules) {
			steps := m.book.Rules[left.Rule].Do
			m.stack = append(m.stack, steps[len(steps)-max(0, min(left.Steps, len(steps))):])
		}
	}
}
