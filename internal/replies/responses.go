package replies

// responses is OpenAI's Responses API.
type responses struct{}

// textEvents returns the events `name.delta` and `name.done` for a text. The latter has the whole text under key. place has the
// fields that say where in the reply the text belongs.
func textEvents(name, key, text string, place Object) []Object {
	events := deltas(with(place, Object{"type": name + ".delta"}), "delta", text)
	return append(events, with(place, Object{"type": name + ".done", key: text}))
}

// partEvents returns the events for the only part of an item's content or summary.
func partEvents(partName, textName string, part, place Object) []Object {
	events := []Object{with(place, Object{"type": partName + ".added", "part": with(part, Object{"text": ""})})}
	events = append(events, textEvents(textName, "text", part["text"].(string), place)...)
	return append(events, with(place, Object{"type": partName + ".done", "part": part}))
}

func (responses) reasoning(r Reply) block {
	start := Object{"type": "reasoning", "id": "rs_" + r.ID, "summary": []Object{}}
	it := block{whole: with(start, Object{"encrypted_content": r.Signature}), start: start}
	if r.Thinking != "" {
		part := Object{"type": "summary_text", "text": r.Thinking}
		it.whole["summary"] = []Object{part}
		it.deltas = partEvents("response.reasoning_summary_part", "response.reasoning_summary_text", part, Object{"summary_index": 0})
	}
	return it
}

func (responses) message(r Reply) block {
	start := Object{"type": "message", "id": "msg_" + r.ID, "role": "assistant", "status": "in_progress", "content": []Object{}}
	part := Object{"type": "output_text", "text": r.Text, "annotations": []Object{}}
	return block{with(start, Object{"status": "completed", "content": []Object{part}}), start,
		partEvents("response.content_part", "response.output_text", part, Object{"content_index": 0})}
}

func (responses) call(r Reply, index int) block {
	call := r.Calls[index]
	start := Object{"type": "function_call", "id": callID("fc", r, index), "call_id": callID("call", r, index), "name": call.Name, "status": "in_progress", "arguments": ""}
	whole := with(start, Object{"status": "completed", "arguments": call.Arguments})
	if r.Stop == OutOfTokens && index == len(r.Calls)-1 {
		whole["status"] = "incomplete"
	}
	return block{whole, start, textEvents("response.function_call_arguments", "arguments", call.Arguments, nil)}
}

func (p responses) items(r Reply) (items []block) {
	if r.Signature != "" {
		items = append(items, p.reasoning(r))
	}
	if r.Text != "" {
		items = append(items, p.message(r))
	}
	for i := range r.Calls {
		items = append(items, p.call(r, i))
	}
	return items
}

func (responses) begun(r Reply) Object {
	return with(Object{"id": "resp_" + r.ID, "object": "response", "created_at": 0, "model": r.Model, "status": "in_progress",
		"output": []Object{}, "error": nil, "incomplete_details": nil, "usage": nil}, r.Extra)
}

var incompleteReasons = map[Stop]string{OutOfTokens: "max_output_tokens", Refused: "content_filter"}

func (p responses) Whole(r Reply) Object {
	output, u := []Object{}, r.Usage
	for _, it := range p.items(r) {
		output = append(output, it.whole)
	}
	whole := with(p.begun(r), Object{"status": "completed", "output": output, "usage": with(Object{
		"input_tokens": u.Prompt(), "output_tokens": u.Output, "total_tokens": u.Prompt() + u.Output,
		"input_tokens_details":  Object{"cached_tokens": u.CacheRead, "cache_write_tokens": u.CacheWrite},
		"output_tokens_details": Object{"reasoning_tokens": u.Thinking}}, r.UsageExtra)})
	if r.Stop != Finished {
		whole["status"], whole["incomplete_details"] = "incomplete", Object{"reason": incompleteReasons[r.Stop]}
	}
	return whole
}

func (p responses) Events(r Reply) []Object {
	events := []Object{{"type": "response.created", "response": p.begun(r)}, {"type": "response.in_progress", "response": p.begun(r)}}
	for i, it := range p.items(r) {
		events = append(events, Object{"type": "response.output_item.added", "output_index": i, "item": it.start})
		for _, event := range it.deltas {
			events = append(events, with(event, Object{"output_index": i, "item_id": it.whole["id"]}))
		}
		events = append(events, Object{"type": "response.output_item.done", "output_index": i, "item": it.whole})
	}
	whole := p.Whole(r)
	events = append(events, Object{"type": "response." + whole["status"].(string), "response": whole})
	for i, event := range events {
		event["sequence_number"] = i
	}
	return events
}

func (responses) Failure(status int, message string) Object { return chat{}.Failure(status, message) }
