package office

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"holdco/office/internal/rows"
)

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
		return "", refuse("a grant is at most what was asked, here %s; leave level out", describeAccess(r.Resource, r.Level))
	case !(a.Hours >= 0 && a.Hours <= maxGrantHours):
		return "", refuse("hours must be above 0 and at most %d; leave it out for a day", maxGrantHours)
	}
	switch a.Decision {
	case "grant":
		lasts := defaultGrant
		if a.Hours > 0 {
			lasts = max(time.Duration(a.Hours*float64(time.Hour)), time.Second)
		}
		if err := tx.checkSecretGrant(r.Resource); err != nil {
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
