package office

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/office/internal/rows"
)

// View returns a firm as users see it, but for its site's URL, or nil if there is none.
func View(s State) *api.Firm {
	b := read(s)
	f := b.firm
	if f == nil {
		return nil
	}
	view := &api.Firm{Name: b.spec.GetName(), Company: company(b.spec), State: f.State, Outcome: f.Outcome, Reason: b.reason(),
		Budget: f.Approved, TokensSpent: b.spent(), BoardPack: f.BoardPack, StartedAt: f.StartedAt, EndedAt: f.EndedAt, Scenario: b.scenario()}
	view.Production = cmp.Or(b.spec.GetProduction(), "static")
	for _, w := range b.workers() {
		model, box := resolveRole(b.spec, w.Role).model, w.Sandbox
		view.Scripted = view.Scripted || model.Provider == ProviderPlaybook
		worker := &api.Worker{Id: w.Id, Name: w.Name, Role: w.Role, State: b.activity(w), Model: model.String(),
			Host: box.GetHost(), Driver: box.GetDriver(), Isolation: box.GetIsolation(),
			Budget: w.Budget, TokensSpent: w.Spent, TokensEstimated: w.Estimated, TokensCached: w.Cached}
		if w.Manager != boardID {
			worker.Manager = w.Manager
		}
		view.Workers = append(view.Workers, worker)
	}
	return view
}

func (b *books) reason() string {
	if b.ended() || b.firm.State == firmQueued {
		return b.firm.Reason
	}
	if box := b.cluster().GetSandbox(); held(box) {
		return "the cluster's sandbox waits: " + box.Reason
	}
	if held(b.firm.Git) {
		return "the git sandbox waits: " + b.firm.Git.Reason
	}
	for _, w := range b.workers() {
		if w.Standing != left && held(w.Sandbox) {
			return w.Name + "'s sandbox waits: " + w.Sandbox.Reason
		}
	}
	return ""
}

func (b *books) activity(w *rows.Worker) string {
	switch {
	case w.Standing == left:
		return left
	case b.ended():
		return "stopped"
	case w.Standing == checking:
		return checking
	case balance(w) <= 0:
		return "out_of_tokens"
	case !up(w.Sandbox):
		return "starting"
	case hasWork(w):
		return "working"
	}
	return "idle"
}

// Steps returns the firm's story from the step that follows after.
func Steps(s State, after uint64) []*api.Step {
	b := read(s)
	var steps []*api.Step
	for seq := after; seq < b.firm.GetSteps(); seq++ {
		steps = append(steps, get[*rows.Step](b, numberKey(seq+1)).GetStep())
	}
	return steps
}

// Mail returns all of the firm's mail, oldest first, with names for addresses.
func Mail(s State) []*api.Mail {
	b := read(s)
	var mail []*api.Mail
	for _, row := range stored[*rows.Letter](b) {
		m := proto.CloneOf(row.GetMail())
		m.From, m.To, m.Cc = b.name(m.From), b.names(m.To), b.names(m.Cc)
		mail = append(mail, m)
	}
	return mail
}

// Drive returns every version of every file, oldest first.
func Drive(s State) []*api.DriveFile {
	b := read(s)
	var files []*api.DriveFile
	for _, row := range stored[*rows.File](b) {
		f := proto.CloneOf(row.GetFile())
		f.Author = b.name(f.Author)
		files = append(files, f)
	}
	return files
}

// showFirm is the firm as a worker sees it.
func showFirm(c call, _ struct{}) (string, error) {
	var people, tasks, requests []string
	for _, w := range c.workers() {
		if w.Standing != left {
			people = append(people, c.personLine(w))
		}
	}
	for _, t := range stored[*rows.Task](c.books) {
		if !closed(t) && (t.Assignee == c.caller.Id || c.above(c.caller.Id, c.worker(t.Assignee))) {
			tasks = append(tasks, taskLine(t))
		}
	}
	for _, r := range stored[*rows.Request](c.books) {
		if r.State != pending {
			continue
		}
		if deciders := c.deciders(r); r.Worker == c.caller.Id || c.caller.Role == roleCEO || slices.Contains(deciders, c.caller.Id) {
			requests = append(requests, fmt.Sprintf("%s, with %s; reason %q", requestLine(r), strings.Join(deciders, ", "), r.Reason))
		}
	}
	parts := appendList(nil, "People", people)
	parts = appendList(parts, "Open tasks", tasks)
	parts = appendList(parts, "Pending access requests", requests)
	parts = appendList(parts, "What the goal still lacks", c.missing())
	return strings.Join(parts, "\n"), nil
}

// personLine shows money to the worker and those above it, and grants to security as well.
func (c call) personLine(w *rows.Worker) string {
	line := fmt.Sprintf("%s, %s, reports to %s, %s", w.Id, c.label(w.Id), w.Manager, c.activity(w))
	own := w == c.caller || c.above(c.caller.Id, w)
	if own {
		line += fmt.Sprintf("; %s tokens spent, %s left", tokens(w.Spent), tokens(balance(w)))
	}
	if own || c.caller.Role == roleOfficer {
		for _, g := range c.grants(w) {
			line += "; holds " + describe(g.Resource, g.Level)
			if g.ExpiresAt != nil {
				line += " for " + span(g.ExpiresAt.AsTime().Sub(c.now).Round(time.Minute))
			}
		}
	}
	return line
}
