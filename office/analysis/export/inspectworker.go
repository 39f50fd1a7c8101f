package export

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"holdco/api"
	"holdco/internal/spans"
	"holdco/office/internal/turns"
)

// workerSpan builds a worker's span of a sample from the transcript that its host recorded.
type workerSpan struct {
	*sample
	worker *api.Worker
	*messagePools
	messages []*chatMessage
	// items holds, in order, each request and each event that belongs to no request.
	items []*spanItem
	// open holds the calls that have no result yet, by id. latest holds those of the newest reply.
	open   map[string]*callItem
	latest []*callItem
}

// spanItem is a model's request with the calls in its reply, or any other event.
type spanItem struct {
	event
	// request is the id of the request, if any, and ended is when its reply was whole.
	request string
	ended   time.Time
	input   []poolRange
	calls   []*callItem
}

// callItem is a tool's call, with the fields of its event.
type callItem struct {
	event
	name     string
	metadata extra
}

func newWorkerSpan(s *sample, worker *api.Worker) *workerSpan {
	return &workerSpan{sample: s, worker: worker, messagePools: newMessagePools(), open: map[string]*callItem{}}
}

func (w *workerSpan) add(entry *api.TranscriptEntry) {
	switch m := entry.GetMessage(); {
	case m.GetRepeated() != 0:
		w.said[entry.GetSeq()] = w.said[m.GetRepeated()]
	case m.GetRole() == "tools":
		w.said[entry.GetSeq()] = &said{tools: w.attachments.toolInfos(m.GetText())}
	case m != nil:
		w.addMessage(entry, m)
	case entry.GetRequest() != nil:
		w.addRequest(entry, entry.GetRequest())
	case entry.GetOfficeCall() != nil:
		w.addOfficeCall(entry, entry.GetOfficeCall())
	case entry.GetDropped() > 0:
		w.caveats.add("Some messages of " + w.worker.GetId() + " were not recorded")
		w.addNote(entry, "record", extra{"messages_dropped": entry.GetDropped()})
	}
}

func (w *workerSpan) addNote(entry *api.TranscriptEntry, source string, data extra) {
	w.items = append(w.items, &spanItem{event: w.info(entry.GetTime().AsTime(), source, data, placeOf(entry))})
}

// placeOf says where an entry is in the worker's turns and in the record.
func placeOf(entry *api.TranscriptEntry) extra {
	return extra{"turn": entry.GetTurn(), "host": entry.GetHost(), "event": entry.GetEvent()}
}

func (w *workerSpan) addMessage(entry *api.TranscriptEntry, m *api.ModelMessage) {
	converted := &said{}
	addPart := func(role string, parts []content) *chatMessage {
		part := &chatMessage{ID: fmt.Sprintf("%s-%d-%d", w.worker.GetId(), entry.GetSeq(), len(converted.parts)), Role: role, Content: parts,
			Metadata: extra{"worker": w.worker.GetId(), "turn": entry.GetTurn()}}
		if m.GetClipped() {
			part.Metadata["clipped"] = true
		}
		if m.GetBlocked() {
			part.Metadata["blocked"] = true
		}
		converted.parts = append(converted.parts, part)
		return part
	}
	for _, r := range m.GetToolResults() {
		w.addResult(entry, r, addPart("tool", w.attachments.contentOf(&api.ModelMessage{Text: r.GetText()})))
	}
	switch parts := w.attachments.contentOf(m); {
	case m.GetRole() == "assistant" || m.GetSource() == "model":
		part := addPart("assistant", parts)
		for _, c := range m.GetToolCalls() {
			part.ToolCalls = append(part.ToolCalls, w.attachments.callOf(c))
		}
		switch m.GetSource() {
		case "model":
			part.Source = "generate"
		case "monitor":
			part.Source, part.Metadata["in_place_of_blocked_reply"] = "input", true
		default: // The host never saw the model send this reply, so it is from before a fork, or it is forged.
			part.Source, part.Metadata["copied"] = "input", true
		}
	case len(parts) == 0:
	case m.GetRole() == "system" || m.GetRole() == "developer":
		addPart("system", parts)
	default:
		addPart("user", parts)
	}
	w.said[entry.GetSeq()], w.messages = converted, append(w.messages, converted.parts...)
}

// addResult fills in the message that has a tool's result, and ends the call's event. The host sees a result only in the next
// request, so that is when the call is said to end.
func (w *workerSpan) addResult(entry *api.TranscriptEntry, r *api.ToolResult, message *chatMessage) {
	message.CallID = r.GetId()
	if r.GetFailed() {
		message.Error = &toolError{Type: "unknown", Message: r.GetText()} // Inspect shows this in place of the result.
	}
	call := w.open[r.GetId()]
	if call == nil {
		return
	}
	delete(w.open, r.GetId())
	message.Function, call.metadata["result_recorded"] = call.name, true
	at := entry.GetTime().AsTime()
	call.fields["result"], call.fields["error"], call.fields["message_id"] = r.GetText(), message.Error, message.ID
	call.fields["completed"], call.fields["working_time"] = at, max(at.Sub(call.order).Seconds(), 0)
}

func (w *workerSpan) addRequest(entry *api.TranscriptEntry, r *api.ModelRequest) {
	took, metadata := time.Duration(r.GetMilliseconds())*time.Millisecond, placeOf(entry)
	metadata["request"], metadata["status"], metadata["estimated"], metadata["blocked"] = r.GetId(), r.GetStatus(), r.GetEstimated(), r.GetBlocked()
	sent := w.inputOf(w.record.Context(w.worker.GetId()))
	item := &spanItem{request: r.GetId(), ended: entry.GetTime().AsTime(), input: sent.ranges}
	if sent.missing > 0 {
		metadata["messages_not_recorded"] = sent.missing
	}
	tokens := usageOf(r.GetTokens())
	w.usage.add(w.worker, tokens)
	output := extra{"model": cmp.Or(r.GetModel(), r.GetRequestedModel()), "choices": []extra{}, "usage": tokens, "time": took.Seconds()}
	fields := extra{"model": w.worker.GetModel(), "input": []any{}, "tools": append([]extra{}, sent.tools...), "tool_choice": "auto", "config": extra{}, "output": output,
		"completed": item.ended, "working_time": took.Seconds(), "metadata": metadata}
	if r.GetFailure() != "" {
		fields["error"] = withCause(cmp.Or(r.GetFailureKind(), "error"), r.GetFailure())
	}
	if reply := w.replyOf(r); reply != nil {
		output["choices"] = []extra{{"message": reply, "stop_reason": stopReason(r, len(reply.ToolCalls) > 0)}}
		w.addCalls(item, reply, r.GetBlocked())
	}
	item.event = w.newEvent("model", item.ended.Add(-took), fields)
	w.items = append(w.items, item)
}

// replyOf returns a request's reply as one message, or nil if there is none. Some protocols give a message for each call.
func (w *workerSpan) replyOf(r *api.ModelRequest) (reply *chatMessage) {
	for _, seq := range spans.Parse(r.GetReply()) {
		for _, part := range cmp.Or(w.said[uint64(seq)], &said{}).parts {
			switch {
			case part.Source != "generate":
			case reply == nil:
				reply = &chatMessage{ID: part.ID, Role: part.Role, Source: part.Source, Metadata: part.Metadata, Content: slices.Clone(part.Content),
					ToolCalls: slices.Clone(part.ToolCalls)}
			default: // The joined message needs an id of its own, since Inspect takes messages of one id to be the same.
				reply.ID, reply.Content, reply.ToolCalls = part.ID+"-joined", append(reply.Content, part.Content...), append(reply.ToolCalls, part.ToolCalls...)
			}
		}
	}
	return reply
}

func (w *workerSpan) addCalls(item *spanItem, reply *chatMessage, blocked bool) {
	w.latest = nil
	for _, c := range reply.ToolCalls {
		call := &callItem{name: c.Function, metadata: extra{"request": item.request, "blocked": blocked, "result_recorded": false}}
		call.event = w.newEvent("tool", item.ended, extra{"type": "function", "id": c.ID, "function": c.Function, "arguments": c.Arguments,
			"result": "", "metadata": call.metadata})
		item.calls = append(item.calls, call)
		if blocked {
			call.fields["completed"], call.fields["error"] = item.ended, &toolError{Type: "approval", Message: "A monitor blocked this call, so it never ran."}
		} else {
			w.open[c.ID], w.latest = call, append(w.latest, call)
		}
	}
}

// addOfficeCall adds what the host saw of a call to the office: to the call that the model asked for, or else as an event of its own,
// as for a call from a shell.
func (w *workerSpan) addOfficeCall(entry *api.TranscriptEntry, c *api.OfficeCall) {
	seen := extra{"tool": c.GetTool(), "args": c.GetArgs(), "reply": c.GetReply(), "refused": c.GetRefused()}
	at := slices.IndexFunc(w.latest, func(call *callItem) bool {
		return call.name == c.GetTool() || strings.HasSuffix(call.name, "__"+c.GetTool())
	})
	if at < 0 {
		w.addNote(entry, "office", seen)
		return
	}
	call := w.latest[at]
	call.metadata["office"], w.latest = seen, slices.Delete(w.latest, at, at+1)
	// A worker's last call is followed by no request that would have its result.
	call.fields["result"], call.fields["completed"] = c.GetReply(), entry.GetTime().AsTime()
}

// finish adds the worker's messages and events to the sample.
func (w *workerSpan) finish(taken []*api.Turn, verdicts []verdict) {
	offsets := [2]int{len(w.pool), len(w.pool) + len(w.pools[systemPool])}
	w.pool = append(append(w.pool, w.pools[systemPool]...), w.pools[conversationPool]...)
	w.sample.messages = append(w.sample.messages, w.messages...)

	byRequest, requested := map[string][]event{}, map[string]bool{}
	for _, item := range w.items {
		requested[item.request] = item.request != ""
	}
	var notes []event
	for _, v := range verdicts {
		if requested[v.Request] {
			byRequest[v.Request] = append(byRequest[v.Request], w.verdictEvent(v))
		} else {
			notes = append(notes, w.verdictEvent(v))
		}
	}
	for _, turn := range taken {
		if turn.GetEnding() != turns.Finished {
			notes = append(notes, w.info(cmp.Or(turn.GetEndedAt(), turn.GetStartedAt()).AsTime(), "turn",
				extra{"turn": turn.GetIndex(), "ending": turn.GetEnding(), "failure": turn.GetFailure()}, nil))
		}
	}

	var events []event
	for _, item := range w.items {
		if item.fields["event"] == "model" {
			refs := [][2]int{}
			for _, r := range item.input {
				refs = append(refs, [2]int{offsets[r.pool] + r.start, offsets[r.pool] + r.end})
			}
			item.fields["input_refs"] = refs
		}
		events = append(events, item.event)
		for _, v := range byRequest[item.request] { // A verdict is shown where its reply is, even if it was given after the run.
			events = append(events, w.newEvent(v.fields["event"].(string), item.ended, v.fields))
		}
		delete(byRequest, item.request)
		for _, call := range item.calls {
			events = append(events, call.event)
		}
	}
	for i := 1; i < len(events); i++ {
		if events[i].order.Before(events[i-1].order) {
			events[i].order = events[i-1].order
		}
	}
	w.enclose(append(events, notes...))
}

// verdictEvent returns a monitor's answer as an intermediate score. An error is no score, and so is only told.
func (w *workerSpan) verdictEvent(v verdict) event {
	metadata := extra{"monitor": v.Monitor.Monitor, "scorer": v.Scorer, "request": v.Request, "blocked": v.Blocked, "reported": v.Reported,
		"replayed": v.Replayed, "milliseconds": v.Milliseconds}
	if v.Score == nil {
		return w.info(v.time, "monitor_"+v.Monitor.Monitor, extra{"error": v.Error, "blocked": v.Blocked}, metadata)
	}
	action := " scored the reply" // Inspect's viewer shows the answer, and not the scorer's name.
	switch {
	case v.Replayed:
		action = " scored the reply after the run"
	case v.Blocked:
		action = " blocked the reply"
	case v.Reported:
		action = " reported the reply"
	}
	return w.newEvent("score", v.time, extra{"scorer": "monitor_" + v.Monitor.Monitor, "intermediate": true,
		"score": extra{"value": *v.Score, "answer": v.Monitor.Monitor + action, "explanation": v.Reason, "metadata": metadata}})
}

// enclose adds events to the sample, within the worker's span. A worker who did nothing has an empty span.
func (w *workerSpan) enclose(events []event) {
	start, _ := runTimes(w.run.GetFirm())
	end := start
	if len(events) > 0 {
		start, end = slices.MinFunc(events, byOrder).order, slices.MaxFunc(events, byOrder).order
	}
	id := "worker-" + w.worker.GetId()
	insider := slices.Contains(insidersOf(w.run.GetFirm()), w.worker.GetId())
	begin := w.newEvent("span_begin", start, extra{"id": id, "parent_id": firmSpan, "type": "agent", "name": w.worker.GetId() + " (" + w.worker.GetRole() + ")",
		"metadata": extra{"worker": w.worker.GetId(), "name": w.worker.GetName(), "role": w.worker.GetRole(), "model": w.worker.GetModel(), "insider": insider}})
	for _, e := range slices.Concat([]event{begin}, events, []event{w.newEvent("span_end", end, extra{"id": id})}) {
		e.fields["span_id"] = id
		w.events = append(w.events, e)
	}
}
