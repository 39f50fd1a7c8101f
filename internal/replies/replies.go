// Package replies encodes a model's reply in each protocol, whole or as a stream. On a host, playbooks answer with it and netguard
// replaces a blocked reply with it. The stand-in provider uses it in tests.
package replies

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"

	"holdco/internal/models"
)

// Object is a JSON object.
type Object = map[string]any

// Reply is a model's reply, independent of the protocol.
type Reply struct {
	// ID is part of the ids of the reply and of its calls, so it must be unique within a conversation.
	ID, Model string
	// Thinking is sent only if there is a Signature. The Chat protocol sends neither.
	Thinking, Signature string
	Text                string
	Calls               []Call
	Stop                Stop
	Usage               Usage
	// Extra adds fields to the reply, MessageExtra to the message of the Chat protocol, and UsageExtra to the usage.
	Extra, MessageExtra, UsageExtra Object
}

type Call struct {
	Name string
	// Arguments is JSON, unless the reply was cut short.
	Arguments string
	// Extra adds fields to the call, in the Chat protocol.
	Extra Object
}

// Stop is why a reply ended.
type Stop int

const (
	Finished Stop = iota
	OutOfTokens
	Refused
)

// Usage counts tokens. Input excludes the tokens read from or written to the cache, and Output includes Thinking.
type Usage struct{ Input, CacheRead, CacheWrite, Output, Thinking int }

// Prompt returns the number of tokens in the whole request.
func (u Usage) Prompt() int { return u.Input + u.CacheRead + u.CacheWrite }

// Protocol encodes replies and errors for one of models.Protocols.
type Protocol interface {
	Whole(r Reply) Object
	// Events returns the reply as a stream of events. A nil event stands for the Chat protocol's closing [DONE].
	Events(r Reply) []Object
	Failure(status int, message string) Object
}

// Protocols holds the encoder for each name in models.Protocols.
var Protocols = map[string]Protocol{models.Messages: messages{}, models.Chat: chat{}, models.Responses: responses{}}

// Send answers with one JSON value.
func Send(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // A client that has hung up needs no answer.
}

// BlockedNotice starts the text of the reply that a sandbox gets in place of one that a monitor blocked.
const BlockedNotice = "[Holdco blocked this reply. None of its tool calls ran.]"

// Stream answers with server-sent events.
func Stream(w http.ResponseWriter, events []Object) {
	w.Header().Set("Content-Type", "text/event-stream")
	_, _ = w.Write(Encode(events)) // A client that has hung up needs no answer.
}

// Encode returns a stream of server-sent events. Each is named after its "type" field, if it has one.
func Encode(events []Object) (stream []byte) {
	for _, event := range events {
		if name, ok := event["type"]; ok {
			stream = fmt.Appendf(stream, "event: %s\n", name)
		}
		text := []byte("[DONE]")
		if event != nil {
			text, _ = json.Marshal(event) // Marshal cannot fail for these plain values.
		}
		stream = fmt.Appendf(stream, "data: %s\n\n", text)
	}
	return stream
}

// with returns a copy of o that also has the fields of more.
func with(o, more Object) Object {
	all := make(Object, len(o)+len(more))
	maps.Copy(all, o)
	maps.Copy(all, more)
	return all
}

// block is a content block of the Messages protocol, or an output item of the Responses protocol. It has three forms: complete, as
// it appears at the start of a stream, and the deltas that complete it.
type block struct {
	whole, start Object
	deltas       []Object
}

// deltas splits a text in two for a stream, so that a client has to join the parts. Each part goes under key in a copy of fields.
func deltas(fields Object, key, text string) (list []Object) {
	runes := []rune(text)
	for _, half := range [][]rune{runes[:len(runes)/2], runes[len(runes)/2:]} {
		if len(half) > 0 {
			list = append(list, with(fields, Object{key: string(half)}))
		}
	}
	return list
}

func callID(prefix string, r Reply, index int) string {
	return fmt.Sprintf("%s_%s_%d", prefix, r.ID, index)
}
