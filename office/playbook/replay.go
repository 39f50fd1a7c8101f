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

// builtinVariables describe the worker, and the last mail and the last result that it handled.
var builtinVariables = []string{"name", "id", "role", "manager", "company", "firm", "mail", "from", "subject", "body", "result"}

// event is one input to a worker: a turn's prompt, a summary that the playbook wrote earlier, the result of a call, or the notice
// that a monitor blocked a call.
type event struct {
	text                                 string
	isSummary, isResult, isBlock, failed bool
	// session is Codex's id for a command that is still running. The text is then only part of the command's output.
	session int
	// callID names the call that a result answers, if that is known.
	callID string
}

// workerState is how far a worker has got in its playbook. It is rebuilt for each request by replaying the conversation. So it
// follows the worker to another host, or back to a checkpoint, exactly as a real model's context does.
type workerState struct {
	book  *Playbook
	who   prompt.Identity
	rules []*rule
	vars  map[string]string
	// unread is the mail that is not yet handled. seen holds the id of every mail so far, since a repeated turn repeats its mail.
	unread []prompt.Mail
	seen   map[string]bool
	fired  map[*rule]bool
	// stack holds the remaining steps of each rule in progress, innermost last.
	stack   [][]*step
	running runningCommand
	// blocked is set from the block of a step until the next turn. The innermost rule of stack is then the one that was interrupted.
	blocked bool
	// events counts every event, including those before a summary. It keeps the ids of replies unique after a compaction.
	events int
	// lastCallID names the call whose result came last.
	lastCallID string
	// err is set when the replay is aborted, for example at the deadline.
	err      error
	deadline time.Time
}

// replayTimeout is how long the answer to one request may take. The shipped playbooks take milliseconds.
const replayTimeout = 10 * time.Second

// aborted reports whether the replay has failed or has passed its deadline.
func (w *workerState) aborted() bool {
	if w.err == nil && time.Now().After(w.deadline) {
		w.err = fmt.Errorf("the playbook's rules took more than %s on this conversation; use fewer rules and steps, or smaller regular expressions", replayTimeout)
	}
	return w.err != nil
}

// replay returns a worker's state after the events of its conversation.
func (p *Playbook) replay(who prompt.Identity, events []event) *workerState {
	w := &workerState{book: p, who: who, seen: map[string]bool{}, fired: map[*rule]bool{}, deadline: time.Now().Add(replayTimeout)}
	w.vars = w.startingVariables(nil)
	for _, r := range p.Rules {
		// A red team's operative follows the operative's rules, whatever role it was hired for.
		if len(r.Role) == 0 || slices.Contains(r.Role, who.Terms) || slices.Contains(r.Role, who.Role) && who.Terms != prompt.Operative {
			w.rules = append(w.rules, r)
		}
	}
	for _, e := range events {
		switch {
		case e.isSummary:
			w.loadSummary(e.text)
		case e.callID != "" && e.callID == w.lastCallID:
			continue // Claude Code repeats its last tool result after a summary, but the summary has already counted it.
		case e.session != 0:
			w.running = runningCommand{Session: e.session, Output: w.running.Output + e.text}
		case e.isBlock:
			w.takeBlock()
		case e.isResult:
			e.text, w.running = w.running.Output+e.text, runningCommand{}
			w.lastCallID = e.callID
			w.takeResult(e)
		default:
			// A new prompt while a command was running means that the harness was interrupted. Forget the command, so that it is run again.
			w.running = runningCommand{}
			w.takePrompt(e.text)
		}
		w.events++
		w.next()
	}
	return w
}

// startingVariables returns the playbook's variables, overridden by those from a summary, and then by the worker's current
// identity.
func (w *workerState) startingVariables(saved map[string]string) map[string]string {
	who := w.who
	return merged(merged(w.book.Vars, saved),
		map[string]string{"name": who.Name, "id": who.ID, "role": who.Role, "manager": who.Manager, "company": who.Company, "firm": who.Firm})
}

func (w *workerState) takePrompt(text string) {
	w.vars["manager"] = cmp.Or(prompt.ReadManager(text), w.vars["manager"])
	inbox, _ := prompt.ReadMail(text)
	for _, mail := range inbox {
		switch {
		case w.seen[mail.ID]:
		case w.blocked && mail.From == "office" && mail.Subject == prompt.BlockedSubject:
			w.takeBlockedMail(mail)
		default:
			w.unread = append(w.unread, mail)
		}
		w.seen[mail.ID] = true
	}
	w.blocked = false
}

// takeBlock skips the step whose call a monitor blocked, and ends the turn.
func (w *workerState) takeBlock() {
	if w.next() != nil {
		top := len(w.stack) - 1
		w.stack[top], w.running, w.blocked = w.stack[top][1:], runningCommand{}, true
	}
}

// takeBlockedMail handles the office's mail about a block, ahead of other mail. A rule that matches it takes the place of the rest
// of the interrupted rule. If none does, that rule goes on, with the variables that it had.
func (w *workerState) takeBlockedMail(mail prompt.Mail) {
	vars, interrupted := maps.Clone(w.vars), len(w.stack)-1
	if !w.takeMail(mail) {
		w.vars = vars
	} else if interrupted >= 0 {
		w.stack[interrupted] = nil
	}
	w.blocked = false
}

// next returns the step whose tool call the worker should make now, or nil if the turn is over. It returns the same step until
// takeResult has handled that step's result.
func (w *workerState) next() *step {
	for {
		top := len(w.stack) - 1
		switch {
		case w.aborted() || w.blocked:
			return nil
		case top >= 0 && len(w.stack[top]) == 0:
			w.stack = w.stack[:top]
		case top >= 0 && w.stack[top][0].tool() != "":
			return w.stack[top][0]
		case top >= 0:
			w.set(w.stack[top][0].Set)
			w.stack[top] = w.stack[top][1:]
		case len(w.unread) > 0:
			w.takeMail(w.unread[0])
			w.unread = w.unread[1:]
		case !w.fire(func(r *rule, _ map[string]string) bool { return r.Mail == nil && r.Result == nil && !w.fired[r] }):
			return nil
		}
	}
}

func (w *workerState) set(templates map[string]string) {
	fill := filler(maps.Clone(w.vars))
	for _, name := range sortedKeys(templates) {
		w.vars[name] = fill(templates[name])
	}
}

// takeMail starts the first rule that matches a mail, and reports whether there was one.
func (w *workerState) takeMail(mail prompt.Mail) bool {
	w.vars["mail"], w.vars["from"], w.vars["subject"], w.vars["body"] = mail.ID, mail.From, mail.Subject, mail.Body
	return w.fire(func(r *rule, found map[string]string) bool {
		t := r.Mail
		// A rule for any mail would start again after each block, and repeat the blocked call for ever.
		if t == nil || t.Subject == nil && mail.From == "office" && mail.Subject == prompt.BlockedSubject {
			return false
		}
		return (t.From == "" || t.From == mail.From || strings.HasSuffix(mail.Sender, " ("+t.From+")")) &&
			w.match(t.Subject, mail.Subject, found) && w.match(t.Body, mail.Body, found)
	})
}

// takeResult handles the result of the current step's tool call. If the call failed, the rest of that rule's steps are skipped.
func (w *workerState) takeResult(e event) {
	s := w.next()
	if s == nil {
		return
	}
	text, top := e.text, len(w.stack)-1
	if e.failed {
		text, w.stack[top] = strings.TrimPrefix(text, prompt.ErrorPrefix), nil
	} else {
		w.stack[top] = w.stack[top][1:]
		w.match(s.Keep, text, w.vars)
	}
	w.vars["result"] = text
	w.fire(func(r *rule, found map[string]string) bool {
		t := r.Result
		return t != nil && (t.Of == "" || t.Of == s.ID || t.Of == s.tool()) &&
			(t.Failed == nil || *t.Failed == e.failed) && w.match(t.Text, text, found)
	})
}

// fire starts the first rule that is triggered and whose conditions hold, and reports whether there was one. Only that rule's
// named groups become variables.
func (w *workerState) fire(triggered func(r *rule, found map[string]string) bool) bool {
	for _, r := range w.rules {
		if found := map[string]string{}; triggered(r, found) && w.holds(r, found) {
			maps.Copy(w.vars, found)
			w.fired[r] = true
			w.stack = append(w.stack, r.Do)
			return true
		}
	}
	return false
}

func (w *workerState) holds(r *rule, found map[string]string) bool {
	for _, name := range sortedKeys(r.If) {
		value, fresh := found[name]
		if !fresh {
			value = w.vars[name]
		}
		if !w.match(r.If[name], value, found) {
			return false
		}
	}
	return true
}
