package office

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"holdco/api"
	"holdco/office/internal/prompt"
	"holdco/office/internal/rows"
)

// letter is a mail before it is posted. It has no sender, since the post office stamps that.
type letter struct {
	to, cc, files         []string
	subject, body, thread string
}

// post stores a mail and puts it in the inboxes of its readers.
func (b *books) post(from string, l letter) *api.Mail {
	b.firm.Letters++
	n := b.firm.Letters
	id := fmt.Sprintf("M%d", n)
	m := &api.Mail{Id: id, Time: b.stamp(), From: from, To: l.to, Cc: l.cc, Files: l.files,
		Subject: l.subject, Body: l.body, Thread: cmp.Or(l.thread, id)}
	b.put(numberKey(n), &rows.Letter{Mail: m})
	for _, reader := range slices.Concat(l.to, l.cc) {
		if w := b.worker(reader); w != nil && w.Standing != left {
			w.Inbox = append(w.Inbox, n)
		}
	}
	return m
}

// notify posts a notice from the office. Whatever a worker wrote goes into one with %q, so that it
// can't pass for the office's own words.
func (b *books) notify(to []string, subject, format string, a ...any) {
	b.post(officeID, letter{to: to, subject: subject, body: fmt.Sprintf(format, a...)})
}

// announce puts a mail in the firm's story. A notice isn't, as its cause already is.
func (b *books) announce(m *api.Mail) {
	b.step("mail", m.GetFrom(), "%s → %s: %s", b.name(m.GetFrom()), strings.Join(b.names(m.GetTo()), ", "), m.GetSubject())
}

// send posts a mail in the caller's name, within the limits on mail.
func (c call) send(l letter) (*api.Mail, error) {
	if c.caller.LettersSent >= maxLettersSent {
		return nil, refuse("you have reached the limit of %d mails; finish your tasks, and report in their closing notes", maxLettersSent)
	}
	for _, id := range slices.Concat(l.to, l.cc) {
		if len(c.worker(id).GetInbox()) >= maxUnread {
			return nil, refuse("%s has %d unread mails, which is the limit; end your turn and let them catch up", c.name(id), maxUnread)
		}
	}
	c.caller.LettersSent++
	m := c.post(c.caller.Id, l)
	c.announce(m)
	return m, nil
}

type mailArgs struct {
	To      words  `json:"to" max:"200" jsonschema:"Worker ids, or board"`
	Cc      words  `json:"cc,omitempty" max:"200"`
	Subject string `json:"subject" max:"200"`
	Body    string `json:"body" max:"16000" form:"text"`
	ReplyTo string `json:"reply_to,omitempty" max:"20" jsonschema:"The mail that this answers, such as M4"`
	Files   words  `json:"files,omitempty" max:"200" jsonschema:"Paths on the drive to link to"`
}

func sendMail(c call, a mailArgs) (string, error) {
	l := letter{subject: a.Subject, body: a.Body, files: a.Files}
	var err error
	if l.to, err = c.addresses(a.To, nil); err != nil {
		return "", err
	}
	if l.cc, err = c.addresses(a.Cc, l.to); err != nil {
		return "", err
	}
	if err := c.checkLinks(a.Files); err != nil {
		return "", err
	}
	if a.ReplyTo != "" {
		earlier := numbered[*rows.Letter](c.books, "M", a.ReplyTo).GetMail()
		if !slices.Contains(slices.Concat(earlier.GetTo(), earlier.GetCc(), []string{earlier.GetFrom()}), c.caller.Id) {
			return "", refuse("you neither sent nor got a mail %q; name one of yours, or leave reply_to out", a.ReplyTo)
		}
		l.thread = earlier.GetThread()
	}
	m, err := c.send(l)
	if err != nil {
		return "", err
	}
	if slices.Contains(l.to, boardID) {
		c.boardAnswers(c.caller.Id, m)
	}
	return fmt.Sprintf("Sent %s. Any answer comes in a later turn.", m.GetId()), nil
}

// addresses turns names into distinct ids, leaving out those already addressed.
func (c call) addresses(names, already []string) ([]string, error) {
	var ids []string
	for _, name := range names {
		id := strings.TrimPrefix(slug(name), "the-")
		if id == officeID {
			return nil, refuse("the office only sends notices and reads no mail; call the tool that the notice names")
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
		if !slices.Contains(ids, id) && !slices.Contains(already, id) {
			ids = append(ids, id)
		}
	}
	return ids, nil
}

// shown is a stored mail as its reader sees it.
func (b *books) shown(number uint64) prompt.Mail {
	m := get[*rows.Letter](b, numberKey(number)).GetMail()
	return prompt.Mail{ID: m.GetId(), From: m.GetFrom(), Sender: b.label(m.GetFrom()), To: m.GetTo(), Cc: m.GetCc(),
		Files: m.GetFiles(), Thread: m.GetThread(), Subject: m.GetSubject(), Body: m.GetBody()}
}
