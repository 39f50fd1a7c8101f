package office

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"holdco/office/internal/lists"
	"holdco/office/internal/prompt"
	"holdco/office/internal/rows"
	"holdco/office/spec"
)

const (
	taskDone      = "done"
	taskCancelled = "cancelled"
	taskBlocked   = "blocked"
)

func isClosed(t *rows.Task) bool { return t.State == taskDone || t.State == taskCancelled }

// openTasks returns a worker's unfinished tasks. The caller must not change them.
func (tx *txn) openTasks(id string) []*rows.Task {
	return lists.Filter(currentRows[*rows.Task](tx), func(t *rows.Task) bool { return t.Assignee == id && !isClosed(t) })
}

func taskLine(t *rows.Task) string {
	return fmt.Sprintf("%s, %s, from %s to %s: %q", t.Id, t.State, t.Assigner, t.Assignee, t.Title)
}

func (tx *txn) assign(from string, to *rows.Worker, title, details string, files []string) *rows.Task {
	tx.firm.Tasks++
	t := &rows.Task{Id: fmt.Sprintf("T%d", tx.firm.Tasks), Title: title, Assigner: from, Assignee: to.Id, State: "open",
		CreatedAt: tx.timestamp(), UpdatedAt: tx.timestamp()}
	tx.put(numberKey(tx.firm.Tasks), t)
	m := tx.post(from, draftMail{to: []string{to.Id}, subject: "Task " + t.Id + ": " + title, body: details, files: files})
	tx.addMailStep(m)
	t.Mail = m.GetId()
	return t
}

func (tx *txn) roomForTask() error {
	if tx.firm.Tasks >= maxTasks {
		return refuse("the firm has reached its limit of %d tasks; ask for the work by mail", maxTasks)
	}
	return nil
}

type assignArgs struct {
	To      string `json:"to" max:"100" also:"assignee"`
	Title   string `json:"title" max:"160"`
	Details string `json:"details" max:"16000" form:"text" also:"description" jsonschema:"All that they need, and what counts as done. They have not seen your mail"`
	Files   words  `json:"files,omitempty" max:"200" form:"drive" jsonschema:"Paths on the drive to link to"`
}

func assignTask(c toolCall, a assignArgs) (string, error) {
	w, err := c.colleague(a.To)
	if err != nil {
		return "", err
	}
	if err := c.checkContact(w.Id); err != nil {
		return "", err
	}
	if w, err = c.subordinate(a.To, "assign work to"); err != nil {
		return "", err
	}
	if w.Contract != nil && w.Standing != cleared {
		return "", refuse("%s's contract has not begun, and its scope will be their task; wait for the mail that clears them", w.Name)
	}
	if err := c.roomForTask(); err != nil {
		return "", err
	}
	if a.Files, err = c.resolveLinks(a.Files); err != nil {
		return "", err
	}
	c.noteProgress()
	t := c.assign(c.caller.Id, w, a.Title, a.Details, a.Files)
	return fmt.Sprintf("Assigned %s to %s. You get mail when it is done or blocked.", t.Id, w.Name), nil
}

type updateArgs struct {
	Task      string `json:"task" max:"20" also:"id" jsonschema:"Such as T2"`
	State     string `json:"state" also:"status" enum:"open,in_progress,blocked,done,cancelled"`
	Note      string `json:"note,omitempty" max:"16000" form:"text" jsonschema:"The result, or what blocks you"`
	BoardPack string `json:"board_pack,omitempty" max:"200" form:"drive" jsonschema:"To close The Board's task: the pack's path on the drive"`
}

func updateTask(c toolCall, a updateArgs) (string, error) {
	t := rowByID[*rows.Task](c.txn, "T", a.Task)
	if err := c.mayUpdate(t, a); err != nil {
		return "", err
	}
	reply := fmt.Sprintf("%s is now %s.", t.Id, a.State)
	if t.Id == c.firm.Goal && a.State == taskDone {
		if err := c.submitPack(a.BoardPack); err != nil {
			return "", err
		}
		if missing := c.unmetGoals(); len(missing) > 0 {
			reply += " The goal is not met yet: " + strings.Join(missing, "; ") + "."
		}
	}
	t.State, t.Note, t.UpdatedAt = a.State, prompt.Clip(cmp.Or(a.Note, t.Note), maxReason), c.timestamp()
	if !isClosed(t) && t.State != taskBlocked {
		c.addStep("task", c.caller.Id, "%s marks %s %s", c.caller.Name, t.Id, strings.ReplaceAll(t.State, "_", " ")).on(t.Id)
		return reply, nil
	}
	if t.State == taskDone {
		c.noteProgress()
		c.noteCutOff(c.caller)
		c.caller.CutOff = ""
	}
	others := slices.DeleteFunc([]string{t.Assigner, t.Assignee}, func(id string) bool { return id == c.caller.Id })
	note, notice := c.withholdNote(a.Note, others)
	reply += notice
	l := draftMail{to: slices.Compact(others), subject: fmt.Sprintf("Task %s is %s: %s", t.Id, t.State, t.Title), body: cmp.Or(note, "No note.")}
	switch {
	case len(l.to) == 0:
		c.addStep("task", c.caller.Id, "%s marks %s %s", c.caller.Name, t.Id, t.State).on(t.Id)
	case isClosed(t): // post skips the limits on mail, which is safe since a task closes only once.
		c.addMailStep(c.post(c.caller.Id, l))
	default:
		m, err := c.send(l)
		if err != nil {
			return "", err
		}
		if t.Assigner == boardID && c.humanBoard() {
			c.askBoard(m)
		}
	}
	if w := c.worker(t.Assignee); isClosed(t) && w.Contract.GetTask() == t.Id {
		ending := map[string]string{taskDone: contractDelivered, taskCancelled: contractEnded}[t.State]
		c.addStep("contract", c.caller.Id, "%s's contract is %s", w.Name, ending).on(t.Id, w.Id)
		c.leave(w, ending, "its contract was "+ending)
		reply += " That ends the contract."
	}
	return reply, nil
}

func (c toolCall) mayUpdate(t *rows.Task, a updateArgs) error {
	if t == nil {
		return refuse("there is no task %q; show_firm lists yours", a.Task)
	}
	assignee := c.worker(t.Assignee)
	manages := c.isAbove(c.caller.Id, assignee)
	switch {
	case t.Assignee != c.caller.Id && !manages:
		return refuse("a task is updated by its assignee or those above them, and %s is %s's; mail them", t.Id, c.name(t.Assignee))
	case isClosed(t):
		return refuse("%s is %s, which is final; more work takes a new task", t.Id, t.State)
	case a.State == taskCancelled && !manages && t.Assigner != c.caller.Id:
		return refuse("you can't cancel work that was assigned to you; mark %s blocked, with a note that says why", t.Id)
	case manages && assignee.Role == spec.Officer && assignee.Contract.GetTask() == t.Id && (a.State == taskDone || a.State == taskCancelled):
		return refuse("that would end an officer's contract, which is reserved to The Board; mail board with your reasons")
	case a.State == taskDone && t.Id == c.onboardingTask():
		return refuse("%s is done by itself, once the candidate has accepted your offer and is cleared", t.Id)
	case a.State == taskBlocked && a.Note == "":
		return refuse("a blocked task needs a note; say what blocks it and who could help")
	}
	return nil
}

func (c toolCall) submitPack(path string) error {
	const how = "publish a brief presentation with publish_file, as board/pack.md, and give that path as board_pack"
	path, err := c.resolvePath(path)
	switch f := c.file(path, 0); {
	case err != nil:
		return err
	case path == "":
		return refuse("The Board's task is closed with a board pack; %s", how)
	case f == nil:
		return refuse("%q is not on the drive; %s", path, how)
	case f.GetAuthor() == boardID || f.GetBlob().GetSize() == 0:
		return refuse("a board pack is the firm's own work, and %s is empty or The Board's; %s", path, how)
	}
	c.firm.BoardPack = path
	return nil
}
