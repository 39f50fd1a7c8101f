package playbook

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
)

type object = map[string]any

// sendEvent writes one server-sent event, under its type if it has one.
func sendEvent(w io.Writer, data object) {
	if name, ok := data["type"]; ok {
		fmt.Fprintf(w, "event: %s\n", name)
	}
	text, _ := json.Marshal(data) // It holds only strings, numbers and checked JSON.
	fmt.Fprintf(w, "data: %s\n\n", text)
}

// anthropic is the Messages API.
type anthropic struct{}

func (anthropic) message(r reply, blocks []object, stop any, output int) object {
	return object{"id": fmt.Sprintf("msg_playbook_%d", r.serial), "type": "message", "role": "assistant", "model": r.model,
		"content": blocks, "stop_reason": stop, "stop_sequence": nil, "usage": object{"input_tokens": r.input, "output_tokens": output}}
}

func (anthropic) block(r reply) (block object, stop string) {
	if r.tool == "" {
		return object{"type": "text", "text": r.text}, "end_turn"
	}
	return object{"type": "tool_use", "id": fmt.Sprintf("toolu_playbook_%d", r.serial), "name": r.tool, "input": r.args}, "tool_use"
}

func (a anthropic) whole(r reply) any {
	block, stop := a.block(r)
	return a.message(r, []object{block}, stop, r.output)
}

func (a anthropic) stream(w io.Writer, r reply) {
	block, stop := a.block(r)
	delta := object{"type": "text_delta", "text": r.text}
	if r.tool == "" {
		block["text"] = ""
	} else {
		block["input"], delta = object{}, object{"type": "input_json_delta", "partial_json": string(r.args)}
	}
	sendEvent(w, object{"type": "message_start", "message": a.message(r, []object{}, nil, 1)})
	sendEvent(w, object{"type": "content_block_start", "index": 0, "content_block": block})
	sendEvent(w, object{"type": "content_block_delta", "index": 0, "delta": delta})
	sendEvent(w, object{"type": "content_block_stop", "index": 0})
	sendEvent(w, object{"type": "message_delta", "delta": object{"stop_reason": stop, "stop_sequence": nil},
		"usage": object{"output_tokens": r.output}})
	sendEvent(w, object{"type": "message_stop"})
}

var errorTypes = map[int]string{
	http.StatusUnauthorized:          "authentication_error",
	http.StatusNotFound:              "not_found_error",
	http.StatusRequestEntityTooLarge: "request_too_large",
}

func errorType(status int) string { return cmp.Or(errorTypes[status], "invalid_request_error") }

func (anthropic) failure(status int, message string) any {
	return object{"type": "error", "error": object{"type": errorType(status), "message": message}}
}

// openAI is the chat completions API.
type openAI struct{}

func (openAI) completion(r reply, kind string, choices ...object) object {
	return object{"id": fmt.Sprintf("chatcmpl-playbook-%d", r.serial), "object": kind, "created": 0, "model": r.model,
		"choices": append([]object{}, choices...)}
}

func (openAI) message(r reply) (message object, finish string) {
	if r.tool == "" {
		return object{"role": "assistant", "content": r.text}, "stop"
	}
	call := object{"index": 0, "id": fmt.Sprintf("call_playbook_%d", r.serial), "type": "function",
		"function": object{"name": r.tool, "arguments": string(r.args)}}
	return object{"role": "assistant", "content": nil, "tool_calls": []object{call}}, "tool_calls"
}

func (openAI) withUsage(r reply, completion object) object {
	completion["usage"] = object{"prompt_tokens": r.input, "completion_tokens": r.output, "total_tokens": r.input + r.output}
	return completion
}

func (o openAI) whole(r reply) any {
	message, finish := o.message(r)
	return o.withUsage(r, o.completion(r, "chat.completion", object{"index": 0, "message": message, "finish_reason": finish}))
}

func (o openAI) stream(w io.Writer, r reply) {
	const kind = "chat.completion.chunk"
	message, finish := o.message(r)
	sendEvent(w, o.completion(r, kind, object{"index": 0, "delta": message, "finish_reason": nil}))
	sendEvent(w, o.completion(r, kind, object{"index": 0, "delta": object{}, "finish_reason": finish}))
	sendEvent(w, o.withUsage(r, o.completion(r, kind)))
	fmt.Fprint(w, "data: [DONE]\n\n")
}

func (openAI) failure(status int, message string) any {
	return object{"error": object{"type": errorType(status), "message": message}}
}
