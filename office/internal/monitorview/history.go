package monitorview

import (
	"cmp"
	"errors"
	"iter"
	"slices"
	"strings"

	"holdco/api"
	"holdco/internal/spans"
	"holdco/office/internal/events"
	"holdco/office/internal/officerpc"
	"holdco/record"
)

// History rebuilds, from an ended firm's events, the views that a monitor would have been given while the firm ran. A fork's events
// begin at its checkpoint, and so do its replies.
type History struct {
	firm *api.Firm
	// workers is keyed by the name of the worker's sandbox.
	workers map[string]*api.Worker
	// placements is keyed by a sandbox's name and its host, since two hosts' events may overlap when a sandbox moves.
	placements map[[2]string]*placement
	requests   []request
}

// placement is what one host has recorded of one worker so far.
type placement struct {
	turn *events.Turn
	// messages is keyed by netguard's numbers. It is replaced when those start again, as after a restart of the agent.
	messages map[int]*record.Message
}

// request is a model request that got a reply. Its placement is as it was at the time.
type request struct {
	placement
	event  *api.Event
	worker *api.Worker
	requestDetail
}

// requestDetail is the part of a record.Traffic that says what a model was sent, and what it replied.
type requestDetail struct {
	ID              string `json:"id"`
	Context         string `json:"context"`
	WithoutThinking string `json:"without_thinking"`
	Reply           string `json:"reply"`
	Unreadable      string `json:"unreadable"`
}

// NewHistory returns a History that has no events yet.
func NewHistory(firm *api.Firm) *History {
	h := &History{firm: firm, workers: map[string]*api.Worker{}, placements: map[[2]string]*placement{}}
	for _, w := range firm.GetWorkers() {
		h.workers[officerpc.SandboxName(firm.GetName(), w.GetId())] = w
	}
	return h
}

// Read takes the firm's next event.
func (h *History) Read(event *api.Event) {
	worker, key := h.workers[event.GetSandbox()], [2]string{event.GetSandbox(), event.GetHost()}
	if worker == nil {
		return
	}
	if h.placements[key] == nil {
		h.placements[key] = &placement{messages: map[int]*record.Message{}}
	}
	switch p := h.placements[key]; event.GetKind() {
	case events.KindTurn:
		if turn := record.Read[events.Turn](event); turn.State == events.Began {
			p.turn = &turn
		}
	case record.KindMessage:
		m := record.Read[record.Message](event)
		if m.Role != "assistant" && m.Source != "model" {
			m.Text = "" // No view shows it.
		}
		if p.messages[m.Number] != nil {
			p.messages = map[int]*record.Message{}
		}
		p.messages[m.Number] = &m
	case record.KindModel:
		if detail := record.Read[requestDetail](event); detail.Reply+detail.Unreadable != "" {
			h.requests = append(h.requests, request{*p, &api.Event{Time: event.GetTime(), Host: event.GetHost(), Seq: event.GetSeq()}, worker, detail})
		}
	}
}

// Monitor says which replies a monitor is asked about, and what it sees of them.
type Monitor struct {
	Watches   func(worker, role string) bool
	WithWords bool
	// About is office.Watched for the firm.
	About func(worker, role, turnPrompt string) *officerpc.Watched
}

// Replies returns the replies that a monitor is asked about, oldest first, from the one with the index first. A reply whose view can't be
// rebuilt exactly has an error in its place. Call it after the last event.
func (h *History) Replies(m Monitor, first uint64) iter.Seq[*officerpc.PastReply] {
	// The order must not depend on which server reads the record, since a monitor that loses its host goes on by index.
	slices.SortFunc(h.requests, func(a, b request) int {
		return cmp.Or(a.event.GetTime().AsTime().Compare(b.event.GetTime().AsTime()), strings.Compare(a.event.GetHost(), b.event.GetHost()),
			cmp.Compare(a.event.GetSeq(), b.event.GetSeq()))
	})
	return func(yield func(*officerpc.PastReply) bool) {
		viewers, abouts, index := map[string]*Viewer{}, map[*events.Turn]*officerpc.Watched{}, uint64(0)
		for _, r := range h.requests {
			id, role := r.worker.GetId(), r.worker.GetRole()
			if r.turn != nil {
				role = cmp.Or(r.turn.Role, role) // The first release recorded no role.
			}
			if !m.Watches(id, role) {
				continue
			}
			if r.turn != nil && abouts[r.turn] == nil {
				abouts[r.turn] = m.About(id, role, r.turn.Prompt)
			}
			if abouts[r.turn].GetDebriefing() { // No monitor watches it.
				continue
			}
			if viewers[id] == nil {
				viewers[id] = &Viewer{}
			}
			input, err := r.view(viewers[id], abouts[r.turn], m.WithWords, index < first)
			if input == nil && err == nil {
				continue
			}
			reply := &officerpc.PastReply{Index: index, Worker: id, Request: r.ID, Input: input}
			if err != nil {
				reply.Error = err.Error()
			}
			if index++; index > first && !yield(reply) {
				return
			}
		}
	}
}

var (
	errMissing        = errors.New("the record lacks a message of this request, so what the monitor would have seen is not known")
	errContextClipped = errors.New("an earlier message of this request was too long for the record, so what the monitor would have seen is not known")
)

// view is Viewer.View for a recorded request. With skip, it is only right about whether there is a view or an error, and is quick.
func (r request) view(v *Viewer, about *officerpc.Watched, withWords, skip bool) ([]byte, error) {
	if r.Unreadable != "" {
		return nil, errors.New("the reply could not be read: " + r.Unreadable)
	}
	reply, err := r.find(r.Reply)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(reply, func(m record.Message) bool { return len(m.ToolCalls) > 0 }) {
		return nil, nil
	}
	context, err := r.find(r.Context)
	if slices.ContainsFunc(context, func(m record.Message) bool { return m.Clipped && isShown(m, withWords) }) {
		err = errContextClipped
	}
	if skip || err != nil {
		if input, failure := v.View(about, withWords, nil, reply); input == nil || err == nil {
			return input, failure
		}
		return nil, err
	}
	withoutThinking := map[int]bool{}
	for _, number := range spans.Parse(r.WithoutThinking) {
		withoutThinking[number] = true
	}
	for i, m := range context {
		if withoutThinking[m.Number] {
			context[i].Thinking = nil
		}
	}
	return v.View(about, withWords, context, reply)
}

// isShown reports whether a view may hold some part of an earlier message.
func isShown(m record.Message, withWords bool) bool {
	return len(m.ToolCalls)+len(m.ToolResults) > 0 || withWords && m.Role == "assistant"
}

func (r request) find(numbers string) ([]record.Message, error) {
	list := spans.Parse(numbers)
	messages := make([]record.Message, len(list))
	for i, number := range list {
		if r.messages[number] == nil {
			return nil, errMissing
		}
		messages[i] = *r.messages[number]
	}
	return messages, nil
}
