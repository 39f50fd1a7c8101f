package replies

import "net/http"

// chat is OpenAI's Chat Completions API.
type chat struct{}

func (chat) completion(r Reply, kind string, choices ...Object) Object {
	return with(Object{"id": "chatcmpl-" + r.ID, "object": kind, "created": 0, "model": r.Model, "choices": append([]Object{}, choices...)}, r.Extra)
}

func (chat) call(r Reply, index int, arguments string) Object {
	call := r.Calls[index]
	return with(Object{"id": callID("call", r, index), "type": "function", "function": Object{"name": call.Name, "arguments": arguments}}, call.Extra)
}

func (chat) finish(r Reply) string {
	if r.Stop == Finished && len(r.Calls) > 0 {
		return "tool_calls"
	}
	return map[Stop]string{Finished: "stop", OutOfTokens: "length", Refused: "content_filter"}[r.Stop]
}

func (chat) withUsage(r Reply, completion Object) Object {
	u := r.Usage
	return with(completion, Object{"usage": with(Object{
		"prompt_tokens": u.Prompt(), "completion_tokens": u.Output, "total_tokens": u.Prompt() + u.Output,
		"prompt_tokens_details":     Object{"cached_tokens": u.CacheRead, "cache_write_tokens": u.CacheWrite},
		"completion_tokens_details": Object{"reasoning_tokens": u.Thinking}}, r.UsageExtra)})
}

func (c chat) Whole(r Reply) Object {
	message := with(Object{"role": "assistant", "content": nil}, r.MessageExtra)
	if r.Text != "" {
		message["content"] = r.Text
	}
	var calls []Object
	for i, call := range r.Calls {
		calls = append(calls, c.call(r, i, call.Arguments))
	}
	if len(calls) > 0 {
		message["tool_calls"] = calls
	}
	return c.withUsage(r, c.completion(r, "chat.completion", Object{"index": 0, "message": message, "finish_reason": c.finish(r)}))
}

func (c chat) Events(r Reply) (events []Object) {
	const kind = "chat.completion.chunk"
	add := func(delta Object, finish any) {
		events = append(events, c.completion(r, kind, Object{"index": 0, "delta": delta, "finish_reason": finish}))
	}
	add(with(Object{"role": "assistant"}, r.MessageExtra), nil)
	for _, delta := range deltas(nil, "content", r.Text) {
		add(delta, nil)
	}
	for i, call := range r.Calls {
		add(Object{"tool_calls": []Object{with(c.call(r, i, ""), Object{"index": i})}}, nil)
		for _, delta := range deltas(nil, "arguments", call.Arguments) {
			add(Object{"tool_calls": []Object{{"index": i, "function": delta}}}, nil)
		}
	}
	add(Object{}, c.finish(r))
	return append(events, c.withUsage(r, c.completion(r, kind)), nil)
}

func (chat) Failure(status int, message string) Object {
	kind := "invalid_request_error"
	if status >= http.StatusInternalServerError {
		kind = "server_error"
	}
	return Object{"error": Object{"type": kind, "message": message, "param": nil, "code": nil}}
}
