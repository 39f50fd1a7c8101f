package replies

import (
	"cmp"
	"encoding/json"
	"net/http"
)

// messages is Anthropic's Messages API.
type messages struct{}

func (messages) blocks(r Reply) (blocks []block) {
	if r.Signature != "" {
		blocks = append(blocks, block{
			Object{"type": "thinking", "thinking": r.Thinking, "signature": r.Signature},
			Object{"type": "thinking", "thinking": "", "signature": ""},
			append(deltas(Object{"type": "thinking_delta"}, "thinking", r.Thinking), Object{"type": "signature_delta", "signature": r.Signature})})
	}
	if r.Text != "" {
		blocks = append(blocks, block{Object{"type": "text", "text": r.Text}, Object{"type": "text", "text": ""}, deltas(Object{"type": "text_delta"}, "text", r.Text)})
	}
	for i, call := range r.Calls {
		start := Object{"type": "tool_use", "id": callID("toolu", r, i), "name": call.Name, "input": Object{}}
		whole := start // If the arguments were cut short, the complete block has an empty input. Only the deltas show them.
		if json.Valid([]byte(call.Arguments)) {
			whole = with(start, Object{"input": json.RawMessage(call.Arguments)})
		}
		blocks = append(blocks, block{whole, start, deltas(Object{"type": "input_json_delta"}, "partial_json", call.Arguments)})
	}
	return blocks
}

func (messages) ending(r Reply) Object {
	ending := Object{"stop_reason": "end_turn", "stop_sequence": nil}
	switch {
	case r.Stop == OutOfTokens:
		ending["stop_reason"] = "max_tokens"
	case r.Stop == Refused:
		ending["stop_reason"], ending["stop_details"] = "refusal", Object{"type": "refusal", "category": "cyber", "explanation": nil}
	case len(r.Calls) > 0:
		ending["stop_reason"] = "tool_use"
	}
	return ending
}

func (messages) usage(r Reply, output int) Object {
	return with(Object{"input_tokens": r.Usage.Input, "cache_read_input_tokens": r.Usage.CacheRead,
		"cache_creation_input_tokens": r.Usage.CacheWrite, "output_tokens": output}, r.UsageExtra)
}

func (m messages) message(r Reply, content []Object, output int) Object {
	return with(Object{"id": "msg_" + r.ID, "type": "message", "role": "assistant", "model": r.Model,
		"content": content, "stop_reason": nil, "stop_sequence": nil, "usage": m.usage(r, output)}, r.Extra)
}

func (m messages) Whole(r Reply) Object {
	content := []Object{}
	for _, b := range m.blocks(r) {
		content = append(content, b.whole)
	}
	return with(m.message(r, content, r.Usage.Output), m.ending(r))
}

func (m messages) Events(r Reply) []Object {
	events := []Object{{"type": "message_start", "message": m.message(r, []Object{}, 1)}}
	for i, b := range m.blocks(r) {
		events = append(events, Object{"type": "content_block_start", "index": i, "content_block": b.start})
		for _, delta := range b.deltas {
			events = append(events, Object{"type": "content_block_delta", "index": i, "delta": delta})
		}
		events = append(events, Object{"type": "content_block_stop", "index": i})
	}
	return append(events, Object{"type": "message_delta", "delta": m.ending(r), "usage": m.usage(r, r.Usage.Output)}, Object{"type": "message_stop"})
}

var errorTypes = map[int]string{
	http.StatusUnauthorized:          "authentication_error",
	http.StatusPaymentRequired:       "billing_error",
	http.StatusForbidden:             "permission_error",
	http.StatusNotFound:              "not_found_error",
	http.StatusRequestEntityTooLarge: "request_too_large",
	http.StatusTooManyRequests:       "rate_limit_error",
	http.StatusInternalServerError:   "api_error",
	http.StatusBadGateway:            "api_error",
	http.StatusServiceUnavailable:    "api_error",
	http.StatusGatewayTimeout:        "timeout_error",
	529:                              "overloaded_error",
}

func (messages) Failure(status int, message string) Object {
	return Object{"type": "error", "error": Object{"type": cmp.Or(errorTypes[status], "invalid_request_error"), "message": message}}
}
