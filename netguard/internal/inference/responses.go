package inference

import (
	"cmp"
	"slices"
	"strings"
)

// This file reads OpenAI's Responses protocol, in which a conversation is a flat list of items.

// readItems converts a list of items to messages. Consecutive items from the model become one message, since they were one reply.
func readItems(items []any) (messages []Message) {
	for i := 0; i < len(items); i++ {
		if !isModelItem(items[i]) {
			messages = append(messages, readGuestItem(items[i]))
			continue
		}
		first := i
		for i+1 < len(items) && isModelItem(items[i+1]) {
			i++
		}
		messages = append(messages, readMessage(joinItems(items[first:i+1])))
	}
	return messages
}

func isModelItem(item any) bool {
	kind := text(item, "type")
	return text(item, "role") == "assistant" || kind == "reasoning" || strings.HasSuffix(kind, "_call")
}

func readGuestItem(item any) Message {
	switch kind := text(item, "type"); {
	case kind == "additional_tools":
		return Message{Role: "tools", Text: compact(at(item, "tools"))}
	case strings.HasSuffix(kind, "_output"):
		output := at(item, "output")
		switch kind {
		case "tool_search_output":
			output = compact(at(item, "tools"))
		case "shell_call_output":
			output = compact(output)
		}
		result := object{"type": "tool_result", "tool_use_id": callID(item), "content": output, "is_error": text(item, "status") == "failed"}
		return readMessage(object{"role": "tool", "content": result})
	case at(item, "role") != nil:
		return readMessage(item)
	}
	return readMessage(object{"role": "user", "content": item}) // plain text, or an attachment such as a compaction
}

// joinItems converts the model's items to one message, made of content blocks in Anthropic's format.
func joinItems(items []any) object {
	var blocks []any
	for _, item := range items {
		switch kind := text(item, "type"); {
		case kind == "reasoning":
			for _, part := range slices.Concat(list(item, "summary"), list(item, "content")) {
				blocks = append(blocks, object{"type": "thinking", "thinking": text(part, "text")})
			}
		case strings.HasSuffix(kind, "_call"):
			blocks = append(blocks, object{"type": "tool_use", "id": callID(item), "name": callName(item), "input": callInput(item)})
		case kind == "message" || kind == "":
			blocks = append(blocks, list(item, "content")...)
		default:
			blocks = append(blocks, item)
		}
	}
	return object{"role": "assistant", "content": blocks}
}

func callID(item any) string { return cmp.Or(text(item, "call_id"), text(item, "id")) }

// callName returns a tool's name, with any namespace joined to it as other harnesses do: mcp__office__hire.
func callName(item any) string {
	name := cmp.Or(text(item, "name"), strings.TrimSuffix(text(item, "type"), "_call"))
	if namespace := text(item, "namespace"); namespace != "" && namespace != "functions" {
		return strings.TrimSuffix(namespace, "__") + "__" + name
	}
	return name
}

func callInput(item any) any {
	if text(item, "type") == "custom_tool_call" { // Its input is free text.
		return object{"input": text(item, "input")}
	}
	return cmp.Or(at(item, "arguments"), at(item, "action"), at(item, "operation"))
}

func (r *Reply) responsesEvent(o object) EventKind {
	where, delta := partKey{0, count(o["output_index"])}, text(o["delta"])
	switch kind := text(o["type"]); kind {
	case "keepalive":
		return Idle
	case "response.created", "response.queued", "response.in_progress":
		r.readCommon(o["response"])
		return Opening
	case "response.output_item.added":
		if item := o["item"]; strings.HasSuffix(text(item, "type"), "_call") {
			r.add(where, object{"type": "tool_use", "id": callID(item), "name": callName(item)}, "", "", "")
		}
	case "response.output_text.delta", "response.refusal.delta":
		r.add(where, nil, delta, "", "")
	case "response.reasoning_summary_text.delta", "response.reasoning_text.delta":
		r.add(where, nil, "", delta, "")
	case "response.function_call_arguments.delta", "response.custom_tool_call_input.delta":
		r.add(where, nil, "", "", delta)
	case "response.output_item.done":
		// The completed item replaces its streamed pieces.
		r.itemBytes += roughBytes(o["item"])
		if len(r.items) < maxParts && r.itemBytes <= maxKept {
			r.items = append(r.items, o["item"])
			delete(r.parts, where)
		}
	case "response.completed", "response.done", "response.incomplete", "response.failed":
		r.readCommon(o["response"])
		r.readResponse(o["response"], strings.TrimPrefix(kind, "response."))
	}
	return Content
}

// readResponse reads a finished response. status is used if the response has no status of its own.
func (r *Reply) readResponse(response any, status string) {
	r.Ended = true
	r.Stop = cmp.Or(text(response, "incomplete_details", "reason"), text(response, "status"), status)
	r.readUsage(at(response, "usage"), true)
	// Some servers send the items only as stream events, and some only in the final response.
	if output := list(response, "output"); len(output) > len(r.items) {
		r.items = output
	}
	if len(r.items) > 0 {
		clear(r.parts)
	}
	for _, item := range r.items {
		r.refused = r.refused || slices.ContainsFunc(list(item, "content"), func(part any) bool { return text(part, "type") == "refusal" })
	}
	if r.Stop == "failed" && r.fault == nil {
		r.noteFault("the response failed, and the provider gave no reason")
	}
}
