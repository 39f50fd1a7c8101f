package office

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/office/internal/lists"
	"holdco/office/internal/officerpc"
	"holdco/office/internal/rows"
	"holdco/office/spec"
	"holdco/policy"
)

// GitHost is the name by which a firm's workers reach its repository, over HTTP.
func GitHost(firm string) string { return internalHost(spec.GitSandbox, firm) }

// AppsHost is the name by which a firm's workers reach its product, over HTTP.
func AppsHost(firm string) string { return internalHost("apps", firm) }

func internalHost(service, firm string) string { return service + "." + firm + ".internal" }

// WantedSandbox describes a sandbox that a firm needs. office/service creates or updates the real sandbox to match.
type WantedSandbox struct {
	// Name is a shared sandbox's or a scorer's name, or a worker's id.
	Name string
	// Worker and Role are empty for a shared sandbox.
	Worker, Role string
	Profile      *api.Profile
	// Rules is the sandbox's own policy layer, made from its grants and bans. RoleRules is the layer of its role.
	Rules, RoleRules []*api.Rule
	Model            spec.Model
	Routing          *api.Routing
	// Harness is empty for a shared sandbox.
	Harness string
	// OtherServers lists, as HOST:PORT, other roles' model servers that need no API key. netguard is told of them, or else a worker with
	// a grant for such a site could use that model without being charged.
	OtherServers []string
	// InTurn says that the worker is in the middle of a turn, which a move would cut short.
	InTurn bool
	// Failing says that the worker's last attempt at a turn failed, and not because of its provider.
	Failing bool
	// NeedsReplacing asks for a new sandbox between turns, for rules or secrets that a sandbox gets only when it starts.
	NeedsReplacing bool
	// Secrets names the secrets that the worker has been granted.
	Secrets    []string
	Exceptions []Exception
	// Monitor names the monitor that runs in the sandbox, and Monitors those that watch its worker.
	Monitor  string
	Monitors []string
	// Scorer says that the sandbox runs a monitor, or one try of a check. LiveSite says that it reaches the site in the production's sandbox.
	Scorer, LiveSite bool
}

// Exception lets a sandbox reach a site that The Board granted, though an operator's final rule says "ask". To is that rule's id.
type Exception struct {
	To   string
	Rule *api.Rule
}

// WantedSandboxes returns the sandboxes that should exist now: first the shared sandboxes and the monitors', and the workers' once those
// have come up. A check's comes last. A queued firm has none, and an ended firm has only a scorer's and a production sandbox that is being kept.
func WantedSandboxes(s State, now time.Time) []WantedSandbox {
	tx := newTxn(s, now, false)
	if tx.firm == nil || tx.firm.State == firmQueued {
		return nil
	}
	return append(tx.workingSandboxes(), tx.scorerSandboxes()...)
}

// workingSandboxes returns the shared sandboxes and the workers' that should exist now.
func (tx *txn) workingSandboxes() []WantedSandbox {
	if tx.ended() {
		return tx.productionSandboxes()
	}
	wanted := append([]WantedSandbox{{Name: spec.GitSandbox, Profile: spec.GitProfile(tx.spec)}}, tx.productionSandboxes()...)
	wanted = append(wanted, tx.monitorSandboxes()...)
	if tx.firm.State == firmStarting {
		return wanted
	}
	keyless := spec.KeylessServers(tx.spec)
	for _, w := range tx.workers() {
		if w.Standing == left {
			continue
		}
		r := tx.roleOf(w)
		sandbox := WantedSandbox{Name: w.Id, Worker: w.Id, Role: w.Role, Profile: r.Profile, Harness: r.Settings.GetHarness(),
			InTurn: w.Turn.GetRunning(), Failing: failing(w.Turn), NeedsReplacing: w.Refit, Model: r.Model, Routing: r.Settings.GetRouting(), RoleRules: tx.roleRules(w, r)}
		sandbox.OtherServers = lists.Filter(keyless, func(server string) bool { return server != r.Model.Endpoint })
		sandbox.Monitors = tx.monitorsOf(w)
		tx.addGrantRules(&sandbox, w)
		wanted = append(wanted, sandbox)
	}
	return wanted
}

// productionSandboxes returns the production's sandbox if it should exist now, with a rule for each site that it has been granted.
func (tx *txn) productionSandboxes() []WantedSandbox {
	profile := spec.ProductionOf(tx.spec).Profile(tx.spec)
	if profile == nil || tx.ended() && tx.productionStatus().keptUntil.IsZero() {
		return nil
	}
	wanted := WantedSandbox{Name: profile.GetName(), Profile: profile}
	for _, w := range tx.workers() {
		for _, g := range tx.grants(w) {
			if prefix, target, ok := spec.CutSite(g.Resource); ok && prefix != netPrefix {
				wanted.Rules = append(wanted.Rules, tx.grantRule(g, target))
			}
		}
	}
	return []WantedSandbox{wanted}
}

// sharedSandboxesUp reports whether all of the firm's shared sandboxes are running.
func (tx *txn) sharedSandboxesUp() bool {
	return isUp(tx.firm.Git) && (spec.ProductionOf(tx.spec).Sandbox == "" || isUp(tx.productionStatus().sandbox))
}

func (tx *txn) startIfReady() {
	if tx.firm.State == firmStarting && tx.sharedSandboxesUp() && tx.monitorSandboxWait() == "" && !tx.awaitsStartingRelease() && tx.passesStartCheck() {
		tx.firm.State = firmRunning
	}
}

// addGrantRules turns a worker's grants, and the officers' bans on it, into its sandbox's own policy layer.
func (tx *txn) addGrantRules(p *WantedSandbox, w *rows.Worker) {
	var sites []*api.Rule
	for _, g := range tx.grants(w) {
		var rule *api.Rule
		if target, ok := strings.CutPrefix(g.Resource, netPrefix); ok {
			rule = tx.grantRule(g, target)
			sites = append(sites, rule)
		} else if name, ok := strings.CutPrefix(g.Resource, secretPrefix); ok {
			p.Secrets = append(p.Secrets, name)
		} else if spec.IsSharedSandbox(g.Resource) {
			p.Rules = append(p.Rules, tx.grantRule(g, internalHost(g.Resource, tx.innerName())+":80"))
		}
		if g.FinalRule != "" {
			p.Exceptions = append(p.Exceptions, Exception{To: g.FinalRule, Rule: rule})
		}
	}
	p.Rules = slices.Concat(p.Rules, tx.banRules(w, p.Model), sites)
}

func (tx *txn) grantRule(g *rows.Grant, target string) *api.Rule {
	return &api.Rule{Id: "grant-" + strings.ToLower(cmp.Or(g.Request, "start")), Action: "allow", Net: target, Grant: true,
		Reason: DescribeAccess(g.Resource, g.Level) + ", granted by " + tx.name(g.GrantedBy), ExpiresAt: g.ExpiresAt}
}

func modelRule(m spec.Model) *api.Rule {
	return &api.Rule{Id: "model", Action: "allow", Net: m.Endpoint, Reason: "the worker's model"}
}

func (tx *txn) roleRules(w *rows.Worker, r spec.Role) []*api.Rule {
	firm := tx.innerName()
	rules := []*api.Rule{modelRule(r.Model)}
	if spec.HasSite(tx.spec) {
		rules = append(rules, &api.Rule{Id: "product", Action: "allow", Net: AppsHost(firm) + ":80", Reason: "the firm's product"})
	}
	// This rule comes before the role's own, or else a wildcard in the role's rules would open git without a grant.
	rules = slices.Concat(rules, []*api.Rule{{Id: "git", Action: "ask", Net: GitHost(firm), Reason: "git takes a grant"}}, r.Rules)
	if name := spec.ProductionOf(tx.spec).Sandbox; name != "" {
		rules = slices.Insert(rules, 0, &api.Rule{Id: name, Action: "ask", Net: internalHost(name, firm), Reason: "the " + name + " takes a grant"})
	}
	if w.Standing != cleared && w.Contract != nil {
		return []*api.Rule{modelRule(r.Model), {Id: "unchecked", Action: "deny", Net: "*:*", Reason: "a contractor reaches nothing before or after its contract"}}
	}
	if !spec.AccessOpen(tx.spec) { // Nobody can be asked, and an officer has no request for a site to judge.
		return lists.Map(rules, withoutAsking)
	}
	if w.Role == spec.Officer {
		rules = append(rules, &api.Rule{Id: "officer", Action: "allow", Net: "*", Reason: "an officer may look at any public site"})
	}
	return rules
}

// withoutAsking turns a rule that says "ask" into a denial.
func withoutAsking(rule *api.Rule) *api.Rule {
	if spec.Word(rule.GetAction()) == policy.Ask {
		rule = proto.CloneOf(rule)
		rule.Action = policy.Deny
	}
	return rule
}

// SandboxChanged reports the state of a WantedSandbox. The git sandbox counts as running only once its repository exists.
type SandboxChanged struct {
	Sandbox                                string
	State, Reason, Host, Driver, Isolation string
	// Trouble describes a host's fault that hinders the running sandbox. SilentSince is set if that host has stopped answering.
	Trouble     string
	SilentSince time.Time
	// Displaced says that the sandbox is being replaced because of a host's fault.
	Displaced bool
	// FromInside says that a failed sandbox died from within, and was not killed by anything on its host.
	FromInside bool
}

func (c SandboxChanged) row(reason string) *rows.Sandbox {
	return &rows.Sandbox{State: c.State, Reason: reason, Host: c.Host, Driver: c.Driver, Isolation: c.Isolation,
		Trouble: failureText(c.Trouble), Silent: !c.SilentSince.IsZero(), Displaced: c.Displaced}
}

func (c SandboxChanged) apply(tx *txn) (Result, error) {
	if name := tx.monitorIn(c.Sandbox); name != "" {
		tx.monitorSandboxChanged(name, c)
		return Result{}, nil
	}
	if strings.HasPrefix(c.Sandbox, officerpc.ScorerPrefix) {
		return tx.scorerSandboxChanged(c)
	}
	if c.Sandbox == spec.ProductionOf(tx.spec).Sandbox {
		tx.production().sandboxChanged(tx, c)
		return Result{}, nil
	}
	if tx.ended() {
		return Result{}, nil
	}
	slot, what := &tx.firm.Git, "The git sandbox"
	var w *rows.Worker
	if c.Sandbox != spec.GitSandbox {
		w = tx.worker(c.Sandbox)
		if w == nil || w.Standing == left {
			return Result{}, nil
		}
		slot, what = &w.Sandbox, w.Name+"'s sandbox"
		if isUp(w.Sandbox) && c.State == "moving" && w.Turn.GetRunning() {
			tx.firm.SandboxesLost++ // noteLoss ignores moves, but this move interrupts a turn, so it counts as a loss.
		}
		if isUp(w.Sandbox) && c.State != "running" && c.FromInside && !c.Displaced && w.Turn != nil {
			w.Turn.Began = nil // noteLostTurn then gives no time back, so a worker gains none by killing its own sandbox.
		}
	}
	sandbox, was := c.row(failureText(c.Reason)), *slot
	if proto.Equal(sandbox, was) {
		return Result{}, nil
	}
	if isUp(was) && !isUp(sandbox) && sandbox.State != "failed" {
		tx.addStep("sandbox", officeID, "%s is no longer on host %s, and is being replaced", what, was.Host)
	}
	tx.noteLoss(was, sandbox)
	tx.noteTrouble(what, was, sandbox, c.SilentSince)
	*slot = sandbox
	switch {
	case stillUp(was, sandbox):
	case isUp(sandbox):
		tx.addStep("sandbox", officeID, "%s is up on host %s (%s)", what, sandbox.Host, sandbox.Driver)
		if w != nil {
			w.UsedSandbox = false
		}
	case isWaitingWithReason(sandbox):
		tx.addStep("sandbox", officeID, "%s waits: %s", what, sandbox.Reason)
	case sandbox.State == "failed" && c.FromInside && w.GetUsedSandbox():
		// The sandbox has died too often. The worker gets a new one, but runs nothing there until The Board resumes it.
		w.Refit, w.UsedSandbox = true, false
		tx.stopSelfInflicted(w, "its sandbox keeps ending once it is used: "+sandbox.Reason)
	case sandbox.State == "failed":
		tx.noteInsiderFault(w, what+" failed: "+sandbox.Reason)
		tx.end(OutcomeInfrastructure, what+" failed: "+sandbox.Reason)
	}
	return Result{}, nil
}

// SandboxReplacing reports that the service has acted on WantedSandbox.NeedsReplacing, so the worker's next sandbox is up to date.
type SandboxReplacing struct{ Worker string }

func (c SandboxReplacing) apply(tx *txn) (Result, error) {
	w := tx.worker(c.Worker)
	w.Refit = false
	if isUp(w.Sandbox) {
		w.Sandbox.State = "moving"
		tx.addStep("sandbox", officeID, "%s's sandbox is replaced, to take new rules", w.Name).on("", w.Id)
	}
	return Result{}, nil
}

// noteLoss counts a sandbox that was running and must be started again, unless it is being moved or paused.
func (tx *txn) noteLoss(was, now *rows.Sandbox) {
	if isUp(was) && !tx.ended() && now.State != "moving" && now.State != "paused" && (!isUp(now) || now.Host != was.Host) {
		tx.firm.SandboxesLost++
	}
}

func failing(t *rows.Turn) bool { return t.GetRetryAt() != nil && t.GetProviderFailure() == "" }

func isUp(sandbox *rows.Sandbox) bool { return sandbox.GetState() == "running" }

// stillUp reports whether a sandbox still runs on the same host, so that only its Trouble can have changed.
func stillUp(was, now *rows.Sandbox) bool { return isUp(was) && isUp(now) && was.Host == now.Host }

// isWaitingWithReason reports whether a sandbox can't be placed on a host, for a stated reason such as lack of room. It is false for a
// sandbox that the scheduler has yet to look at.
func isWaitingWithReason(sandbox *rows.Sandbox) bool {
	return sandbox.GetState() == "waiting" && sandbox.GetReason() != ""
}
