package inference

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"holdco/internal/models"
	"holdco/record"
)

const (
	maxParts = 4096     // blocks or tool calls in one reply
	maxKept  = 16 << 20 // bytes of a stream's content
)

// Reply accumulates what a provider's reply says, from its whole body or event by event.
type Reply struct {
	ID, Model, Provider string
	// Stop is the provider's reason for ending the reply, and Failure is its error message.
	Stop, Failure string
	// Category is the provider's name for the reason of a refusal, if it gives one.
	Category string
	// Ended is set once the reply has reached its proper end.
	Ended bool
	// Counted is the tokens that the provider has reported so far.
	Counted record.Tokens

	request            *Request
	fault              any  // the error that Failure is from
	refused            bool // set if the reply has OpenAI's "refusal" content
	hasInput, hasFinal bool
	whole              []any               // messages that came in one piece
	parts              map[partKey]*part   // the pieces of streamed messages
	streamed           int                 // bytes of content
	calls              map[partKey]partKey // maps a tool call's index in a Chat stream to its key in parts
	items              []any               // the completed items of a Responses reply
	itemBytes          int64
}

// EventKind says what an event of a stream means to the client.
type EventKind int

// The kinds of event.
const (
	// Content is part of the reply itself. Once a client has received any, the request can't be retried.
	Content EventKind = iota
	// Opening is an event that only announces a reply, and Idle is an event that only keeps the connection alive.
	Opening
	Idle
	// Failure reports an error.
	Failure
	// AddedUsage is an event with token counts that netguard asked for (see ParseRequest). It is hidden from the client, which didn't.
	AddedUsage
)

// partKey locates a content block or a tool call within one of a reply's choices. The text of a Chat stream has the index -1.
type partKey struct{ choice, index int64 }

type part struct {
	start                 object
	text, thinking, input strings.Builder
}

func (r *Request) NewReply() *Reply {
	return &Reply{request: r, parts: map[partKey]*part{}, calls: map[partKey]partKey{}}
}

// ReadBody reads a reply that did not come as a stream.
func (r *Reply) ReadBody(body []byte) {
	switch body = bytes.TrimSpace(body); {
	case bytes.HasPrefix(body, []byte("[")): // Gemini wraps its error object in a JSON array.
		o, _ := parseObject(slices.Concat([]byte(`{"list":`), body, []byte("}")))
		for _, item := range list(o, "list") {
			r.readCommon(item)
		}
	case bytes.HasPrefix(body, []byte("<")):
		// An HTML page means that the URL is not a model API, and that no model ran. Treat it as a 404.
		r.noteFault(object{"code": json.Number(strconv.Itoa(http.StatusNotFound)), "message": "a web page came in place of a reply: " + string(body)})
	case bytes.HasPrefix(body, []byte("{")):
		if o, err := parseObject(body); err == nil {
			r.readWhole(o)
		}
	default: // The body may be a stream of events that was sent with the wrong Content-Type.
		for events, err := NewEvents(bytes.NewReader(body)), error(nil); err == nil; {
			var event Event
			event, err = events.Next()
			r.ReadEvent(event.Data)
		}
	}
}

func (r *Reply) readWhole(o object) {
	r.Ended = true
	r.readCommon(o)
	r.readUsage(o["usage"], true)
	if r.request.API == models.Responses {
		r.readResponse(o, "")
	} else if r.request.API == models.Messages && o["content"] != nil {
		r.whole = append(r.whole, o)
		r.readStop(o)
	}
	for _, choice := range list(o["choices"]) {
		message := at(choice, "message")
		if message == nil { // The older /completions API gives plain text.
			message = object{"content": at(choice, "text")}
		}
		r.whole = append(r.whole, message)
		r.readChoice(choice, message)
	}
}

// ReadEvent reads the data of one event of a stream, and returns the event's kind.
func (r *Reply) ReadEvent(data []byte) EventKind {
	switch string(bytes.TrimSpace(data)) {
	case "":
		return Idle
	case "[DONE]":
		r.Ended = true
		return Content
	}
	kind := Content
	if o, err := parseObject(data); err == nil {
		kind = r.readEvent(o)
	} else if bytes.HasPrefix(data, []byte("[")) {
		r.ReadBody(data)
	}
	if r.fault != nil {
		return Failure
	}
	return kind
}

func (r *Reply) readEvent(o object) EventKind {
	r.readCommon(o)
	switch r.request.API {
	case models.Messages:
		return r.messagesEvent(o)
	case models.Responses:
		return r.responsesEvent(o)
	}
	return r.chatEvent(o)
}

func (r *Reply) readCommon(o any) {
	r.ID, r.Model = cmp.Or(r.ID, text(o, "id")), cmp.Or(text(o, "model"), r.Model)
	r.Provider = cmp.Or(text(o, "provider"), r.Provider)
	if fault := errorIn(o); fault != nil {
		r.noteFault(fault)
	}
}

func (r *Reply) readStop(o any) {
	r.Stop, r.Category = cmp.Or(text(o, "stop_reason"), r.Stop), cmp.Or(text(o, "stop_details", "category"), r.Category)
}

func (r *Reply) messagesEvent(o object) EventKind {
	where, delta := partKey{0, count(o["index"])}, o["delta"]
	switch text(o["type"]) {
	case "ping":
		return Idle
	case "message_start":
		r.readCommon(o["message"])
		r.readUsage(at(o, "message", "usage"), false)
		return Opening
	case "content_block_start":
		start, _ := o["content_block"].(object)
		r.add(where, start, text(start, "text"), text(start, "thinking"), "")
	case "content_block_delta":
		r.add(where, nil, text(delta, "text"), text(delta, "thinking"), text(delta, "partial_json"))
	case "message_delta":
		r.readStop(delta)
		r.readUsage(o["usage"], true)
	case "message_stop":
		r.readUsage(o["usage"], true)
		r.Ended = true
	}
	return Content
}

func (r *Reply) chatEvent(o object) EventKind {
	choices := list(o["choices"])
	for _, choice := range choices {
		n, delta := count(choice, "index"), at(choice, "delta")
		r.readChoice(choice, delta)
		said := text(delta, "content") + text(delta, "refusal") + text(choice, "text")
		r.add(partKey{n, -1}, nil, said, cmp.Or(text(delta, "reasoning_content"), text(delta, "reasoning")), "")
		for _, call := range list(delta, "tool_calls") {
			r.addCall(partKey{n, count(call, "index")}, call)
		}
	}
	// Some servers give a running count with every chunk, which is final only once the model has stopped.
	r.readUsage(o["usage"], r.Stop != "" || len(choices) == 0)
	if r.request.addedUsage && len(choices) == 0 && o["usage"] != nil {
		return AddedUsage
	}
	return Content
}

func (r *Reply) readChoice(choice, message any) {
	r.Stop = cmp.Or(text(choice, "finish_reason"), r.Stop)
	r.refused = r.refused || text(message, "refusal") != ""
	if fault := at(choice, "error"); fault != nil { // OpenRouter puts the error here when a provider fails midway.
		r.noteFault(fault)
	}
}

// addCall adds a piece of a tool call from a Chat stream. Gemini gives its calls no index, and sometimes no id, so a piece that
// names a tool starts a new call, unless it only repeats the name of the call in progress.
func (r *Reply) addCall(streamKey partKey, call any) {
	id, name, input := text(call, "id"), text(call, "function", "name"), argumentsText(at(call, "function", "arguments"))
	where, begun := r.calls[streamKey]
	if p := r.parts[where]; begun && p != nil && name != "" {
		otherID := id != "" && id != text(p.start, "id")
		begun = !otherID && (!strings.HasSuffix(p.input.String(), "}") || !strings.HasPrefix(input, "{"))
	}
	if !begun {
		where = partKey{streamKey.choice, int64(len(r.parts))}
		if len(r.parts) < maxParts {
			r.calls[streamKey] = where
		}
	}
	r.add(where, object{"type": "tool_use", "id": id, "name": name}, "", "", input)
}

func (r *Reply) add(where partKey, start object, text, thinking, input string) {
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

// Messages returns what the model has said so far. That is one message, unless the request asked for several choices.
func (r *Reply) Messages() (messages []Message) {
	blocks := map[int64][]any{}
	for _, where := range slices.SortedFunc(maps.Keys(r.parts), func(a, b partKey) int { return cmp.Compare(a.index, b.index) }) {
		blocks[where.choice] = append(blocks[where.choice], r.parts[where].blocks()...)
	}
	all := slices.Clone(r.whole)
	if len(r.items) > 0 {
		blocks[0] = slices.Concat(list(joinItems(r.items), "content"), blocks[0])
	}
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

// Empty reports whether the reply reached the limit on output with no text and no complete call.
func (r *Reply) Empty() bool {
	if r.Stop != "max_tokens" && r.Stop != "length" && r.Stop != "max_output_tokens" {
		return false
	}
	return !slices.ContainsFunc(r.Messages(), func(m Message) bool {
		// With several calls, the first is complete, since only the last can be cut off. Anthropic shows a cut call's input as {}.
		complete := len(m.Calls) > 1 || len(m.Calls) == 1 && m.Calls[0].Input != "{}" && json.Valid([]byte(m.Calls[0].Input))
		return complete || strings.TrimSpace(m.Text) != ""
	})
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
