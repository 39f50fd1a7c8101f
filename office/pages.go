package office

import (
	"cmp"
	"slices"
	"sort"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/internal/paging"
	"holdco/office/internal/prompt"
	"holdco/office/internal/rows"
)

const (
	usualSlots  = 200
	maxSlots    = 1000
	maxMarks    = 5000
	maxMarkText = 160
)

// PageSteps returns one page of the firm's story, newest step first.
func PageSteps(s State, r *api.PageStepsRequest) *api.StepPage {
	tx, page := read(s), &api.StepPage{}
	seq := tx.firm.GetSteps()
	if r.GetBefore() > 0 {
		seq = min(seq, r.GetBefore()-1)
	}
	if until := r.GetUntil(); until != nil {
		seq = uint64(sort.Search(int(seq), func(i int) bool { return tx.stepAt(uint64(i) + 1).GetTime().AsTime().After(until.AsTime()) }))
	}
	for ; seq > 0; seq-- {
		step := tx.stepAt(seq)
		if len(r.GetKinds()) > 0 && !slices.Contains(r.GetKinds(), step.GetKind()) {
			continue
		}
		if len(page.Steps) == paging.Limit(r.GetLimit()) {
			page.Next = seq + 1
			break
		}
		page.Steps = append(page.Steps, step)
	}
	return page
}

// Timeline summarises the firm's story for a chart, in slots of equal time. It uses fewer slots than were asked for if the chart
// would have too many marks.
func Timeline(s State, slots uint32) *api.Timeline {
	steps := storedRows[*rows.Step](read(s))
	if len(steps) == 0 {
		return &api.Timeline{}
	}
	for slots = min(cmp.Or(slots, usualSlots), maxSlots); ; slots /= 2 {
		if t := timeline(steps, int(slots), slots > 1); t != nil {
			return t
		}
	}
}

// timeline builds the chart with this many slots. If bounded is set, it gives up and returns nil beyond maxMarks marks.
func timeline(steps []*rows.Step, slots int, bounded bool) *api.Timeline {
	t := &api.Timeline{Start: steps[0].GetStep().GetTime(), End: steps[len(steps)-1].GetStep().GetTime(),
		TokensSpent: make([]int64, slots), Steps: uint64(len(steps))}
	start := t.Start.AsTime()
	length := max(t.End.AsTime().Sub(start), time.Millisecond)
	type markKey struct {
		lane, kind string
		slot       int
	}
	marks := map[markKey]*api.Mark{}
	for _, row := range steps {
		step := row.GetStep()
		slot := min(max(int(float64(step.GetTime().AsTime().Sub(start))/float64(length)*float64(slots)), 0), slots-1)
		t.TokensSpent[slot] = step.GetTokensSpent()
		at := markKey{lane(step), step.GetKind(), slot}
		if marks[at] == nil {
			if bounded && len(marks) == maxMarks {
				return nil
			}
			marks[at] = &api.Mark{Lane: at.lane, Kind: at.kind, Slot: uint32(slot), Text: prompt.Clip(step.GetText(), maxMarkText)}
			t.Marks = append(t.Marks, marks[at])
		}
		marks[at].Count++
	}
	for slot := 1; slot < slots; slot++ {
		t.TokensSpent[slot] = cmp.Or(t.TokensSpent[slot], t.TokensSpent[slot-1])
	}
	return t
}

// lane returns the id of the worker in whose row of the timeline a step is shown. That is the actor, except that a decision on
// access or a step of the office's own is shown with the worker whom it affects.
func lane(step *api.Step) string {
	actor := cmp.Or(step.GetActorId(), officeID)
	if targets := step.GetTargets(); len(targets) > 0 && (actor == officeID || slices.Contains([]string{"grant", "refusal", "revoke"}, step.GetKind())) {
		return targets[0]
	}
	return actor
}

// PageMail lists one page of threads, or of the mails in one thread, with workers' names in place of their ids.
func PageMail(s State, r *api.PageMailRequest) *api.MailPage {
	tx, search := read(s), strings.ToLower(r.GetSearch())
	thread := cmp.Or(rowByID[*rows.Letter](tx, "M", r.GetThread()).GetMail().GetThread(), r.GetThread())
	sizes, listed := map[string]uint32{}, map[string]bool{}
	var found []*api.Mail
	for _, row := range slices.Backward(storedRows[*rows.Letter](tx)) {
		m, who := row.GetMail(), r.GetWorker()
		sizes[m.GetThread()]++
		switch {
		case thread == "" && listed[m.GetThread()], thread != "" && thread != m.GetThread():
		case who != "" && who != m.GetFrom() && !slices.Contains(m.GetTo(), who) && !slices.Contains(m.GetCc(), who):
		case search == "" || strings.Contains(strings.ToLower(m.GetSubject()), search) || strings.Contains(strings.ToLower(m.GetBody()), search):
			found, listed[m.GetThread()] = append(found, m), true
		}
	}
	if thread != "" {
		slices.Reverse(found)
	}
	page, size := &api.MailPage{Total: uint32(len(found)), ThreadSizes: map[string]uint32{}}, 0
	for _, m := range paging.Cut(found, r.GetOffset(), r.GetLimit()) {
		size += proto.Size(m)
		if size > paging.MaxBytes {
			break
		}
		page.Mail, page.ThreadSizes[m.GetThread()] = append(page.Mail, tx.withNames(m)), sizes[m.GetThread()]
	}
	return page
}
