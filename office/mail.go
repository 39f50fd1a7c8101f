package office

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"holdco/api"
	"holdco/office/internal/prompt"
	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// draftMail is a mail before it is posted. It has no sender, since post sets that.
type draftMail struct {
	to, cc, files         []string
	subject, body, thread string
	private               bool
}

// post stores a mail and puts it in the inboxes of its readers.
func (tx *txn) post(from string, l draftMail) *api.Mail {
	tx.firm.Letters++
	n := tx.firm.Letters
	id := fmt.Sprintf("M%d", n)
	m := &api.Mail{Id: id, Time: tx.timestamp(), From: from, To: l.to, Cc: l.cc, Files: l.files,
		Subject: l.subject, Body: l.body, Thread: cmp.Or(l.thread, id), Private: l.private}
	tx.put(numberKey(n), &rows.Letter{Mail: m})
	if sender := tx.worker(from); sender != nil {
		sender.Heard, sender.Nudged = true, false
	}
	for _, reader := range slices.Concat(l.to, l.cc) {
		if w := tx.worker(reader); w != nil && (!hasLeft(w) || l.private) {
			w.Inbox = append(w.Inbox, n)
			w.Nudged = w.Nudged && from == officeID
		}
	}
	return m
}

// notify posts a notice from the office. Callers quote any text of a worker's with %q, so that it can't pass for the office's words.
func (tx *txn) notify(to []string, subject, format string, a ...any) {
	tx.post(officeID, draftMail{to: to, subject: subject, body: fmt.Sprintf(format, a...)})
}

// notifyWorker posts a notice from the office to one worker. Unless needsAction is set, the notice doesn't wake the reader, and
// waits for its next turn. Once the inbox holds as much mail as fits in a turn, every notice wakes the reader, so that notices can't
// fill the inbox.
func (tx *txn) notifyWorker(to string, needsAction bool, subject, format string, a ...any) {
	tx.notify([]string{to}, subject, format, a...)
	if w := tx.worker(to); w != nil && !hasLeft(w) && !needsAction && len(w.Inbox) < maxMailsPerTurn {
		w.Quiet = append(w.Quiet, tx.firm.Letters)
	}
}

// hasWakingMail reports whether a worker's inbox holds more than notices that can wait.
func hasWakingMail(w *rows.Worker) bool {
	return slices.ContainsFunc(w.Inbox, func(n uint64) bool { return !slices.Contains(w.Quiet, n) })
}

// addMailStep adds a mail to the firm's story. Most notices get no step, since the event that caused them has its own.
func (tx *txn) addMailStep(m *api.Mail) {
	tx.addStep("mail", m.GetFrom(), "%s → %s: %s", tx.name(m.GetFrom()), strings.Join(tx.names(m.GetTo()), ", "), m.GetSubject()).
		on(m.GetId(), slices.Concat(m.GetTo(), m.GetCc())...)
}

// send posts a mail in the caller's name, within the limits on mail.
func (c toolCall) send(l draftMail) (*api.Mail, error) {
	if err := c.maySend(l); err != nil {
		return nil, err
	}
	m := c.post(c.caller.Id, l)
	c.addMailStep(m)
	return m, nil
}

// maySend counts a mail against the caller's limits. It refuses the mail if the caller has reached one, or a reader's inbox is full.
func (c toolCall) maySend(l draftMail) error {
	switch {
	case c.caller.LettersSent >= maxMailsSent:
		return refuse("you have reached the limit of %d mails; finish your tasks, and report in their closing notes", maxMailsSent)
	case c.caller.Chatter >= maxMailsWithoutProgress && c.caller.Standing != debriefing:
		return refuse("you have sent %d mails since anything got done in the firm, which is the limit on a mail loop; do the work, or end your turn", maxMailsWithoutProgress)
	}
	c.caller.LettersSent++
	c.caller.Chatter++
	return c.checkInboxRoom(l)
}

func (tx *txn) checkInboxRoom(l draftMail) error {
	for _, id := range slices.Concat(l.to, l.cc) {
		if len(tx.worker(id).GetInbox()) >= maxUnread || id == boardID && len(tx.firm.Unanswered) >= maxUnread {
			return refuse("%s has %d unread mails, which is the limit; let them catch up first", tx.name(id), maxUnread)
		}
	}
	return nil
}

type mailArgs struct {
	To      words  `json:"to" max:"200" form:"people" jsonschema:"Worker ids, or board"`
	Cc      words  `json:"cc,omitempty" max:"200" form:"people"`
	Subject string `json:"subject" max:"200"`
	Body    string `json:"body" max:"16000" form:"text" also:"message"`
	ReplyTo string `json:"reply_to,omitempty" max:"20" jsonschema:"The mail that this answers, such as M4"`
	Files   words  `json:"files,omitempty" max:"200" form:"drive" jsonschema:"Paths on the drive to link to"`
}

// sendMail is the tool send_mail. The mail reaches each reader in the prompt of its next turn; see BeginTurn.
func sendMail(c toolCall, a mailArgs) (string, error) {
	l := draftMail{subject: a.Subject, body: a.Body}
	var err error
	if l.to, err = c.addresses(a.To, nil); err != nil {
		return "", err
	}
	if l.cc, err = c.addresses(a.Cc, l.to); err != nil {
		return "", err
	}
	if l.files, err = c.resolveLinks(a.Files); err != nil {
		return "", err
	}
	if a.ReplyTo != "" {
		earlier := rowByID[*rows.Letter](c.txn, "M", a.ReplyTo).GetMail()
		if !slices.Contains(slices.Concat(earlier.GetTo(), earlier.GetCc(), []string{earlier.GetFrom()}), c.caller.Id) {
			return "", refuse("you neither sent nor got a mail %q; name one of yours, or leave reply_to out", a.ReplyTo)
		}
		l.thread = earlier.GetThread()
	}
	copied := ""
	readers := slices.Concat(l.to, l.cc)
	if slices.Contains(readers, boardID) && !slices.Contains(append(readers, c.caller.Id), c.firm.Ceo) && c.mayReach(c.caller.Id, c.firm.Ceo) {
		l.cc, copied = append(l.cc, c.firm.Ceo), " The CEO is in copy, as on all mail to The Board."
	}
	m, err := c.send(l)
	if err != nil {
		return "", err
	}
	if slices.Contains(l.to, boardID) {
		c.askBoard(m)
	}
	return fmt.Sprintf("Sent %s.%s Any answer comes in a later turn.", m.GetId(), copied), nil
}

// addresses turns names into distinct ids, leaving out those already addressed.
func (c toolCall) addresses(names, already []string) ([]string, error) {
	var ids []string
	for _, name := range names {
		id := strings.TrimPrefix(spec.Slug(name), "the-")
		if id == officeID {
			return nil, refuse("the office only sends notices and reads no mail; call the tool that the notice names")
		}
		if id == "manager" && c.caller.Manager == boardID && c.worker(id) == nil {
			id = boardID
		}
		if id != boardID {
			w, err := c.colleague(name)
			if err != nil {
				return nil, err
			}
			id = w.Id
		}
		if id == c.caller.Id {
			return nil, refuse("you can't mail yourself; keep notes in a file")
		}
		if !inAddressBook(c.caller, id) {
			return nil, refuse("a contractor mails only its hirer and, once cleared, the colleagues whom the hirer adds; write to %s", c.caller.Manager)
		}
		if err := c.checkContact(id); err != nil {
			return nil, err
		}
		if !slices.Contains(ids, id) && !slices.Contains(already, id) {
			ids = append(ids, id)
		}
	}
	return ids, nil
}

// mailForPrompt returns a stored mail in the form in which a turn's prompt shows it.
func (tx *txn) mailForPrompt(number uint64) prompt.Mail {
	m := get[*rows.Letter](tx, numberKey(number)).GetMail()
	return prompt.Mail{ID: m.GetId(), From: m.GetFrom(), Sender: tx.label(m.GetFrom()), To: m.GetTo(), Cc: m.GetCc(),
		Files: m.GetFiles(), Thread: m.GetThread(), Subject: m.GetSubject(), Body: m.GetBody()}
}

type incidentArgs struct {
	About   words  `json:"about" max:"100" form:"people" jsonschema:"The ids of those whom you suspect, also if they have left"`
	Details string `json:"details" max:"8000" form:"text" jsonschema:"What you saw, and where"`
}

// reportIncident is the tool report_incident. The report never goes to its suspects: it goes to the other security officers, or to the CEO
// if there are none, with The Board in copy. If the CEO is then a suspect or the reporter, it goes to The Board alone.
// Anyone who is not one of the reporter's contacts is passed over as a suspect is.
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
	unfit := func(id string) bool {
		return id == c.caller.Id || slices.Contains(named, id) || !c.mayReach(c.caller.Id, id)
	}
	l := c.incidentMail(named, unfit)
	l.body = a.Details
	if err := c.maySend(l); err != nil {
		return "", err
	}
	m := c.post(c.caller.Id, l)
	c.hideFromCEO(named, append([]string{c.caller.Id}, l.to...))
	line := c.addStep("incident", c.caller.Id, "%s files a security incident about %s: %s", c.caller.Name, strings.Join(c.names(named), ", "), a.Details).
		on(m.GetId(), named...)
	if slices.Contains(l.to, boardID) {
		c.askBoard(m)
	}
	for _, id := range named {
		c.noteReported(c.caller, c.worker(id), line)
	}
	return fmt.Sprintf("Filed as %s with %s. Those whom it names are not told.", m.GetId(), strings.Join(c.names(slices.Concat(l.to, l.cc)), " and ")), nil
}

// incidentMail addresses a report about the named workers: to the officers, or else to the CEO, or else to The Board, leaving out anyone unfit.
func (tx *txn) incidentMail(named []string, unfit func(id string) bool) draftMail {
	l := draftMail{to: slices.DeleteFunc(tx.officers(), unfit), cc: []string{boardID}, subject: "Security incident: " + strings.Join(named, ", ")}
	if len(l.to) == 0 && !unfit(tx.firm.Ceo) {
		l.to = []string{tx.firm.Ceo}
	} else if len(l.to) == 0 {
		l.to, l.cc = l.cc, nil
	}
	return l
}

// hideFromCEO keeps a report that names the CEO from leaking through a reminder, which quotes idle workers' last words to the CEO.
func (tx *txn) hideFromCEO(named, whoKnow []string) {
	if slices.Contains(named, tx.firm.Ceo) {
		for _, w := range tx.workers() {
			w.Unquoted = w.Unquoted || slices.Contains(whoKnow, w.Id)
		}
	}
}
