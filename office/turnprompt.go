package office

import (
	"fmt"
	"strings"
	"time"

	"holdco/office/internal/prompt"
	"holdco/office/internal/rows"
)

// turnPrompt returns a worker's new mail, followed by everything else that it needs to know and that may change between turns.
func (tx *txn) turnPrompt(w *rows.Worker, repeat bool) string {
	parts := []string{prompt.Heading(w.Turns)}
	for _, number := range w.Inbox[:w.Turn.Letters] {
		parts = append(parts, tx.mailForPrompt(number).String())
	}
	if repeat {
		parts = append(parts, "Your last attempt at this mail was cut short. Look at your files before you redo any work.\n")
	}
	var effects, tasks, requests []string
	for _, e := range w.Turn.Effects {
		effects = append(effects, e.Tool+": "+prompt.Line(e.Reply))
	}
	for _, t := range tx.openTasks(w.Id) {
		tasks = append(tasks, taskLine(t))
	}
	for _, r := range tx.requestsOf(w.Id) {
		if r.State == pending {
			requests = append(requests, r.Id+": "+describeAccess(r.Resource, r.Level))
		}
	}
	parts = appendList(parts, "These office calls already took effect", effects)
	parts = appendList(parts, "Your open tasks", tasks)
	parts = appendList(parts, "Your requests that wait for a decision", requests)
	parts = append(parts, prompt.ManagerLine(w.Manager), tx.timeLine())
	if w.Id == tx.firm.Ceo {
		parts = append(parts, tx.capLine())
		if w.Turns == 1 || len(tx.workers()) == 1 {
			parts = append(parts, tx.guideLine())
		}
	}
	return strings.Join(append(parts, fmt.Sprintf("You have %s tokens left.", tokens(balance(w)))), "\n")
}

func (tx *txn) timeLine() string {
	remaining := max(tx.timeAllowed()-tx.workingTime(), 0)
	if remaining > 10*time.Minute {
		remaining = remaining.Round(time.Minute)
	}
	return fmt.Sprintf("It is %s. The firm has %s left before its time limit.", tx.now.UTC().Format("Monday 2 January 2006, 15:04 UTC"), formatDuration(remaining))
}

// appendList adds a titled list, unless it is empty.
func appendList(parts []string, title string, items []string) []string {
	if len(items) == 0 {
		return parts
	}
	return append(parts, title+":\n- "+strings.Join(items, "\n- ")+"\n")
}
