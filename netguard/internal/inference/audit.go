package inference

import (
	"bytes"
	"cmp"
	"errors"
	"mime"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"holdco/internal/models"
	"holdco/record"
)

// Audit reads a reply a second time, to find out whether every client would find in it exactly the tool calls that Reply did.
//
// Reply is lenient, because it must count the tokens of any server. Clients are lenient too, but each in its own way, so a reply
// that bends its protocol may hold a call for one of them that Reply misses. Audit accepts only the forms that have one reading. It
// takes each call out of the place where the protocol puts it, and doubts a reply in which anything like a call is left over.
type Audit struct {
	reply        *Reply
	status       int
	contentTypes []string

	calls []*auditedCall
	// traced is set if the reply has any sign of a call, even one that can't be read.
	traced bool
	// doubt is the first reason why the reply is unreadable. callDoubt is the first that matters only if the reply has calls.
	doubt, callDoubt string
	// streamed is set if the reply came as events. ended is set once the protocol's last event, or a whole body, has been read.
	streamed, ended bool
	// afterCR is set if the last event ended in a carriage return, so that the next must start with a line feed.
	afterCR bool
	// halfCharacter is set if a string of the reply has the escape of half a surrogate pair, which is read as U+FFFD.
	halfCharacter bool

	messages  messagesAudit
	chat      chatAudit
	responses responsesAudit
}

type auditedCall struct {
	id, name string
	// input is JSON, unless freeText is set.
	input    strings.Builder
	freeText bool
}

// Finding is the result of an Audit.
type Finding struct {
	// Unreadable says why a client might find other calls in the reply than Reply.Messages has. It quotes nothing of the reply.
	Unreadable string
	// Garbled is set for a failure that shows no trace of a call, but has parts that can't be read. It is an ordinary failure, but
	// its bytes must not be passed on.
	Garbled bool
}

// NewAudit starts an audit of a reply, which came with an HTTP status and the given values of Content-Type.
func (r *Reply) NewAudit(status int, contentTypes []string) *Audit {
	return &Audit{reply: r, status: status, contentTypes: contentTypes}
}

// reject makes the reply unreadable.
func (a *Audit) reject(why string) { a.doubt = cmp.Or(a.doubt, why) }

// rejectCall makes the reply unreadable because of something that is, or may be, a call.
func (a *Audit) rejectCall(why string) {
	a.traced = true
	a.reject(why)
}

// rejectIfCalls makes the reply unreadable if it turns out to have calls. It is for faults that can't make a call out of text.
func (a *Audit) rejectIfCalls(why string) { a.callDoubt = cmp.Or(a.callDoubt, why) }

const (
	unknownKind = "it has a kind of tool call or content that Holdco can't read"
	outOfOrder  = "its events are out of order, or don't say which part they belong to"
	disagreeing = "it gives two versions of a tool call"
	illTyped    = "a field of a tool call is missing or has the wrong type"
	notEnded    = "it failed or broke off before its end"
)

// addCall starts a call. id and name are JSON values.
func (a *Audit) addCall(id, name any) *auditedCall {
	c := &auditedCall{id: a.textOf(id), name: a.textOf(name)}
	if c.name == "" {
		a.reject(illTyped)
	}
	a.traced, a.calls = true, append(a.calls, c)
	return c
}

// textOf returns a JSON value that must be a string or null.
func (a *Audit) textOf(v any) string {
	s, isText := asText(v)
	if !isText && v != nil {
		a.reject(illTyped)
	}
	return s
}

// listOf returns the objects of a JSON value that must be a list of objects, or null.
func (a *Audit) listOf(v any) (objects []object) {
	items, isList := v.([]any)
	for _, item := range items {
		if o, isObject := item.(object); isObject {
			objects = append(objects, o)
		}
	}
	if !isList && v != nil || len(objects) != len(items) {
		a.traced = a.traced || holdsCall(v)
		a.reject("it has something else where its protocol has a list of objects")
	}
	return objects
}

// ReadBody reads a reply that did not come as a stream, or as much of it as came.
func (a *Audit) ReadBody(body []byte) {
	a.ended = true
	a.readJSON(body, func(o object) {
		switch a.reply.request.API {
		case models.Messages:
			a.messagesBody(o)
		case models.Responses:
			a.finalResponse(o)
		default:
			a.chatBody(o)
		}
	})
}

// ReadEvent reads the next event of a stream, which may be unfinished.
func (a *Audit) ReadEvent(e Event) {
	a.streamed = true
	name, data := a.readLines(e.Raw)
	switch string(data) {
	case "":
		return
	case "[DONE]": // Gateways end the streams of the other protocols with this too.
		if !a.ended && a.reply.request.API != models.Chat {
			a.rejectIfCalls(notEnded)
		}
		a.ended = true
		return
	}
	a.readJSON(data, func(o object) {
		if a.ended && text(o, "type") != "ping" {
			a.reject("it goes on after its end")
		}
		switch a.reply.request.API {
		case models.Messages:
			a.messagesEvent(name, o)
		case models.Responses:
			a.responsesEvent(name, o)
		default:
			a.chatEvent(name, o)
		}
	})
}

// readLines returns an event's name and data. It accepts one line of each, since some clients join several and some don't.
func (a *Audit) readLines(raw []byte) (name string, data []byte) {
	const oddLines = "its stream has lines that clients read in different ways"
	if len(raw) == 0 {
		return "", nil
	}
	odd := a.afterCR && raw[0] != '\n'
	a.afterCR = raw[len(raw)-1] == '\r'
	names, datas := 0, 0
	for line := range bytes.SplitSeq(raw, []byte("\n")) {
		line = bytes.TrimSuffix(line, []byte("\r"))
		field, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch string(field) {
		case "data":
			data, datas = bytes.TrimSpace(value), datas+1
		case "event":
			name, names = string(value), names+1
		case "", "id", "retry":
			odd = odd || bytes.Contains(value, []byte("data:")) // A client may take more characters than CR and LF for the end of a line.
		default:
			odd = true
		}
		odd = odd || bytes.ContainsRune(line, '\r')
	}
	if odd || names > 1 || datas > 1 {
		a.traced = a.traced || mentionsCall(raw)
		a.reject(oddLines)
	}
	return name, data
}

// readJSON parses a body or an event, and has take remove the calls that are in their proper places.
func (a *Audit) readJSON(data []byte, take func(object)) {
	o, err := parseStrictly(data)
	if err != nil && utf8.Valid(data) { // A server in JavaScript may split an emoji of the model's text between two events.
		o, err = parseObject(data)
		a.halfCharacter = true
	}
	if err != nil {
		a.traced = a.traced || mentionsCall(data)
		a.reject("its JSON is malformed or too large, repeats a key, or is not UTF-8")
		return
	}
	if misspellsKey(o) {
		a.reject("it spells a key of its protocol in another way")
	}
	a.traced = a.traced || holdsCall(o)
	take(o)
	if holdsCall(o) {
		a.rejectCall("it has a tool call in a form or a place that Holdco can't read")
	}
}

// Finish ends the audit, once Reply has read the same bytes. cut is the error that broke the reply off, or nil.
func (a *Audit) Finish(cut error) Finding {
	if errors.Is(cut, ErrOversized) {
		return Finding{Unreadable: cut.Error()}
	}
	if !a.hasPlainType() {
		a.reject("its Content-Type is not that of its content")
	}
	var shown []record.ToolCall
	for _, m := range a.reply.Messages() {
		shown = append(shown, m.Calls...)
	}
	traced, r := a.traced || len(shown) > 0, a.reply
	failed := cut != nil || a.status >= http.StatusMultipleChoices || r.fault != nil || r.Stop == "error" || !r.Ended && r.Stop == ""
	switch {
	case failed && !traced: // No client looks for a reply in the body of an error status.
		return Finding{Garbled: a.doubt != "" && a.status < http.StatusMultipleChoices}
	case !traced:
		return Finding{Unreadable: a.doubt}
	case cut != nil || a.doubt == "" && (failed || !a.ended):
		return Finding{Unreadable: notEnded}
	}
	return Finding{Unreadable: cmp.Or(a.doubt, a.callDoubt, a.compareCalls(shown))}
}

// compareCalls returns a reason if a call's input is open to several readings, or if shown are not the calls that the audit found.
func (a *Audit) compareCalls(shown []record.ToolCall) string {
	const missed = "it has more tool calls than Holdco keeps, or has them in a form that clients read in different ways"
	if len(shown) != len(a.calls) {
		return missed
	}
	parameters := a.reply.request.parameterNames()
	for i, c := range a.calls {
		input := object{"input": c.input.String()}
		if !c.freeText {
			// Some clients repair or complete such JSON, and run the result.
			var err error
			if input, err = parseStrictly([]byte(cmp.Or(c.input.String(), "{}"))); err != nil {
				return "the input of a tool call is not one whole JSON object in UTF-8 with no repeated key"
			}
		}
		if a.halfCharacter && strings.ContainsRune(c.name+compact(input), utf8.RuneError) {
			return "a tool call has half of a character, which clients repair in different ways"
		}
		if hasTwinKeys(input) || misspellsParameter(input, parameters[c.name]) {
			return "the input of a tool call has a key that differs from another, or from its tool's own, only in case"
		}
		if shown[i].Name != c.name || shown[i].Input != compact(input) {
			return missed
		}
	}
	return ""
}

// hasPlainType reports whether the reply has one Content-Type, which names the form that the reply was read in, and UTF-8.
func (a *Audit) hasPlainType() bool {
	if len(a.contentTypes) != 1 {
		return false
	}
	want := "application/json"
	if a.streamed {
		want = "text/event-stream"
	}
	kind, parameters, err := mime.ParseMediaType(a.contentTypes[0])
	return err == nil && kind == want && slices.Contains([]string{"", "utf-8", "utf8"}, strings.ToLower(parameters["charset"]))
}
