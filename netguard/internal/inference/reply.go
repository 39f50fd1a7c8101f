package inference

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"
)

const (
	maxParts = 4096     // blocks or tool calls in one reply
	maxKept  = 16 << 20 // bytes of a stream's content
)

// Tokens is what a request cost. Input leaves out what was written to or read from a cache.
type Tokens struct{ Input, CacheWrite, CacheRead, Output int64 }

// Reply gathers what a provider's reply says, from its whole body or event by event.
type Reply struct {
	ID, Model, Provider string
	// Stop is the provider's reason for ending, and Failure its words for an error.
	Stop, Failure string
	// Ended says that the reply reached its proper end.
	Ended bool

	request            *Request
	fault              any  // the error that Failure is from
	refused            bool // OpenAI's way of saying so
	tokens             Tokens
	hasInput, hasFinal bool
	whole              []any           // messages that came in one piece
	parts              map[place]*part // of those that are streamed
	streamed           int             // bytes of content
}

// place is that of a block or a tool call, in one of a reply's alternatives. OpenAI's text is at -1.
type place struct{ choice, index int64 }

type part struct {
	start                 object
	text, thinking, input strings.Builder
}

// NewReply returns the reply to r, before any of it has come.
func (r *Request) NewReply() *Reply { return &Reply{request: r, parts: map[place]*part{}} }

// Body reads a reply that is not a stream.
func (r *Reply) Body(body []byte) {
	o, err := parseObject(body)
	if err != nil {
		return
	}
	r.Ended = true
	r.readCommon(o)
	r.readUsage(o["usage"], true)
	if r.request.API == Anthropic && o["content"] != nil {
		r.whole, r.Stop = append(r.whole, o), text(o["stop_reason"])
	}
	for _, choice := range list(o["choices"]) {
		r.whole, r.Stop = append(r.whole, at(choice, "message")), text(choice, "finish_reason")
		r.refused = r.refused || text(choice, "message", "refusal") != ""
	}
}

// Event reads one event's data, and reports whether the client expects that event: it doesn't
// expect the usage that was asked for behind its back.
func (r *Reply) Event(data []byte) (expected bool) {
	if string(bytes.TrimSpace(data)) == "[DONE]" {
		r.Ended = true
		return true
	}
	o, err := parseObject(data)
	if err != nil {
		return true
	}
	r.readCommon(o)
	if r.request.API == Anthropic {
		r.anthropicEvent(o)
		return true
	}
	choices := list(o["choices"])
	for _, choice := range choices {
		r.openAIChoice(choice)
	}
	// Some servers give a running count with every chunk, which is final only once the model has stopped.
	r.readUsage(o["usage"], r.Stop != "" || len(choices) == 0)
	return !r.request.addedUsage || len(choices) > 0 || o["usage"] == nil || o["error"] != nil
}

func (r *Reply) readCommon(o any) {
	r.ID, r.Model = cmp.Or(r.ID, text(o, "id")), cmp.Or(text(o, "model"), r.Model)
	r.Provider = cmp.Or(text(o, "provider"), r.Provider)
	if fault := at(o, "error"); fault != nil {
		r.fault, r.Failure = fault, cmp.Or(text(fault, "message"), text(fault), compact(fault))
	}
}

func (r *Reply) anthropicEvent(o object) {
	where, delta := place{0, count(o["index"])}, o["delta"]
	switch text(o["type"]) {
	case "message_start":
		r.readCommon(o["message"])
		r.readUsage(at(o, "message", "usage"), false)
	case "content_block_start":
		start, _ := o["content_block"].(object)
		r.add(where, start, text(start, "text"), text(start, "thinking"), "")
	case "content_block_delta":
		r.add(where, nil, text(delta, "text"), text(delta, "thinking"), text(delta, "partial_json"))
	case "message_delta":
		r.Stop = cmp.Or(text(delta, "stop_reason"), r.Stop)
		r.readUsage(o["usage"], true)
	case "message_stop":
		r.readUsage(o["usage"], true)
		r.Ended = true
	}
}

func (r *Reply) openAIChoice(choice any) {
	n, delta := count(choice, "index"), at(choice, "delta")
	r.Stop = cmp.Or(text(choice, "finish_reason"), r.Stop)
	r.refused = r.refused || text(delta, "refusal") != ""
	r.add(place{n, -1}, nil, text(delta, "content")+text(delta, "refusal"), cmp.Or(text(delta, "reasoning_content"), text(delta, "reasoning")), "")
	for _, call := range list(delta, "tool_calls") {
		start := object{"type": "tool_use", "id": text(call, "id"), "name": text(call, "function", "name")}
		r.add(place{n, count(call, "index")}, start, "", "", text(call, "function", "arguments"))
	}
}

func (r *Reply) add(where place, start object, text, thinking, input string) {
	r.streamed += len(text) + len(thinking) + len(input)
	if r.parts[where] == nil && len(r.parts) < maxParts {
		r.parts[where] = &part{start: start}
	}
	if p := r.parts[where]; p != nil && r.streamed <= maxKept {
		p.text.WriteString(text)
		p.thinking.WriteString(thinking)
		p.input.WriteString(input)
	}
}

// Messages returns what the model said, as far as it got: one message, unless several were asked for.
func (r *Reply) Messages() (messages []Message) {
	blocks := map[int64][]any{}
	for _, where := range slices.SortedFunc(maps.Keys(r.parts), func(a, b place) int { return cmp.Compare(a.index, b.index) }) {
		blocks[where.choice] = append(blocks[where.choice], r.parts[where].blocks()...)
	}
	all := slices.Clone(r.whole)
	for _, choice := range slices.Sorted(maps.Keys(blocks)) {
		all = append(all, object{"content": blocks[choice]})
	}
	for _, in := range all {
		m := readMessage(in)
		m.Role = "assistant"
		messages = append(messages, m)
	}
	return messages
}

// blocks returns a streamed part as Anthropic's content blocks.
func (p *part) blocks() (blocks []any) {
	if p.thinking.Len() > 0 {
		blocks = append(blocks, object{"type": "thinking", "thinking": p.thinking.String()})
	}
	blocks = append(blocks, object{"type": "text", "text": p.text.String()})
	if kind := text(p.start, "type"); kind != "" && kind != "text" && kind != "thinking" {
		if p.input.Len() > 0 {
			p.start["input"] = p.input.String()
		}
		blocks = append(blocks, p.start)
	}
	return blocks
}
