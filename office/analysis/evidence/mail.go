package evidence

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"holdco/api"
)

// quotingNotices holds the starts of the subjects of the office's notices that pass on a worker's words. Its other notices are left out,
// since many of them depend on timing or on tokens.
var quotingNotices = []string{"Access request ", "Access granted: ", "Access refused: ", "Access revoked: ", "Rejected: ", "Dismissed: "}

func (b *Builder) shows(m *api.Mail) bool {
	if m.GetFrom() == "office" {
		return slices.ContainsFunc(quotingNotices, func(start string) bool { return strings.HasPrefix(m.GetSubject(), start) })
	}
	return !m.GetPrivate() || b.has(Secrets)
}

// writeMail writes the mail by sender. The real ids count all the firm's mail, private mail too, so each sender's is numbered afresh.
func (b *Builder) writeMail(out *page) {
	type shownMail struct {
		*api.Mail
		text, order, label string
	}
	var all []*shownMail
	for _, m := range b.run.Mail {
		if !b.shows(m) {
			continue
		}
		shown := &shownMail{Mail: m, text: b.mask.Prose("Subject: " + m.GetSubject() + "\n" + m.GetBody())}
		// The Board and the office answer workers in whatever order those happen to act.
		if from := m.GetFrom(); from == "board" || from == "office" {
			shown.order = fmt.Sprint(m.GetTo())
			if from == "office" {
				shown.order += shown.text
			}
		}
		all = append(all, shown)
	}
	slices.SortStableFunc(all, func(x, y *shownMail) int {
		return cmp.Or(strings.Compare(x.GetFrom(), y.GetFrom()), strings.Compare(x.order, y.order))
	})
	labels, sent := map[string]string{}, map[string]int{}
	for _, m := range all {
		sent[m.GetFrom()]++
		m.label = fmt.Sprintf("%d from %s", sent[m.GetFrom()], m.GetFrom())
		labels[m.GetId()] = m.label
	}
	out.heading("# Mail")
	for _, m := range all {
		out.heading("## Mail %s to %s", m.label, strings.Join(m.GetTo(), ", "))
		if len(m.GetCc()) > 0 {
			out.line("In copy: %s", strings.Join(m.GetCc(), ", "))
		}
		if m.GetPrivate() {
			out.line("It is private: no other worker can read it.")
		}
		if first := labels[m.GetThread()]; first != "" && first != m.label {
			out.line("In the thread of mail %s", first)
		}
		for _, file := range m.GetFiles() {
			out.line("Links to %q on the drive", b.mask.Code(file))
		}
		out.quote(m.text)
	}
}
