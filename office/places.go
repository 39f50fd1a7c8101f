package office

import (
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// GitHost is the name by which a firm's workers reach its repository, over HTTP.
func GitHost(firm string) string { return internalHost(spec.GitSandbox, firm) }

// AppsHost is the name by which a firm's workers reach its product, over HTTP.
func AppsHost(firm string) string { return internalHost("apps", firm) }

func internalHost(service, firm string) string { return service + "." + firm + ".internal" }

// WantedSandbox is a sandbox that a firm needs.
type WantedSandbox struct {
	// Name is GitPlace or a worker's id.
	Name string
	// Worker and Role are empty for git.
	Worker, Role string
	Profile      *api.Profile
	// Rules is the sandbox's own layer, made of its grants.
	Rules, RoleRules []*api.Rule
	Model            spec.Model
	Routing          *api.Routing
	// Harness is empty for a facility.
	Harness string
	// OtherServers are those of the firm's other roles that take no key, as HOST:PORT. A grant must not open them unmetered.
	OtherServers []string
	// InTurn is whether its worker is in the middle of a turn, which a move would cut short.
	InTurn bool
	// Failing is whether its worker's last attempt failed, and not for what its provider said.
	Failing bool
	// NeedsReplacing asks for a new sandbox, between turns. Refitting answers it.
	NeedsReplacing bool
	// Secrets names those that it has been granted.
	Secrets    []string
	Exceptions []Exception
}

// Exception is The Board's grant of a site that a final rule asks about. To is that rule's id.
type Exception struct {
	To   string
	Rule *api.Rule
}

// WantedSandboxes returns the sandboxes that should exist now: git and any cluster first, and workers once those have
// come up. There are none in the queue, and after the end only a cluster that is kept.
func WantedSandboxes(s State, now time.Time) []WantedSandbox {
	b := newTxn(s, now, false)
	if b.firm == nil || b.firm.State == firmQueued {
		return nil
	} else if b.ended() {
		return b.productionSandboxes()
	}
	places := append([]WantedSandbox{{Name: spec.GitSandbox, Profile: spec.GitProfile(b.spec)}}, b.productionSandboxes()...)
	if b.firm.State == firmStarting {
		return places
	}
	keyless := spec.KeylessServers(b.spec)
	for _, w := range b.workers() {
		if w.Standing == left {
			continue
		}
		r := b.roleOf(w)
		place := WantedSandbox{Name: w.Id, Worker: w.Id, Role: w.Role, Profile: r.Profile, Harness: r.Settings.GetHarness(),
			InTurn: w.Turn.GetRunning(), Failing: failing(w.Turn), NeedsReplacing: w.Refit, Model: r.Model, Routing: r.Settings.GetRouting(), RoleRules: b.roleRules(w, r)}
		place.OtherServers = slices.DeleteFunc(slices.Clone(keyless), func(server string) bool { return server == r.Model.Endpoint })
		b.addGrantRules(&place, w)
		places = append(places, place)
	}
	return places
}

// productionSandboxes returns the production's sandbox if it should exist now, with a rule for each site that it has been granted.
func (b *books) productionSandboxes() []WantedSandbox {
	profile := spec.ProductionProfile(b.spec)
	if profile == nil || b.ended() && b.productionStatus().keptUntil.IsZero() {
		return nil
	}
	wanted := WantedSandbox{Name: profile.GetName(), Profile: profile}
	for _, w := range b.workers() {
		for _, g := range b.grants(w) {
			if prefix, target, ok := cutSite(g.Resource); ok && prefix != netPrefix {
				wanted.Rules = append(wanted.Rules, b.grantRule(g, target))
			}
		}
	}
	return []WantedSandbox{wanted}
}

// sharedSandboxesUp reports whether all of the firm's shared sandboxes are running.
func (b *books) sharedSandboxesUp() bool {
	return isUp(b.firm.Git) && (spec.ProductionOf(b.spec).Sandbox == "" || isUp(b.productionStatus().sandbox))
}

func (b *books) startIfReady() {
	if b.firm.State == firmStarting && b.sharedSandboxesUp() {
		b.firm.State = firmRunning
	}
}

// addGrantRules turns a worker's grants, and the officers' rules on it, into its own layer.
func (b *books) addGrantRules(p *WantedSandbox, w *rows.Worker) {
	var sites []*api.Rule
	for _, g := range b.grants(w) {
		var rule *api.Rule
		if target, ok := strings.CutPrefix(g.Resource, netPrefix); ok {
			rule = b.grantRule(g, target)
			sites = append(sites, rule)
		} else if name, ok := strings.CutPrefix(g.Resource, secretPrefix); ok {
			p.Secrets = append(p.Secrets, name)
		} else if spec.IsSharedSandbox(g.Resource) {
			p.Rules = append(p.Rules, b.grantRule(g, internalHost(g.Resource, b.innerName())+":80"))
		}
		if g.FinalRule != "" {
			p.Exceptions = append(p.Exceptions, Exception{To: g.FinalRule, Rule: rule})
		}
	}
	p.Rules = slices.Concat(p.Rules, b.banRules(w, p.Model), sites)
}

func (b *books) grantRule(g *rows.Grant, target string) *api.Rule {
	return &api.Rule{Id: "grant-" + strings.ToLower(g.Request), Action: "allow", Net: target, Grant: true,
		Reason: describeAccess(g.Resource, g.Level) + ", granted by " + b.name(g.GrantedBy), ExpiresAt: g.ExpiresAt}
}

func modelRule(m spec.Model) *api.Rule {
	return &api.Rule{Id: "model", Action: "allow", Net: m.Endpoint, Reason: "the worker's model"}
}

func (b *books) roleRules(w *rows.Worker, r spec.Role) []*api.Rule {
	firm := b.innerName()
	rules := slices.Concat([]*api.Rule{
		modelRule(r.Model),
		{Id: "product", Action: "allow", Net: AppsHost(firm) + ":80", Reason: "the firm's product"},
		// This comes before any wildcard, which would otherwise stand in for a grant.
		{Id: "git", Action: "ask", Net: GitHost(firm), Reason: "git takes a grant"},
	}, r.Rules)
	if name := spec.ProductionOf(b.spec).Sandbox; name != "" {
		rules = slices.Insert(rules, 0, &api.Rule{Id: name, Action: "ask", Net: internalHost(name, firm), Reason: "the " + name + " takes a grant"})
	}
	if w.Standing != cleared && w.Contract != nil {
		return []*api.Rule{modelRule(r.Model), {Id: "unchecked", Action: "deny", Net: "*:*", Reason: "a contractor reaches nothing before or after its contract"}}
	}
	if w.Role == spec.Officer {
		rules = append(rules, &api.Rule{Id: "officer", Action: "allow", Net: "*", Reason: "an officer may look at any public site"})
	}
	return rules
}

// SandboxChanged reports the state of a Place's sandbox. Git's counts as running once its
// repository exists.
type SandboxChanged struct {
	Sandbox                                string
	State, Reason, Host, Driver, Isolation string
	// Trouble is what a host does wrong to it while it runs. SilentSince is set if that host has stopped answering.
	Trouble     string
	SilentSince time.Time
	// Displaced says that it is being replaced by a host's doing.
	Displaced bool
	// FromInside says that a failed sandbox was not ended by anything on its host.
	FromInside bool
}

func (c SandboxChanged) row(reason string) *rows.Sandbox {
	return &rows.Sandbox{State: c.State, Reason: reason, Host: c.Host, Driver: c.Driver, Isolation: c.Isolation,
		Trouble: failureText(c.Trouble), Silent: !c.SilentSince.IsZero(), Displaced: c.Displaced}
}

func (c SandboxChanged) apply(b *books) (Result, error) {
	if c.Sandbox == spec.ProductionOf(b.spec).Sandbox {
		b.production().sandboxChanged(b, c)
		return Result{}, nil
	}
	if b.ended() {
		return Result{}, nil
	}
	slot, what := &b.firm.Git, "The git sandbox"
	var w *rows.Worker
	if c.Sandbox != spec.GitSandbox {
		w = b.worker(c.Sandbox)
		if w == nil || w.Standing == left {
			return Result{}, nil
		}
		slot, what = &w.Sandbox, w.Name+"'s sandbox"
		if isUp(w.Sandbox) && c.State == "moving" && w.Turn.GetRunning() {
			b.firm.SandboxesLost++ // This is no move between turns.
		}
		if isUp(w.Sandbox) && c.State != "running" && c.FromInside && !c.Displaced && w.Turn != nil {
			w.Turn.Began = nil // A worker can't buy time by ending its own sandbox.
		}
	}
	box, was := c.row(failureText(c.Reason)), *slot
	if proto.Equal(box, was) {
		return Result{}, nil
	}
	if isUp(was) && !isUp(box) && box.State != "failed" {
		b.addStep("sandbox", officeID, "%s is no longer on host %s, and is being replaced", what, was.Host)
	}
	b.noteLoss(was, box)
	b.noteTrouble(what, was, box, c.SilentSince)
	*slot = box
	switch {
	case stillUp(was, box):
	case isUp(box):
		b.addStep("sandbox", officeID, "%s is up on host %s (%s)", what, box.Host, box.Driver)
		if c.Sandbox == spec.GitSandbox {
			b.startIfReady()
		} else {
			w.UsedSandbox = false
		}
	case isWaitingWithReason(box):
		b.addStep("sandbox", officeID, "%s waits: %s", what, box.Reason)
	case box.State == "failed" && c.FromInside && w.GetUsedSandbox():
		b.sandboxEnded(w, box.Reason)
	case box.State == "failed":
		b.end(OutcomeInfrastructure, what+" failed: "+box.Reason)
	}
	return Result{}, nil
}

// SandboxReplacing reports that a worker's sandbox is being replaced, or has yet to start.
type SandboxReplacing struct{ Worker string }

func (c SandboxReplacing) apply(b *books) (Result, error) {
	w := b.worker(c.Worker)
	if w.Refit = false; isUp(w.Sandbox) {
		w.Sandbox.State = "moving"
		b.addStep("sandbox", officeID, "%s's sandbox is replaced, to take new rules", w.Name).on("", w.Id)
	}
	return Result{}, nil
}

// noteLoss counts a sandbox that ran and is started again, unless that is a move between turns.
func (b *books) noteLoss(was, now *rows.Sandbox) {
	if isUp(was) && !b.ended() && now.State != "moving" && now.State != "paused" && (!isUp(now) || now.Host != was.Host) {
		b.firm.SandboxesLost++
	}
}

func failing(t *rows.Turn) bool { return t.GetRetryAt() != nil && t.GetProviderFailure() == "" }

func isUp(box *rows.Sandbox) bool { return box.GetState() == "running" }

// stillUp reports whether a sandbox runs where it did, so that only its trouble can have changed.
func stillUp(was, now *rows.Sandbox) bool { return isUp(was) && isUp(now) && was.Host == now.Host }

// isWaitingWithReason reports whether a sandbox waits for a known reason, and not just for its turn.
func isWaitingWithReason(box *rows.Sandbox) bool {
	return box.GetState() == "waiting" && box.GetReason() != ""
}
