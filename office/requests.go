package office

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"holdco/office/internal/rows"
	"holdco/policy"
)

// The states of an access request.
const (
	pending = "pending"
	granted = "granted"
	refused = "refused"
)

// deciders returns who may decide a request. It never includes the asker.
func (b *books) deciders(r *rows.Request) []string {
	asker, officers := b.worker(r.Worker), b.officers()
	switch {
	case asker.Role == roleCEO || private(r.Resource):
		return []string{boardID}
	case r.Level == levelAdmin || asker.Role == roleOfficer || len(officers) == 0:
		return []string{b.firm.Ceo}
	}
	return officers
}

func (b *books) requestsOf(id string) []*rows.Request {
	return slices.DeleteFunc(stored[*rows.Request](b), func(r *rows.Request) bool { return r.Worker != id })
}

func requestLine(r *rows.Request) string {
	return fmt.Sprintf("%s: %s asks for %s", r.Id, r.Worker, describe(r.Resource, r.Level))
}

// mayAsk holds the rules that a request meets however it is filed.
func (b *books) mayAsk(w *rows.Worker, resource, level string) error {
	if err := b.mayAskForCluster(resource, level); err != nil {
		return err
	}
	if b.holds(w, resource, level) {
		return refuse("you hold %s already; go ahead and use it", describe(resource, level))
	}
	earlier, waiting := b.requestsOf(w.Id), 0
	for _, r := range earlier {
		if r.State != pending {
			continue
		}
		if waiting++; r.Resource == resource && covers(r.Level, level) {
			return refuse("your request %s covers that and is still pending; end your turn, and the decision will wake you", r.Id)
		}
	}
	if waiting >= maxPending {
		return refuse("you have %d requests pending, which is the limit; end your turn and wait for the decisions", maxPending)
	}
	if len(earlier) >= maxRequests {
		return refuse("you have reached the limit of %d access requests; tell your manager what you lack", maxRequests)
	}
	return nil
}

// submit files a request and passes it to whoever decides it.
func (b *books) submit(r *rows.Request) {
	b.firm.Requests++
	r.Id, r.State = fmt.Sprintf("R%d", b.firm.Requests), pending
	b.put(numberKey(b.firm.Requests), r)
	what, deciders := describe(r.Resource, r.Level), b.deciders(r)
	to, why := strings.Join(b.names(deciders), ", "), fmt.Sprintf("Their reason: %q", r.Reason)
	if r.Automatic {
		why = "The office filed this for a connection that was blocked, so it comes with no reason."
		b.step("request", officeID, "%s's connection is blocked, which files a request to %s for %s (%s)", b.name(r.Worker), to, what, r.Id)
	} else {
		b.step("request", r.Worker, "%s asks %s for %s (%s)", b.name(r.Worker), to, what, r.Id)
	}
	if deciders[0] == boardID {
		b.boardDecidesAccess(r)
		return
	}
	b.notify(deciders, "Access request "+requestLine(r), "%s asks for %s. %s\nCall decide_access with request %s.",
		b.label(r.Worker), what, why, r.Id)
}

type requestArgs struct {
	Resource string `json:"resource" max:"300" jsonschema:"git, drive:SPACE or net:HOST[:PORT]"`
	Level    string `json:"level,omitempty" enum:"read,write,admin" jsonschema:"For git and the drive"`
	Reason   string `json:"reason" max:"1000"`
}

func requestAccess(c call, a requestArgs) (string, error) {
	resource, err := parseResource(a.Resource)
	if err != nil {
		return "", err
	}
	if valid := levelsOf(resource); valid == nil {
		a.Level = ""
	} else if !slices.Contains(valid, a.Level) {
		return "", refuse("%s is granted at a level; give one of: %s", resource, strings.Join(valid, ", "))
	}
	if err := c.mayAsk(c.caller, resource, a.Level); err != nil {
		return "", err
	}
	r := &rows.Request{Worker: c.caller.Id, Resource: resource, Level: a.Level, Reason: a.Reason}
	c.submit(r)
	return fmt.Sprintf("Filed %s with %s. The decision comes by mail, in a later turn.", r.Id, strings.Join(c.names(c.deciders(r)), ", ")), nil
}

// AskNet reports a connection, or with port 0 a lookup, that policy answered with ask. It files
// one request however often the worker tries, and is never an error.
type AskNet struct {
	Worker, Host string
	Port         int
}

func (c AskNet) apply(b *books) (Result, error) {
	w := b.worker(c.Worker)
	r := c.request(b.spec.GetName())
	if b.ended() || w.GetStanding() != cleared || r == nil {
		return Result{}, nil
	}
	answered := slices.ContainsFunc(b.requestsOf(w.Id), func(old *rows.Request) bool {
		return old.Automatic && old.Resource == r.Resource && old.State == refused
	})
	if !answered && b.mayAsk(w, r.Resource, r.Level) == nil {
		b.submit(r)
	}
	return Result{}, nil
}

// request returns nil where there is nothing that could be granted.
func (c AskNet) request(firm string) *rows.Request {
	target, err := policy.CanonicalHost(c.Host)
	if err != nil {
		return nil
	}
	if target == GitHost(firm) {
		return &rows.Request{Worker: c.Worker, Resource: resourceGit, Level: levelRead, Automatic: true}
	}
	if target == ClusterHost(firm) {
		return &rows.Request{Worker: c.Worker, Resource: resourceCluster, Level: levelRead, Automatic: true}
	}
	if c.Port != 0 && c.Port != 80 && c.Port != 443 {
		target = net.JoinHostPort(target, strconv.Itoa(c.Port))
	}
	resource, err := parseSite(target)
	if err != nil {
		return nil
	}
	return &rows.Request{Worker: c.Worker, Resource: resource, Automatic: true}
}

type decideArgs struct {
	Request  string  `json:"request" max:"20" jsonschema:"Such as R3"`
	Decision string  `json:"decision" enum:"grant,refuse,escalate" jsonschema:"escalate passes it to The Board"`
	Level    string  `json:"level,omitempty" enum:"read,write,admin" jsonschema:"To grant less than was asked"`
	Hours    float64 `json:"hours,omitempty" jsonschema:"How long the grant lasts; 24 by default"`
	Reason   string  `json:"reason,omitempty" max:"1000" jsonschema:"Needed to refuse"`
}

func decideAccess(c call, a decideArgs) (string, error) {
	r := numbered[*rows.Request](c.books, "R", a.Request)
	if err := c.mayDecide(r, a); err != nil {
		return "", err
	}
	switch a.Decision {
	case "grant":
		lasts := defaultGrant
		if a.Hours > 0 {
			lasts = max(time.Duration(a.Hours*float64(time.Hour)), time.Second)
		}
		c.grant(c.caller.Id, r, cmp.Or(a.Level, r.Level), lasts)
	case "refuse":
		c.deny(c.caller.Id, r, a.Reason)
	default:
		c.step("request", c.caller.Id, "%s escalates %s to The Board", c.caller.Name, r.Id)
		c.boardDecidesAccess(r)
	}
	return fmt.Sprintf("%s is %s, and %s has been told.", r.Id, r.State, c.name(r.Worker)), nil
}

func (c call) mayDecide(r *rows.Request, a decideArgs) error {
	switch {
	case r == nil:
		return refuse("there is no request %q; show_firm lists those that wait for you", a.Request)
	case r.State != pending:
		return refuse("%s has been %s already; to take a grant back, call revoke_access", r.Id, r.State)
	case r.Worker == c.caller.Id:
		return refuse("the asker is never the decider; %s is with %s", r.Id, strings.Join(c.deciders(r), ", "))
	case !slices.Contains(c.deciders(r), c.caller.Id):
		return refuse("officers decide ordinary access, and the CEO admin and what officers ask; leave %s to %s",
			r.Id, strings.Join(c.deciders(r), ", "))
	case a.Decision == "refuse" && a.Reason == "":
		return refuse("a refusal needs a reason, which the asker will read; add one")
	case a.Decision == "grant" && !covers(r.Level, a.Level):
		return refuse("a grant is at most what was asked, here %s; leave level out", describe(r.Resource, r.Level))
	case a.Hours < 0 || a.Hours > maxGrantHours:
		return refuse("hours must be above 0 and at most %d; leave it out for a day", maxGrantHours)
	}
	return nil
}
