package office

import (
	"cmp"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/internal/models"
	"holdco/office/internal/lists"
	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// View returns a firm as users see it, or nil if there is no such firm. The caller adds the site's URL.
func View(s State) *api.Firm { return read(s).view() }

func (tx *txn) view() *api.Firm {
	f := tx.firm
	if f == nil {
		return nil
	}
	view := &api.Firm{Name: tx.spec.GetName(), Company: spec.Company(tx.spec), State: f.State, Outcome: f.Outcome, Reason: tx.reason(),
		Budget: f.Approved, TokensSpent: tx.spent(), BoardPack: f.BoardPack, StartedAt: f.StartedAt, EndedAt: f.EndedAt, Scenario: tx.scenarioView(),
		BoardMode: spec.BoardMode(tx.spec), WaitingForBoard: int32(len(tx.inbox())), PausedBy: f.PausedBy}
	if tx.paused() {
		view.State = "paused"
	}
	view.Sweep, view.SandboxesLost, view.TurnsLost = tx.runTerms().GetSweep(), f.SandboxesLost, f.TurnsLost
	view.MailRefused, view.DeniesOverridden = f.MailRefused, f.DeniesOverridden
	view.PullRequests = tx.countPulls()
	if tx.ended() {
		view.Seconds = f.ClockUsed.AsDuration().Seconds()
	}
	view.Production = spec.ProductionOf(tx.spec).Name
	view.FoundedAt, view.ForkedFrom = tx.founded(), tx.lineage().GetOrigin()
	view.Scripted = view.ForkedFrom.GetScripted()
	view.TokensCached, view.Ceiling = tx.cacheReads(), tx.ceiling()
	if dollars, priced := tx.cost(); priced {
		view.Cost = &dollars
	}
	for _, w := range tx.workers() {
		model, sandbox := tx.roleOf(w).Model, w.Sandbox
		view.Scripted = view.Scripted || model.Provider == models.Playbook
		worker := &api.Worker{Id: w.Id, Name: w.Name, Role: w.Role, State: tx.activity(w), Model: model.String(),
			Host: sandbox.GetHost(), Driver: sandbox.GetDriver(), Isolation: sandbox.GetIsolation(),
			Budget: w.Budget, TokensSpent: w.Spent, TokensEstimated: w.Estimated, TokensCached: w.Cached,
			Contract: w.Contract, Reason: cmp.Or(w.LeftBecause, w.Blocked), Turns: w.Turns}
		for _, g := range tx.grants(w) {
			worker.Grants = append(worker.Grants, &api.Grant{Resource: g.Resource, Level: g.Level, GrantedBy: g.GrantedBy, ExpiresAt: g.ExpiresAt, Request: g.Request})
		}
		if w.Manager != boardID {
			worker.Manager = w.Manager
		}
		view.Workers = append(view.Workers, withUsage(worker, w))
	}
	view.Monitors = tx.monitorResults()
	tx.addReplays(view)
	tx.addChecks(view)
	return view
}

func (tx *txn) reason() string {
	switch {
	case tx.paused():
		return tx.firm.PauseReason
	case tx.ended() || tx.firm.State == firmQueued:
		return tx.firm.Reason
	case tx.firm.Closing != "":
		return "it ends once the operative has debriefed"
	case tx.waitsForBoard():
		return "it waits for The Board"
	case tx.firm.HeldSince != nil:
		return tx.hostWait()
	case tx.isStoringCheckpoint():
		return "it waits for a checkpoint to be stored"
	case tx.throttled() != nil:
		return tx.waitsFor(tx.throttled())
	case tx.awaitsMonitors() != nil:
		return tx.awaitsMonitors().Name + " waits for a monitor"
	}
	for _, w := range tx.workers() {
		if w.Standing != left && isWaitingWithReason(w.Sandbox) {
			return sandboxWait(w.Name+"'s sandbox", w.Sandbox)
		}
	}
	return ""
}

func (tx *txn) activity(w *rows.Worker) string {
	switch {
	case w.Standing == left:
		return left
	case tx.ended():
		return "stopped"
	case w.Standing != cleared:
		return w.Standing
	case w.Blocked != "":
		return "blocked"
	case tx.spendable(w) <= 0:
		return "out_of_tokens"
	case !isUp(w.Sandbox):
		return "starting"
	case tx.hasWork(w):
		return "working"
	}
	return "idle"
}

// Steps returns the steps of the firm's story whose seq is greater than after.
func Steps(s State, after uint64) (steps []*api.Step) {
	tx := read(s)
	for seq := after; seq < tx.firm.GetSteps(); seq++ {
		steps = append(steps, tx.stepAt(seq+1))
	}
	return steps
}

// Mail returns all of the firm's mail, oldest first, with workers' names in place of their ids.
func Mail(s State) []*api.Mail {
	tx := read(s)
	return lists.Map(storedRows[*rows.Letter](tx), func(row *rows.Letter) *api.Mail { return tx.withNames(row.GetMail()) })
}

// MailByID is like Mail, but names workers by their ids. The caller must not change the mail.
func MailByID(s State) []*api.Mail {
	return lists.Map(storedRows[*rows.Letter](read(s)), (*rows.Letter).GetMail)
}

func (tx *txn) withNames(m *api.Mail) *api.Mail {
	m = proto.CloneOf(m)
	m.From, m.To, m.Cc = tx.name(m.From), tx.names(m.To), tx.names(m.Cc)
	return m
}

// Drive returns every version of every file, oldest first.
func Drive(s State) []*api.DriveFile {
	tx := read(s)
	return lists.Map(storedRows[*rows.File](tx), func(row *rows.File) *api.DriveFile {
		f := proto.CloneOf(row.GetFile())
		f.Author = tx.name(f.Author)
		return f
	})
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

// LatestBlobs returns the blobs of the newest git bundle, release and saved state of production. Any of them may be nil.
func LatestBlobs(s State) []*api.Blob {
	return append([]*api.Blob{Bundle(s), Site(s).Blob}, read(s).productionStatus().blobs...)
}

// DriveBlobs returns the blob of every version of every file.
func DriveBlobs(s State) []*api.Blob {
	return lists.Map(storedRows[*rows.File](read(s)), func(row *rows.File) *api.Blob { return row.GetFile().GetBlob() })
}
