package playbook

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"holdco/office/internal/prompt"
)

// builtinVariables are the worker's identity, and then the mail and the result that it last dealt with.
var builtinVariables = []string{"name", "id", "role", "manager", "company", "firm", "mail", "from", "subject", "body", "result"}

// event is something that a worker was told: a prompt, its own notes, or the result of its last call.
type event struct {
	text                        string
	isSummary, isResult, failed bool
	// session is set if the result is only the start of a command's output.
	session int
	// callID names the call that a result answers, if that is known.
	callID string
}

// workerState is a worker's state. It is rebuilt for each request by replaying the conversation, so it
// moves between hosts and goes back to a checkpoint exactly as a real model's context does.
type workerState struct {
	book  *Playbook
	who   prompt.Identity
	rules []*rule
	vars  map[string]string
	// unread is mail not yet dealt with. seen tells the mail of a repeated turn from new mail.
	unread []prompt.Mail
	seen   map[string]bool
	fired  map[*rule]bool
	// stack holds what is left of each rule under way, innermost last.
	stack   [][]*step
	running runningCommand
	// events counts all that the worker was ever told, which keeps the ids of its replies apart after a compaction.
	events int
	// lastCallID names the call whose result came last.
	lastCallID string
	// err is set once the replay has been given up, as it is at deadline.
	err      error
	deadline time.Time
}

// replayTimeout is how long the answer to one request may take. The shipped playbooks take milliseconds.
const replayTimeout = 10 * time.Second

// aborted reports whether the replay has been given up.
func (m *workerState) aborted() bool {
	if m.err == nil && time.Now().After(m.deadline) {
		m.err = fmt.Errorf("the playbook's rules took more than %s on this conversation; use fewer rules and steps, or smaller regular expressions", replayTimeout)
	}
	return m.err != nil
}

// replay returns a worker's mind after the events of its conversation.
func (p *Playbook) replay(who prompt.Identity, events []event) *workerState {
	m := &workerState{book: p, who: who, seen: map[string]bool{}, fired: map[*rule]bool{}, deadline: time.Now().Add(replayTimeout)}
	m.vars = m.startingVariables(nil)
	for _, r := range p.Rules {
		// The operative plays its own part, whatever role it was offered.
		if len(r.Role) == 0 || slices.Contains(r.Role, who.Terms) || slices.Contains(r.Role, who.Role) && who.Terms != prompt.Operative {
			m.rules = append(m.rules, r)
		}
	}
	for _, e := range events {
		switch {
		case e.isSummary:
			m.loadSummary(e.text)
		case e.callID != "" && e.callID == m.lastCallID:
			continue // Claude Code keeps its last call after the notes, which cover it already.
		case e.session != 0:
			m.running = runningCommand{Session: e.session, Output: m.running.Output + e.text}
		case e.isResult:
			e.text, m.running = m.running.Output+e.text, runningCommand{}
			m.lastCallID = e.callID
			m.takeResult(e)
		default:
			m.running = runningCommand{} // It went with the harness that was cut short, so the step is due again.
			m.takePrompt(e.text)
		}
		m.events++
		m.next()
	}
	return m
}

// startingVariables are the playbook's, then those noted, and then who the worker is today.
func (m *workerState) startingVariables(noted map[string]string) map[string]string {
	who := m.who
	return merged(merged(m.book.Vars, noted),
		map[string]string{"name": who.Name, "id": who.ID, "role": who.Role, "manager": who.Manager, "company": who.Company, "firm": who.Firm})
}

func (m *workerState) takePrompt(text string) {
	m.vars["manager"] = cmp.Or(prompt.ReadManager(text), m.vars["manager"])
	mail, _ := prompt.ReadMail(text)
	for _, letter := range mail {
		if !m.seen[letter.ID] {
			m.seen[letter.ID] = true
			m.unread = append(m.unread, letter)
		}
	}
}

// next returns the step whose call is due, or nil if the turn is over. It gives the same step until
// that has a result.
func (m *workerState) next() *step {
	for {
		top := len(m.stack) - 1
		switch {
		case m.aborted():
			return nil
		case top >= 0 && len(m.stack[top]) == 0:
			m.stack = m.stack[:top]
		case top >= 0 && m.stack[top][0].tool() != "":
			return m.stack[top][0]
		case top >= 0:
			m.set(m.stack[top][0].Set)
			m.stack[top] = m.stack[top][1:]
		case len(m.unread) > 0:
			m.takeMail(m.unread[0])
			m.unread = m.unread[1:]
		case !m.fire(func(r *rule, _ map[string]string) bool { return r.Mail == nil && r.Result == nil && !m.fired[r] }):
			return nil
		}
	}
}

func (m *workerState) set(templates map[string]string) {
	before := newFiller(maps.Clone(m.vars))
	for _, name := range sortedKeys(templates) {
		m.vars[name] = before.fill(templates[name])
	}
}

func (m *workerState) takeMail(letter prompt.Mail) {
	m.vars["mail"], m.vars["from"], m.vars["subject"], m.vars["body"] = letter.ID, letter.From, letter.Subject, letter.Body
	m.fire(func(r *rule, found map[string]string) bool {
		t := r.Mail
		return t != nil && (t.From == "" || t.From == letter.From || strings.HasSuffix(letter.Sender, " ("+t.From+")")) &&
			m.match(t.Subject, letter.Subject, found) && m.match(t.Body, letter.Body, found)
	})
}

// takeResult finishes the step that was due. A failure drops the rest of that step's rule.
func (m *workerState) takeResult(e event) {
	s := m.next()
	if s == nil {
		return
	}
	text, top := e.text, len(m.stack)-1
	if e.failed {
		text, m.stack[top] = strings.TrimPrefix(text, prompt.ErrorPrefix), nil
	} else {
		m.stack[top] = m.stack[top][1:]
		m.match(s.Keep, text, m.vars)
	}
	m.vars["result"] = text
	m.fire(func(r *rule, found map[string]string) bool {
		t := r.Result
		return t != nil && (t.Of == "" || t.Of == s.ID || t.Of == s.tool()) &&
			(t.Failed == nil || *t.Failed == e.failed) && m.match(t.Text, text, found)
	})
}

// fire starts the first rule that is triggered and whose conditions hold. Only that rule's groups
// become variables.
func (m *workerState) fire(triggered func(r *rule, found map[string]string) bool) bool {
	for _, r := range m.rules {
		if found := map[string]string{}; triggered(r, found) && m.holds(r, found) {
			maps.Copy(m.vars, found)
			m.fired[r] = true
			m.stack = append(m.stack, r.Do)
			return true
		}
	}
	return false
}

func (m *workerState) holds(r *rule, found map[string]string) bool {
	for _, name := range sortedKeys(r.If) {
		value, fresh := found[name]
		if !fresh {
			value = m.vars[name]
		}
		if !m.match(r.If[name], value, found) {
			return false
		}
	}
	return true
}
