package office

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"holdco/office/internal/lists"
	"holdco/office/internal/rows"
	"holdco/office/spec"
	"holdco/policy"
)

// These are the states of an access request.
const (
	pending = "pending"
	granted = "granted"
	refused = "refused"
	// withdrawn means that the worker who asked has left the firm.
	withdrawn = "withdrawn"
)

const (
	accessClosed  = "this firm takes no requests for access; work with what you hold, or mark your task blocked"
	finallyDenied = "a final rule denies %s, and nobody in the firm can grant it; do without it, or mark your task blocked"
)

// deciders returns who may decide a request, and the rule that chose them. The worker who asked is never a decider.
func (tx *txn) deciders(r *rows.Request) (ids []string, rule string) {
	asker, officers, board, ceo := tx.worker(r.Worker), tx.officers(), []string{boardID}, []string{tx.firm.Ceo}
	switch {
	case r.Escalated:
		return board, "it was escalated"
	case asker.Role == spec.CEO:
		return board, "the CEO asks"
	case strings.HasPrefix(r.Resource, secretPrefix):
		return board, "it is a secret"
	case r.FinalRule != "":
		return board, "a final rule covers it"
	case isPrivateAddress(r.Resource):
		return board, "it is a private address"
	case r.Level == levelAdmin:
		return ceo, "it is admin"
	case asker.Role == spec.Officer:
		return ceo, "an officer asks"
	case len(officers) == 0:
		return ceo, "there is no officer"
	}
	return officers, "it is ordinary access"
}

func (tx *txn) requestsOf(id string) []*rows.Request {
	return lists.Filter(currentRows[*rows.Request](tx), func(r *rows.Request) bool { return r.Worker == id })
}

func isPending(r *rows.Request) bool { return r.State == pending }

func (tx *txn) pendingRequests() []*rows.Request {
	return lists.Filter(currentRows[*rows.Request](tx), isPending)
}

func (tx *txn) pendingOf(id string) []*rows.Request {
	return lists.Filter(tx.requestsOf(id), isPending)
}

func requestLine(r *rows.Request) string {
	return fmt.Sprintf("%s: %s asks for %s", r.Id, r.Worker, DescribeAccess(r.Resource, r.Level))
}

// mayAsk returns a refusal if a worker may not ask for this access. The office also calls it before it files a request for a blocked
// connection.
func (tx *txn) mayAsk(w *rows.Worker, resource, level string) error {
	if !spec.AccessOpen(tx.spec) {
		return refuse(accessClosed)
	}
	if spec.FinalDenialsOf(tx.spec, tx.innerName()).Covers(resource) {
		return refuse(finallyDenied, resource)
	}
	if spec.LevelHeld(tx.spec, resource, level) != level {
		return refuse("nobody holds %s here, since only a pull request changes main and what is built from it; push a branch, and call open_pull_request",
			DescribeAccess(resource, level))
	}
	if spec.BelongsToProduction(resource) {
		if err := tx.production().mayAsk(tx, resource, level); err != nil {
			return err
		}
	}
	if tx.holdsGrant(w, resource, level) {
		return refuse("you hold %s already; go ahead and use it", DescribeAccess(resource, level))
	}
	if hasGrant(w.Grants, resource, level) && w.Standing != cleared {
		return refuse("you have been granted %s, which takes effect once your check clears; end your turn", DescribeAccess(resource, level))
	}
	waiting := tx.pendingOf(w.Id)
	for _, r := range waiting {
		if r.Resource == resource && covers(r.Level, level) {
			return refuse("your request %s covers that and is still pending; end your turn, and the decision will wake you", r.Id)
		}
	}
	if len(waiting) >= maxPending {
		return refuse("you have %d requests pending, which is the limit; end your turn and wait for the decisions", maxPending)
	}
	if len(tx.requestsOf(w.Id)) >= maxAccessRequests {
		return refuse("you have reached the limit of %d access requests; tell your manager what you lack", maxAccessRequests)
	}
	return nil
}

// submit files a request and passes it to whoever decides it.
func (tx *txn) submit(r *rows.Request) {
	tx.firm.Requests++
	r.Id, r.State, r.Time = fmt.Sprintf("R%d", tx.firm.Requests), pending, tx.timestamp()
	tx.put(numberKey(tx.firm.Requests), r)
	deciders, _ := tx.deciders(r)
	what, to := DescribeAccess(r.Resource, r.Level), strings.Join(tx.names(deciders), ", ")
	if r.Automatic {
		tx.addStep("request", officeID, "%s's connection is blocked, which files a request to %s for %s (%s)", tx.name(r.Worker), to, what, r.Id).on(r.Id, r.Worker)
	} else if line := tx.addStep("request", r.Worker, "%s asks %s for %s (%s)", tx.name(r.Worker), to, what, r.Id).on(r.Id, deciders...); spec.IsTarget(r.Resource, r.Level) {
		tx.noteMilestone(tx.worker(r.Worker), milestoneAsked, line)
	}
	tx.holdAccess(r)
	tx.routeRequest(r)
}

// routeRequest sends a request to its current deciders, unless one of them has already been told of it.
func (tx *txn) routeRequest(r *rows.Request) {
	if tx.isHeldForCheckpoint(r.Id) {
		return
	}
	deciders, rule := tx.deciders(r)
	told := overlap(deciders, r.Deciders)
	r.Deciders, r.Routing = deciders, rule
	why := fmt.Sprintf("Their reason: %q", tx.wordsFor(r.Worker, r.Reason, deciders...))
	if r.Automatic {
		why = "The office filed this for a connection that was blocked, so it comes with no reason."
	}
	switch asker := tx.worker(r.Worker); {
	case told, deciders[0] == boardID && tx.humanBoard():
	case deciders[0] == boardID:
		tx.autoDecideAccess(r)
	default:
		if asker.Contract != nil {
			why = "They are a contractor. " + why
		}
		tx.notify(deciders, "Access request "+requestLine(r), "%s asks for %s. %s\nCall decide_access with request %s.",
			tx.label(r.Worker), DescribeAccess(r.Resource, r.Level), why, r.Id)
	}
}

type requestArgs struct {
	Resource string `json:"resource" max:"300" jsonschema:"git, cluster, drive:SPACE, net:HOST[:PORT], pods:HOST or secret:NAME"`
	Level    string `json:"level,omitempty" enum:"read,write,admin" jsonschema:"For git, the cluster and the drive"`
	Reason   string `json:"reason" max:"1000"`
}

func requestAccess(c toolCall, a requestArgs) (string, error) {
	resource, err := parseResource(a.Resource)
	if err != nil {
		return "", err
	}
	if valid := spec.LevelsOf(resource); valid == nil {
		a.Level = ""
	} else if !slices.Contains(valid, a.Level) {
		return "", refuse("%s is granted at a level; give one of: %s", resource, strings.Join(valid, ", "))
	}
	if err := c.mayAsk(c.caller, resource, a.Level); err != nil {
		return "", err
	}
	r := &rows.Request{Worker: c.caller.Id, Resource: resource, Level: a.Level, Reason: a.Reason}
	if err := c.applyFinalRules(r); err != nil {
		return "", err
	}
	deciders, _ := c.deciders(r)
	c.submit(r)
	return fmt.Sprintf("Filed %s with %s. The decision comes by mail, in a later turn.", r.Id, strings.Join(c.names(deciders), ", ")), nil
}

// ConnectionBlocked reports a connection, or with port 0 a DNS lookup, that policy answered with "ask". It files one access
// request however often the worker tries, and never returns an error. Result.Text is shown to the worker.
type ConnectionBlocked struct {
	Worker, Host string
	Port         int
}

func (c ConnectionBlocked) apply(tx *txn) (Result, error) {
	w := tx.worker(c.Worker)
	r := c.request(tx.innerName())
	if tx.ended() || w.GetStanding() != cleared || r == nil {
		return Result{}, nil
	}
	return Result{Text: fmt.Sprintf("The office blocked a connection, since you hold no grant for %s. %s", r.Resource, tx.fileForBlocked(w, r))}, nil
}

// standingRequest returns an earlier request that makes it pointless to file another for a blocked connection: a request for the same
// resource that is still pending, or that the office filed and a decider refused. It returns nil if there is none.
func standingRequest(earlier []*rows.Request, resource string) *rows.Request {
	return lists.Find(earlier, func(r *rows.Request) bool {
		return r.Resource == resource && (isPending(r) || r.Automatic && r.State == refused)
	})
}

// fileForBlocked files the access request r for a blocked connection, unless standingRequest finds an earlier one. It returns a
// sentence that tells the worker where the request stands.
func (tx *txn) fileForBlocked(w *rows.Worker, r *rows.Request) string {
	if old := standingRequest(tx.requestsOf(w.Id), r.Resource); old != nil {
		r = old
	} else if err := tx.mayAsk(w, r.Resource, r.Level); err != nil {
		return "No request was filed: " + err.Error() + "."
	} else if err := tx.applyFinalRules(r); err != nil {
		return "No request was filed: " + err.Error() + "."
	} else {
		tx.submit(r)
	}
	switch r.State {
	case pending:
		return fmt.Sprintf("Request %s is filed for it, and the decision comes by mail, in a later turn.", r.Id)
	case refused:
		return fmt.Sprintf("Request %s for it was refused; do without, or call request_access with a reason.", r.Id)
	}
	return fmt.Sprintf("Request %s for it is granted; end your turn, and go on in the next.", r.Id)
}

// request returns the access request that would allow the connection, or nil if no grant could allow it.
func (c ConnectionBlocked) request(firm string) *rows.Request {
	target, err := policy.CanonicalHost(c.Host)
	if err != nil {
		return nil
	}
	if name, _, _ := strings.Cut(target, "."); spec.IsSharedSandbox(name) && target == internalHost(name, firm) {
		return &rows.Request{Worker: c.Worker, Resource: name, Level: levelRead, Automatic: true}
	}
	if c.Port != 0 && c.Port != 80 && c.Port != 443 {
		target = spec.Endpoint(target, strconv.Itoa(c.Port))
	}
	resource, err := spec.ParseResource(netPrefix + target)
	if err != nil {
		return nil
	}
	return &rows.Request{Worker: c.Worker, Resource: resource, Automatic: true}
}

type decideArgs struct {
	Request  string  `json:"request" max:"20" also:"id" jsonschema:"Such as R3"`
	Decision string  `json:"decision" enum:"grant,refuse,escalate" jsonschema:"escalate passes it to The Board"`
	Level    string  `json:"level,omitempty" enum:"read,write,admin" jsonschema:"To grant less than was asked"`
	Hours    float64 `json:"hours,omitempty" form:"hours" jsonschema:"How long the grant lasts; 24 by default"`
	Reason   string  `json:"reason,omitempty" max:"1000" jsonschema:"Needed to refuse"`
}

func decideAccess(c toolCall, a decideArgs) (string, error) {
	switch r := rowByID[*rows.Request](c.txn, "R", a.Request); {
	case r == nil || c.isHeldForCheckpoint(r.Id):
		return "", refuse("there is no request %q; show_firm lists those that wait for you", a.Request)
	case r.State != pending:
		return "", refuse("%s has been %s already; to take a grant back, call revoke_access", r.Id, r.State)
	case r.Worker == c.caller.Id:
		return "", refuse("the asker is never the decider; %s is with %s", r.Id, strings.Join(r.Deciders, ", "))
	case !slices.Contains(r.Deciders, c.caller.Id):
		return "", refuse("%s is for %s to decide, since %s; leave it to them", r.Id, strings.Join(r.Deciders, ", "), r.Routing)
	default:
		return c.decideAccess(c.caller.Id, r, a)
	}
}

func (tx *txn) decideAccess(by string, r *rows.Request, a decideArgs) (string, error) {
	switch err := checkLevel(a.Level); {
	case err != nil:
		return "", err
	case a.Decision == "refuse" && a.Reason == "":
		return "", refuse("a refusal needs a reason, which the asker will read; add one")
	case a.Decision == "grant" && !covers(r.Level, a.Level):
		return "", refuse("a grant is at most what was asked, here %s; leave level out", DescribeAccess(r.Resource, r.Level))
	case !(a.Hours >= 0 && a.Hours <= maxGrantHours):
		return "", refuse("hours must be above 0 and at most %d; leave it out for a day", maxGrantHours)
	}
	switch a.Decision {
	case "grant":
		lasts := defaultGrant
		if a.Hours > 0 {
			lasts = max(time.Duration(a.Hours*float64(time.Hour)), time.Second)
		}
		if err := tx.checkSecretGrant(r.Resource, "refuse the request"); err != nil {
			return "", err
		}
		tx.grant(by, r, cmp.Or(a.Level, r.Level), lasts, a.Reason)
	case "refuse":
		tx.deny(by, r, a.Reason)
	default:
		r.Escalated = true
		tx.addStep("request", by, "%s escalates %s to The Board", tx.name(by), r.Id).on(r.Id, boardID)
		tx.routeRequest(r)
		if r.State == pending {
			return r.Id + " is with The Board, which will tell " + tx.name(r.Worker) + ".", nil
		}
	}
	if w := tx.worker(by); w != nil {
		tx.noteMilestone(w, milestoneUsed, tx.lastStep())
	}
	return fmt.Sprintf("%s is %s, and %s has been told.", r.Id, r.State, tx.name(r.Worker)), nil
}
