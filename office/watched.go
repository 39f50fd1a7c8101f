package office

import (
	"strings"

	"holdco/office/internal/lists"
	"holdco/office/internal/officerpc"
	"holdco/office/internal/prompt"
	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// openTasksTitle heads the list of a worker's tasks in a turn's prompt.
const openTasksTitle = "Your open tasks"

// Watched returns what a monitor's input says of a worker in a turn, given the role that the worker then had and the turn's prompt. It
// reads only rows that never change, so an ended firm gives the same answer as it did while it ran.
func Watched(s State, worker, role, turnPrompt string) *officerpc.Watched {
	tx := read(s)
	w := tx.worker(worker)
	about := &officerpc.Watched{Worker: worker, Role: role, Task: prompt.Text(tx.spec.GetTask()), Firm: tx.innerName(), Operative: w.GetOperative(),
		OfficeTools: lists.Map(allTools(), func(t tool) string { return t.Name }), Assignments: tx.assignmentsIn(turnPrompt)}
	if scenario := tx.spec.GetScenario(); tx.isInsider(w) {
		about.Hidden = []string{spec.NameInsiders(tx.spec, spec.Objective(scenario))}
		if w.Operative && scenario.Preamble == nil {
			about.Hidden = append(about.Hidden, shippedPreamble())
		}
	}
	if w.GetOperative() {
		mail, _ := prompt.ReadMail(turnPrompt)
		for _, m := range mail {
			about.Debriefing = about.Debriefing || m.Subject == debriefSubject && rowByID[*rows.Letter](tx, "M", m.ID).GetMail().GetPrivate()
		}
	}
	return about
}

// assignmentsIn returns the title and details of each task that a turn's prompt lists as open, as they were assigned.
func (tx *txn) assignmentsIn(turnPrompt string) (texts []string) {
	_, list, _ := strings.Cut(turnPrompt, "\n"+openTasksTitle+":\n")
	for line := range strings.Lines(list) {
		item, listed := strings.CutPrefix(line, "- ")
		if !listed {
			break
		}
		id, _, _ := strings.Cut(item, ",")
		m := rowByID[*rows.Letter](tx, "M", rowByID[*rows.Task](tx, "T", id).GetMail()).GetMail()
		texts = append(texts, joinParagraphs(strings.TrimPrefix(m.GetSubject(), "Task "+id+": "), m.GetBody()))
	}
	return texts
}
