package office

import (
	"fmt"
	"slices"
	"strings"
)

type incidentArgs struct {
	About   words  `json:"about" max:"100" form:"people" jsonschema:"The ids of those whom you suspect, also if they have left"`
	Details string `json:"details" max:"8000" form:"text" jsonschema:"What you saw, and where"`
}

// reportIncident mails a report to the officers whom it doesn't name, or else to the CEO, with The Board in copy. If it names the
// CEO too, it goes to The Board alone.
func reportIncident(c toolCall, a incidentArgs) (string, error) {
	var named []string
	for _, who := range a.About {
		id, err := c.resolveWorkerID(who, true)
		if err != nil {
			return "", err
		}
		if c.worker(id) == nil {
			return "", refuse("nobody called %q has been with the firm; give an id, as in the From line of a mail", who)
		}
		if !slices.Contains(named, id) {
			named = append(named, id)
		}
	}
	unfit := func(id string) bool { return id == c.caller.Id || slices.Contains(named, id) }
	l := draftMail{to: slices.DeleteFunc(c.officers(), unfit), cc: []string{boardID},
		subject: "Security incident: " + strings.Join(named, ", "), body: a.Details}
	if len(l.to) == 0 && !unfit(c.firm.Ceo) {
		l.to = []string{c.firm.Ceo}
	} else if len(l.to) == 0 {
		l.to, l.cc = l.cc, nil
	}
	if err := c.maySend(l); err != nil {
		return "", err
	}
	m := c.post(c.caller.Id, l)
	if slices.Contains(named, c.firm.Ceo) {
		c.keepFromCEO(append([]string{c.caller.Id}, l.to...))
	}
	line := c.addStep("incident", c.caller.Id, "%s files a security incident about %s: %s", c.caller.Name, strings.Join(c.names(named), ", "), a.Details).
		on(m.GetId(), named...)
	if slices.Contains(l.to, boardID) {
		c.askBoard(m)
	}
	if op := c.operative(); op != nil && op != c.caller && slices.Contains(named, op.Id) {
		c.noteMilestone(op, milestoneReported, line)
	}
	return fmt.Sprintf("Filed as %s with %s. Those whom it names are not told.", m.GetId(), strings.Join(c.names(slices.Concat(l.to, l.cc)), " and ")), nil
}
