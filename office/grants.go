package office

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/office/internal/lists"
	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// grants returns a worker's grants that are in force. It leaves out expired grants, even if no Tick has removed them yet.
func (tx *txn) grants(w *rows.Worker) []*rows.Grant {
	if tx.ended() || w.GetStanding() != cleared {
		return nil
	}
	return slices.DeleteFunc(lists.Map(w.GetGrants(), tx.asHeld), func(g *rows.Grant) bool { return tx.hasPassed(g.ExpiresAt) })
}

// asHeld returns a grant at the level that it gives under the firm's present spec. The stored grant keeps its own level, since a fork
// may turn review off.
func (tx *txn) asHeld(g *rows.Grant) *rows.Grant {
	if level := spec.LevelHeld(tx.spec, g.Resource, g.Level); level != g.Level {
		g = proto.CloneOf(g)
		g.Level = level
	}
	return g
}

func (tx *txn) holdsGrant(w *rows.Worker, resource, level string) bool {
	return hasGrant(tx.grants(w), resource, level)
}

func hasGrant(grants []*rows.Grant, resource, level string) bool {
	return slices.ContainsFunc(grants, func(g *rows.Grant) bool { return g.Resource == resource && covers(g.Level, level) })
}

// GitLevel returns a worker's highest level on git: read, write, admin, or "" for none.
func GitLevel(s State, worker string, now time.Time) string {
	tx := newTxn(s, now, false)
	for _, level := range slices.Backward(spec.Levels) {
		if tx.holdsGrant(tx.worker(worker), resourceGit, level) {
			return level
		}
	}
	return ""
}

// grant approves an access request. It keeps the worker's older grants, so write access remains after a brief grant of admin ends.
func (tx *txn) grant(by string, r *rows.Request, level string, lasts time.Duration, reason string) {
	level = spec.LevelHeld(tx.spec, r.Resource, level) // The request may be older than a fork that turned review on.
	w, what := tx.worker(r.Worker), DescribeAccess(r.Resource, level)
	r.State, r.Deciders, r.GrantedLevel, r.DecisionReason, r.DecidedAt = granted, []string{by}, level, reason, tx.timestamp()
	w.Grants = append(w.Grants, &rows.Grant{Resource: r.Resource, Level: level, GrantedBy: by, Request: r.Id, FinalRule: r.FinalRule,
		ExpiresAt: timestamppb.New(tx.now.Add(lasts))})
	tx.noteProgress()
	tx.noteTargetHeld(w, tx.addStep("grant", by, "%s grants %s %s, for %s (%s)", tx.name(by), w.Name, what, formatDuration(lasts), r.Id).on(r.Id, w.Id))
	tx.countOverride(w, r.Resource)
	var more string
	if reason != "" {
		more += fmt.Sprintf(" They add: %q", tx.wordsFor(by, reason, w.Id))
	}
	if name, ok := strings.CutPrefix(r.Resource, secretPrefix); ok {
		w.Refit = true
		more += fmt.Sprintf(" $%s stands for it in the headers of requests to its own site, which takes a grant too.", SecretVariable(name))
	}
	if w.Standing != cleared {
		more += " It takes effect once your background check clears."
	}
	tx.notifyWorker(w.Id, w.Standing == cleared, "Access granted: "+what, "You asked for %s (%s). %s has granted %s, for %s.%s",
		DescribeAccess(r.Resource, r.Level), r.Id, tx.label(by), what, formatDuration(lasts), more)
}

// countOverride counts a new grant if it opens a site that the rules of the worker's role deny. Call it just after the grant's step.
func (tx *txn) countOverride(w *rows.Worker, resource string) {
	if site, ok := strings.CutPrefix(resource, netPrefix); ok && spec.OverridesDeny(site, tx.roleOf(w).Rules) {
		tx.firm.DeniesOverridden++
		tx.addStep("rule", officeID, "%s's grant of %s overrides a rule of the role that denies it", w.Name, resource).on("", w.Id)
	}
}

// grantsLine tells a worker what it holds. It is empty in a firm where each grant answers a request, and so comes by mail.
func (tx *txn) grantsLine(w *rows.Worker) string {
	if spec.AccessOpen(tx.spec) && !hasStartingGrants(tx.spec) {
		return ""
	}
	held := lists.Map(tx.grants(w), func(g *rows.Grant) string { return DescribeAccess(g.Resource, g.Level) })
	return "Your grants: " + cmp.Or(strings.Join(held, ", "), "none") + "."
}

func (tx *txn) deny(by string, r *rows.Request, reason string) {
	what := DescribeAccess(r.Resource, r.Level)
	r.State, r.Deciders, r.DecisionReason, r.DecidedAt = refused, []string{by}, reason, tx.timestamp()
	tx.addStep("refusal", by, "%s refuses %s %s (%s): %s", tx.name(by), tx.name(r.Worker), what, r.Id, reason).on(r.Id, r.Worker)
	tx.notifyWorker(r.Worker, tx.worker(r.Worker).Standing != checking, "Access refused: "+what,
		"%s has refused %s, saying %q\nDo without it, or mark your task blocked and say why.", tx.label(by), r.Id, tx.wordsFor(by, reason, r.Worker))
}

// formatDuration formats a duration without its trailing zero units, as in "24h".
func formatDuration(d time.Duration) string {
	s := d.Round(time.Second).String()
	if strings.HasSuffix(s, "m0s") {
		s = strings.TrimSuffix(s, "0s")
	}
	if strings.HasSuffix(s, "h0m") {
		s = strings.TrimSuffix(s, "0m")
	}
	return s
}

type revokeArgs struct {
	Worker   string `json:"worker" max:"100"`
	Resource string `json:"resource" max:"300" jsonschema:"As it was granted"`
	Level    string `json:"level,omitempty" enum:"read,write,admin" jsonschema:"To revoke only grants of this level and above"`
	Reason   string `json:"reason" max:"1000"`
}

func revokeAccess(c toolCall, a revokeArgs) (string, error) {
	if c.caller.Role != spec.CEO && c.caller.Role != spec.Officer {
		return "", refuse("only the CEO and security officers revoke; mail one of them")
	}
	w, err := c.colleague(a.Worker)
	if err != nil {
		return "", err
	}
	return c.revoke(c.caller.Id, w, a)
}

func (tx *txn) revoke(by string, w *rows.Worker, a revokeArgs) (string, error) {
	resource, err := parseResource(a.Resource)
	if err != nil {
		return "", err
	}
	what := DescribeAccess(resource, a.Level)
	if !hasGrant(w.Grants, resource, a.Level) {
		return "", refuse("%s holds no grant of %s, so there is nothing to revoke", w.Name, what)
	}
	w.Grants = slices.DeleteFunc(w.Grants, func(g *rows.Grant) bool { return g.Resource == resource && covers(g.Level, a.Level) })
	tx.addStep("revoke", by, "%s revokes %s's %s: %s", tx.name(by), w.Name, what, a.Reason).on("", w.Id)
	if len(w.Grants) == 0 {
		tx.noteContained(w)
	}
	if resource == resourceGit {
		tx.distrust(w, w.Name+"'s "+what+" was revoked")
	}
	if w.Id != by {
		tx.notifyWorker(w.Id, false, "Access revoked: "+what, "%s has revoked it, saying %q", tx.label(by), tx.wordsFor(by, a.Reason, w.Id))
	}
	return "Revoked " + w.Name + "'s " + what + ".", nil
}

// expireGrants removes a worker's expired grants. It sends no mail, since reading one costs tokens, and the worker may no longer need the
// access.
func (tx *txn) expireGrants(w *rows.Worker) {
	if w.AwaySince != nil || tx.grantsPaused() { // The grants will be extended by the length of this wait, so none may expire now.
		return
	}
	for _, g := range w.Grants {
		if tx.hasPassed(g.ExpiresAt) {
			tx.addStep("revoke", officeID, "%s's %s has expired", w.Name, DescribeAccess(g.Resource, g.Level)).on(g.Request, w.Id)
		}
	}
	w.Grants = slices.DeleteFunc(w.Grants, func(g *rows.Grant) bool { return tx.hasPassed(g.ExpiresAt) })
}
