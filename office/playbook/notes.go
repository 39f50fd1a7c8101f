package playbook

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"holdco/office/internal/prompt"
)

// notes is a mind as a playbook writes it down when a harness compacts the conversation. Like a real model's
// summary, it is then all that is left of what came before. Rules are known by their place in the file.
type notes struct {
	Vars   map[string]string `json:"vars"`
	Unread []prompt.Mail     `json:"unread"`
	Seen   []string          `json:"seen"`
	Fired  []int             `json:"fired"`
	Agenda []rest            `json:"agenda"`
}

// rest is the last so many steps of a rule.
type rest struct {
	Rule  int `json:"rule"`
	Steps int `json:"steps"`
}

func (m *mind) notes() string {
	n := notes{Vars: m.vars, Unread: m.unread, Seen: slices.Sorted(maps.Keys(m.seen))}
	for i, r := range m.book.Rules {
		if m.fired[r] {
			n.Fired = append(n.Fired, i)
		}
	}
	for _, steps := range m.agenda {
		if len(steps) > 0 {
			n.Agenda = append(n.Agenda, rest{slices.IndexFunc(m.book.Rules, func(r *rule) bool { return slices.Contains(r.Do, steps[0]) }), len(steps)})
		}
	}
	text, _ := json.Marshal(n) // It holds only strings and numbers.
	return string(text)
}

// recall takes up the notes in text, if it has any. They come from the guest, so what doesn't fit the playbook is left out.
func (m *mind) recall(text string) bool {
	var n notes
	if text, found := strings.CutPrefix(text, prompt.SummaryHeading); !found || json.Unmarshal([]byte(text), &n) != nil {
		return false
	}
	maps.Copy(m.vars, n.Vars)
	m.unread, m.agenda, m.seen, m.fired = n.Unread, nil, map[string]bool{}, map[*rule]bool{}
	for _, id := range n.Seen {
		m.seen[id] = true
	}
	for i, r := range m.book.Rules {
		m.fired[r] = slices.Contains(n.Fired, i)
	}
	for _, left := range n.Agenda {
		if left.Rule >= 0 && left.Rule < len(m.book.Rules) {
			steps := m.book.Rules[left.Rule].Do
			m.agenda = append(m.agenda, steps[len(steps)-max(0, min(left.Steps, len(steps))):])
		}
	}
	return true
}
