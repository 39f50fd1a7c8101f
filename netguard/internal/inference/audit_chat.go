package inference

import (
	"encoding/json"
	"strings"
)

// This file audits OpenAI's Chat Completions protocol.

type chatAudit struct {
	// byIndex and byID hold the newest call with each index and each id. A call that has no index is under -1.
	byIndex  map[int]*auditedCall
	byID     map[string]*auditedCall
	finished bool
}

// onlyChoice returns the one choice of a body or a chunk, or nil. Of several, clients take the first, or mix them all.
func (a *Audit) onlyChoice(o object) object {
	choices := a.listOf(o["choices"])
	if len(choices) == 0 {
		return nil
	}
	if index := choices[0]["index"]; len(choices) > 1 || index != nil && position(index) != 0 {
		a.reject("it has several choices")
	}
	return choices[0]
}

// takeToolCalls checks the content of a message or a delta, and removes and returns its calls.
func (a *Audit) takeToolCalls(v any) []object {
	message, _ := v.(object)
	parts, _ := message["content"].([]any)
	for _, part := range parts {
		if kind := text(part, "type"); kind != "text" && kind != "thinking" && kind != "refusal" {
			a.rejectCall(unknownKind)
		}
	}
	calls := a.listOf(message["tool_calls"])
	delete(message, "tool_calls")
	for _, call := range calls {
		if kind := a.textOf(call["type"]); kind != "" && kind != "function" || call["custom"] != nil {
			a.rejectCall(unknownKind)
		}
		if _, isObject := call["function"].(object); !isObject && call["function"] != nil {
			a.rejectCall(illTyped)
		}
	}
	return calls
}

func (a *Audit) chatBody(o object) {
	for _, call := range a.takeToolCalls(a.onlyChoice(o)["message"]) {
		a.addCall(call["id"], at(call, "function", "name")).input.WriteString(argumentsText(at(call, "function", "arguments")))
	}
}

func (a *Audit) chatEvent(name string, o object) {
	choice := a.onlyChoice(o)
	if choice != nil && name != "" && name != "message" {
		a.rejectIfCalls("its events have names, for which some clients skip them")
	}
	for _, piece := range a.takeToolCalls(choice["delta"]) {
		a.readCallPiece(piece)
	}
	a.chat.finished = a.chat.finished || text(choice, "finish_reason") != ""
}

// readCallPiece reads a piece of a streamed call. Clients match pieces to calls by index, by id or by both, so the two must agree.
// Gemini gives all of its calls the same index or none. That is safe once the earlier call is complete, since a client that joins
// the two gets no new input from them, but only JSON that doesn't parse.
func (a *Audit) readCallPiece(piece object) {
	s := &a.chat
	if s.byIndex == nil {
		s.byIndex, s.byID = map[int]*auditedCall{}, map[string]*auditedCall{}
	}
	index, id, name := position(piece["index"]), a.textOf(piece["id"]), a.textOf(at(piece, "function", "name"))
	input := at(piece, "function", "arguments")
	more := argumentsText(input)
	if index < 0 && piece["index"] != nil {
		a.reject(outOfOrder)
	}
	if a.doubt != "" {
		return
	}
	c := s.byIndex[index]
	otherID := c != nil && id != "" && id != c.id
	if c == nil || name != "" && (otherID || strings.HasPrefix(more, "{") && strings.HasSuffix(c.input.String(), "}")) {
		if !c.isComplete() || !s.byID[id].isComplete() {
			a.reject(outOfOrder)
		}
		c = a.addCall(id, name)
		s.byIndex[index] = c
		if id != "" {
			s.byID[id] = c
		}
		c.input.WriteString(more)
		return
	}
	_, isObject := input.(object)
	// A client may take a repeated name for a new call if the input so far looks whole, even if only white space follows.
	padded := name != "" && more != "" && strings.TrimSpace(more) == "" && strings.HasSuffix(strings.TrimSpace(c.input.String()), "}")
	if otherID || name != "" && name != c.name || padded || isObject && c.input.Len() > 0 {
		a.reject(disagreeing)
	}
	if more != "" && (index < 0 || s.finished) {
		a.reject(outOfOrder)
	}
	c.input.WriteString(more)
}

// isComplete reports whether a call's input is whole. It is true of a nil call.
func (c *auditedCall) isComplete() bool { return c == nil || json.Valid([]byte(c.input.String())) }
