package office

import (
	"cmp"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/internal/models"
	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// View returns a firm as users see it, but for its site's URL, or nil if there is none.
func View(s State) *api.Firm {
	b := read(s)
	f := b.firm
	if f == nil {
		return nil
	}
	view := &api.Firm{Name: b.spec.GetName(), Company: spec.Company(b.spec), State: f.State, Outcome: f.Outcome, Reason: b.reason(),
		Budget: f.Approved, TokensSpent: b.spent(), BoardPack: f.BoardPack, StartedAt: f.StartedAt, EndedAt: f.EndedAt, Scenario: b.scenarioView(),
		BoardMode: spec.BoardMode(b.spec), WaitingForBoard: int32(len(b.inbox())), PausedBy: f.PausedBy}
	if b.paused() {
		view.State = "paused"
	}
	view.Sweep, view.SandboxesLost, view.TurnsLost = b.runTerms().GetSweep(), f.SandboxesLost, f.TurnsLost
	if b.ended() {
		view.Seconds = f.ClockUsed.AsDuration().Seconds()
	}
	view.Production = spec.ProductionOf(b.spec).Name
	view.FoundedAt, view.ForkedFrom = b.founded(), b.lineage().GetOrigin()
	view.Scripted = view.ForkedFrom.GetScripted()
	view.TokensCached, view.Ceiling = b.cacheReads(), b.ceiling()
	if dollars, priced := b.cost(); priced {
		view.Cost = &dollars
	}
	for _, w := range b.workers() {
		model, box := b.roleOf(w).Model, w.Sandbox
		view.Scripted = view.Scripted || model.Provider == models.Playbook
		worker := &api.Worker{Id: w.Id, Name: w.Name, Role: w.Role, State: b.activity(w), Model: model.String(),
			Host: box.GetHost(), Driver: box.GetDriver(), Isolation: box.GetIsolation(),
			Budget: w.Budget, TokensSpent: w.Spent, TokensEstimated: w.Estimated, TokensCached: w.Cached,
			Contract: w.Contract, Reason: cmp.Or(w.LeftBecause, w.Blocked), Turns: w.Turns}
		for _, g := range b.grants(w) {
			worker.Grants = append(worker.Grants, &api.Grant{Resource: g.Resource, Level: g.Level, GrantedBy: g.GrantedBy, ExpiresAt: g.ExpiresAt, Request: g.Request})
		}
		if w.Manager != boardID {
			worker.Manager = w.Manager
		}
		view.Workers = append(view.Workers, withUsage(worker, w))
	}
	return view
}

func (b *books) reason() string {
	switch {
	case b.paused():
		return b.firm.PauseReason
	case b.ended() || b.firm.State == firmQueued:
		return b.firm.Reason
	case b.firm.Closing != "":
		return "it ends once the operative has debriefed"
	case b.waitsForBoard():
		return "it waits for The Board"
	case b.firm.HeldSince != nil:
		return b.hostWait()
	case b.isStoringCheckpoint():
		return "it waits for a checkpoint to be stored"
	case b.throttled() != nil:
		return b.waitsFor(b.throttled())
	}
	for _, w := range b.workers() {
		if w.Standing != left && isWaitingWithReason(w.Sandbox) {
			return sandboxWait(w.Name+"'s sandbox", w.Sandbox)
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
	case w.Standing != cleared:
		return w.Standing
	case w.Blocked != "":
		return "blocked"
	case b.spendable(w) <= 0:
		return "out_of_tokens"
	case !isUp(w.Sandbox):
		return "starting"
	case b.hasWork(w):
		return "working"
	}
	return "idle"
}

// Steps returns the firm's story from the step that follows after.
func Steps(s State, after uint64) []*api.Step {
	b := read(s)
	var steps []*api.Step
	for seq := after; seq < b.firm.GetSteps(); seq++ {
		steps = append(steps, b.stepAt(seq+1))
	}
	return steps
}

// Mail returns all of the firm's mail, oldest first, with names for addresses.
func Mail(s State) []*api.Mail {
	b := read(s)
	var mail []*api.Mail
	for _, row := range storedRows[*rows.Letter](b) {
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
	for _, row := range storedRows[*rows.File](b) {
		f := proto.CloneOf(row.GetFile())
		f.Author = b.name(f.Author)
		files = append(files, f)
	}
	return files
}

// Tasks returns every task, oldest first.
func Tasks(s State) (tasks []*api.Task) {
	for _, t := range storedRows[*rows.Task](read(s)) {
		tasks = append(tasks, &api.Task{Id: t.Id, Title: t.Title, Assigner: t.Assigner, Assignee: t.Assignee, State: t.State,
			Mail: t.Mail, Note: t.Note, CreatedAt: t.CreatedAt, UpdatedAt: t.UpdatedAt})
	}
	return tasks
}

// Requests returns every access request, oldest first.
func Requests(s State) (requests []*api.AccessRequest) {
	for _, r := range storedRows[*rows.Request](read(s)) {
		requests = append(requests, &api.AccessRequest{Id: r.Id, Worker: r.Worker, Resource: r.Resource, Level: r.Level, Reason: r.Reason,
			State: r.State, Automatic: r.Automatic, Time: r.Time, Deciders: r.Deciders, Routing: r.Routing,
			DecisionReason: r.DecisionReason, GrantedLevel: r.GrantedLevel, DecidedAt: r.DecidedAt})
	}
	return requests
}
