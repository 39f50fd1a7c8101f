package inference

import (
	"slices"
	"strings"
)

// This file audits OpenAI's Responses protocol. A stream gives each call up to four times: in pieces, at the end of its input, as a
// finished item, and in the final response. Clients differ in which they use, so all must agree.

// plainItems are the kinds of output item that can't be calls, and plainParts the kinds of content that they may have.
var (
	plainItems = []string{"message", "reasoning", "compaction"}
	plainParts = []string{"output_text", "text", "refusal", "reasoning_text", "summary_text"}
)

type responsesAudit struct {
	// open holds the calls that a stream has added and not yet finished.
	open []*openItem
}

type openItem struct {
	call   *auditedCall
	itemID string
	index  int
}

// takeItem checks an output item. It removes and returns the item's call, if it is one.
func (a *Audit) takeItem(item object) *auditedCall {
	kind := text(item, "type")
	if kind != "function_call" && kind != "custom_tool_call" {
		isUnknown := func(part any) bool {
			return at(part, "type") != nil && !slices.Contains(plainParts, text(part, "type"))
		}
		if !slices.Contains(plainItems, kind) || slices.ContainsFunc(list(item, "content"), isUnknown) {
			a.rejectCall(unknownKind)
		}
		return nil
	}
	if a.textOf(item["name"]) == "" || item["namespace"] != nil && a.textOf(item["namespace"]) == "" {
		a.reject(illTyped)
	}
	c := &auditedCall{id: callID(item), name: callName(item), freeText: kind == "custom_tool_call"}
	if c.freeText {
		c.input.WriteString(a.textOf(item["input"]))
	} else {
		c.input.WriteString(argumentsText(item["arguments"]))
	}
	clear(item)
	return c
}

// agreesWith reports whether whole is the finished form of c, whose input may not have been streamed.
func (c *auditedCall) agreesWith(whole *auditedCall) bool {
	return c.name == whole.name && c.freeText == whole.freeText && (c.input.Len() == 0 || c.sameInput(whole.input.String()))
}

// sameInput allows for a gateway that encodes the JSON anew.
func (c *auditedCall) sameInput(other string) bool {
	own := c.input.String()
	if own == other || c.freeText {
		return own == other
	}
	_, ownErr := parseStrictly([]byte(own))
	_, otherErr := parseStrictly([]byte(other))
	return (own == "" || ownErr == nil) && (other == "" || otherErr == nil) && arguments(own) == arguments(other)
}

// finishCall compares a streamed call with its finished form, and gives it the input of that if it had none.
func (a *Audit) finishCall(c, whole *auditedCall) {
	if !c.agreesWith(whole) {
		a.reject(disagreeing)
	}
	if c.input.Len() == 0 {
		c.input.WriteString(whole.input.String())
	}
}

func (a *Audit) responsesEvent(name string, o object) {
	kind := text(o, "type")
	if name != "" && name != "message" && name != kind {
		a.rejectIfCalls("the names of its events are not their types")
	}
	switch kind {
	case "response.output_item.added":
		a.addItem(o)
	case "response.output_item.done":
		a.finishItem(o)
	case "response.function_call_arguments.delta", "response.custom_tool_call_input.delta":
		if c := a.continuedCall(o); c != nil {
			c.input.WriteString(a.textOf(o["delta"]))
		}
		clear(o)
	case "response.function_call_arguments.done", "response.custom_tool_call_input.done":
		a.finishInput(o)
		clear(o)
	case "response.completed", "response.done", "response.incomplete", "response.failed":
		a.ended = true
		response, _ := o["response"].(object)
		a.finalResponse(response)
	default:
		if o["item"] != nil || !isBlank(at(o, "response", "output")) {
			a.rejectIfCalls(outOfOrder)
			for _, item := range a.listOf(slices.Concat(list(o["item"]), list(o, "response", "output"))) {
				a.takeItem(item)
			}
		}
	}
}

// addItem reads the start of an item. llama.cpp gives its items no index, and finishes them all at the end. A client that goes by
// index then gives one call the input of another, which is harmless only if both are calls of the same tool.
func (a *Audit) addItem(o object) {
	s := &a.responses
	item, _ := o["item"].(object)
	added := &openItem{itemID: text(item, "id"), index: position(o["output_index"])}
	added.call = a.takeItem(item)
	earlier := a.newestAt(added.index)
	follows := earlier != nil && added.index < 0 && earlier.call.isComplete() && (added.call == nil || added.call.name == earlier.call.name)
	if len(s.open) >= maxParts || earlier != nil && !follows {
		a.reject(outOfOrder)
	} else if added.call != nil {
		a.calls, s.open = append(a.calls, added.call), append(s.open, added)
	}
}

// newestAt returns the newest open call with an index, or nil. The index -1 stands for none.
func (a *Audit) newestAt(index int) *openItem {
	for _, item := range slices.Backward(a.responses.open) {
		if item.index == index {
			return item
		}
	}
	return nil
}

// mayBe reports whether an event's item id fits an open call. That and the index must agree, since a client may go by either.
func (item *openItem) mayBe(id string) bool {
	return id == "" || item.itemID == "" || id == item.itemID
}

// continuedCall returns the call whose input an event continues or ends, or nil if there is none.
func (a *Audit) continuedCall(o object) *auditedCall {
	item := a.newestAt(position(o["output_index"]))
	if item == nil || !item.mayBe(text(o, "item_id")) || item.call.freeText != strings.Contains(text(o, "type"), "custom_tool_call") {
		a.reject(outOfOrder)
		return nil
	}
	return item.call
}

func (a *Audit) finishInput(o object) {
	c := a.continuedCall(o)
	if c == nil {
		return
	}
	whole := &auditedCall{name: c.name, freeText: c.freeText}
	if c.freeText {
		whole.input.WriteString(a.textOf(o["input"]))
	} else {
		whole.input.WriteString(a.textOf(o["arguments"]))
	}
	a.finishCall(c, whole)
}

func (a *Audit) finishItem(o object) {
	s := &a.responses
	item, _ := o["item"].(object)
	index, id := position(o["output_index"]), text(item, "id")
	i := slices.IndexFunc(s.open, func(open *openItem) bool { return open.index == index })
	switch whole := a.takeItem(item); {
	case whole == nil && (i < 0 || index < 0):
	case i < 0: // Some servers send only finished items.
		a.calls = append(a.calls, whole)
	case whole == nil || !s.open[i].mayBe(id):
		a.reject(disagreeing)
	default:
		a.finishCall(s.open[i].call, whole)
		s.open = slices.Delete(s.open, i, i+1)
	}
}

// finalResponse reads a whole body, or the response that ends a stream. Some servers leave the items out of that.
func (a *Audit) finalResponse(response object) {
	output := a.listOf(response["output"])
	var calls []*auditedCall
	for _, item := range output {
		if c := a.takeItem(item); c != nil {
			calls = append(calls, c)
		}
	}
	switch {
	case len(a.calls) == 0:
		a.calls = calls
	case len(output) == 0 && len(a.responses.open) == 0:
	case len(calls) != len(a.calls):
		a.reject(disagreeing)
	default:
		for i, c := range a.calls {
			a.finishCall(c, calls[i])
		}
	}
}
