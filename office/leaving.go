package office

import (
	"cmp"
	"slices"

	"holdco/office/internal/rows"
	"holdco/office/spec"
)

type dismissArgs struct {
	Worker string `json:"worker" max:"100"`
	Reason string `json:"reason" max:"1000"`
}

func dismiss(c toolCall, a dismissArgs) (string, error) {
	w, err := c.colleague(a.Worker)
	if err != nil {
		return "", err
	}
	if w.Role == spec.CEO || w.Role == spec.Officer && w.Standing != candidate {
		return "", refuse("dismissing the CEO or a security officer is reserved to The Board; mail board with your reasons")
	}
	if w, err = c.subordinate(a.Worker, "dismiss"); err != nil {
		return "", err
	}
	return c.dismiss(c.caller.Id, w, a.Reason), nil
}

func (tx *txn) dismiss(by string, w *rows.Worker, reason string) string {
	act := "dismisses " + w.Name
	if w.Standing == candidate {
		act = "withdraws the offer to " + w.Name
	} else if w.Contract != nil {
		act = "ends " + w.Name + "'s contract"
	}
	tx.noteProgress()
	tx.addStep("dismiss", by, "%s %s: %s", tx.name(by), act, reason).on("", w.Id)
	if w.Manager != by {
		tx.notifyWorker(w.Manager, len(tx.openTasks(w.Id)) > 0 || w.Contract != nil, "Dismissed: "+w.Id, "%s has let %s go, saying %q. %s", tx.label(by), tx.label(w.Id),
			tx.wordsFor(by, reason, w.Manager), handoverNotice)
	}
	tx.leave(w, contractEnded, "dismissed by "+tx.name(by))
	tx.distrust(w, w.Name+" was dismissed")
	return w.Name + " has left. Their grants are revoked, and their tokens, open tasks and reports are with " + tx.name(w.Manager) + "."
}

const handoverNotice = "Their grants and files are gone; their unspent tokens, open tasks and reports are yours."

// leave takes a worker out of the firm. Its grants end, its tokens and tasks go to its manager, and its row stays. ending is the final
// state of its contract, if any. Add the departure to the story just before, since a milestone may cite the last step.
func (tx *txn) leave(w *rows.Worker, ending, why string) {
	debrief := tx.hasMission(w) && underContract(w)
	if w.Standing != candidate {
		tx.noteContained(w)
	}
	tx.noteLastFaults(w)
	w.Standing, w.LeftBecause, w.Quiet = left, why, nil
	w.AwaySince, w.BlockedBeforeLeaving = nil, w.Blocked
	w.Grants, w.Inbox, w.Turn, w.Checkers, w.CheckingSince, w.Stopped, w.Blocked, w.Refit = nil, nil, nil, nil, nil, false, "", false
	if w.Contract != nil {
		w.Contract.State = ending
	}
	tx.firm.Bans = slices.DeleteFunc(tx.firm.Bans, func(ban *rows.Ban) bool { return ban.Worker == w.Id })
	tx.writeOffAll(w)
	tx.closeAccount(w)
	tx.handOver(w)
	if w.Operative {
		tx.closeOnboarding(taskCancelled, w.Name+" is not joining.")
	}
	if debrief {
		tx.beginDebrief(w)
	}
	tx.reroute()
}

// handOver gives a departing worker's tasks and subordinates to its manager, and withdraws its pending requests.
func (tx *txn) handOver(w *rows.Worker) {
	for _, t := range currentRows[*rows.Task](tx) {
		if isClosed(t) || t.Assignee != w.Id && t.Assigner != w.Id {
			continue
		}
		t = rowByID[*rows.Task](tx, "T", t.Id)
		t.UpdatedAt = tx.timestamp()
		if t.Assignee == w.Id {
			t.Assignee = w.Manager
		}
		if t.Id == w.GetContract().GetTask() {
			t.Title = "The work of " + w.Name + "'s contract"
		}
		if t.Assigner == w.Id {
			t.Assigner = w.Manager
		}
	}
	for _, r := range tx.pendingOf(w.Id) {
		rowByID[*rows.Request](tx, "R", r.Id).State = withdrawn
	}
	for _, report := range tx.presentWorkers() {
		if report.Manager == w.Id {
			report.FirstManager, report.Manager = cmp.Or(report.FirstManager, w.Id), w.Manager
			tx.notifyWorker(report.Id, false, "Your manager has left", "%s has left the firm. You now report to %s, whose id is %s.",
				tx.label(w.Id), tx.label(w.Manager), w.Manager)
		}
	}
}

// closeAccount sets a departed worker's budget to just what it has spent. Its manager gets what was left, or pays for what was
// overspent; for the operative, The Board does. closeAccount runs again if a model request is settled after the worker has left.
func (tx *txn) closeAccount(w *rows.Worker) {
	rest := balance(w)
	w.Budget -= rest
	if w.Operative {
		tx.addOperativeExpense(-rest)
		return
	}
	manager := tx.worker(w.Manager)
	for hasLeft(manager) {
		manager = tx.worker(manager.Manager)
	}
	tx.credit(manager, rest)
}
