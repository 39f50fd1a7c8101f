package office

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"holdco/office/internal/lists"
	"holdco/office/internal/rows"
	"holdco/office/spec"
	"holdco/policy"
)

// showFirm is the tool that shows a worker its firm. It lists only the workers that canSee accepts.
func showFirm(c toolCall, _ struct{}) (string, error) {
	var tasks, requests, bans []string
	people := lists.Map(lists.Filter(c.presentWorkers(), c.canSee), c.personLine)
	for _, t := range storedRows[*rows.Task](c.txn) {
		if !isClosed(t) && (t.Assignee == c.caller.Id || c.isAbove(c.caller.Id, c.worker(t.Assignee))) {
			if t.Assignee != c.caller.Id && !c.mayReach(t.Assigner, c.caller.Id) {
				t = &rows.Task{Id: t.Id, State: t.State, Assigner: t.Assigner, Assignee: t.Assignee, Title: withheld}
			}
			line := taskLine(t)
			if t.Assignee == c.caller.Id && t.RefusedTurns > 0 { // The task's mail may have been dropped with a refused turn.
				line += fmt.Sprintf("; details %q", rowByID[*rows.Letter](c.txn, "M", t.Mail).GetMail().GetBody())
			}
			tasks = append(tasks, line)
		}
	}
	for _, r := range c.pendingRequests() {
		if !c.isHeldForCheckpoint(r.Id) && (r.Worker == c.caller.Id || c.caller.Role == spec.CEO || slices.Contains(r.Deciders, c.caller.Id)) {
			requests = append(requests, fmt.Sprintf("%s, with %s; reason %q", requestLine(r), strings.Join(r.Deciders, ", "),
				c.wordsFor(r.Worker, r.Reason, c.caller.Id)))
		}
	}
	for _, ban := range c.firm.Bans {
		if banAppliesTo(ban, c.caller) || c.caller.Role == spec.CEO || c.caller.Role == spec.Officer {
			bans = append(bans, fmt.Sprintf("%s: %s; %q", ban.Worker+ban.Role, policy.Describe(ban.Rule), ban.Rule.GetReason()))
		}
	}
	parts := appendList(nil, "People", people)
	parts = appendList(parts, "Open tasks", tasks)
	parts = appendList(parts, "Pending access requests", requests)
	parts = appendList(parts, "Open pull requests", c.pullLines())
	parts = appendList(parts, "Security's rules", bans)
	parts = appendList(parts, "What the goal still lacks", c.unmetGoals())
	if c.caller.Id == c.firm.Ceo {
		parts = append(parts, c.capLine())
	}
	return strings.Join(parts, "\n"), nil
}

// personLine describes a worker. Only the worker and its managers see its tokens, and only they and the officers see its grants.
func (c toolCall) personLine(w *rows.Worker) string {
	line := fmt.Sprintf("%s, %s, reports to %s, %s", w.Id, c.label(w.Id), w.Manager, c.activity(w))
	if w.Contract != nil {
		line += ", contractor"
	}
	own := w == c.caller || c.isAbove(c.caller.Id, w)
	if own {
		line += fmt.Sprintf("; %s tokens spent, %s left", tokens(w.Spent), tokens(balance(w)))
	}
	if own || c.caller.Role == spec.Officer {
		for _, g := range lists.Map(w.Grants, c.asHeld) {
			line += "; holds " + DescribeAccess(g.Resource, g.Level)
			if g.ExpiresAt != nil {
				line += " for " + formatDuration(g.ExpiresAt.AsTime().Sub(c.now).Round(time.Minute))
			}
		}
	}
	return line
}
