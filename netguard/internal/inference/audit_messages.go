package inference

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
)

// This file audits Anthropic's Messages protocol.

// plainBlocks are the kinds of content block that can't be calls.
var plainBlocks = []string{"text", "thinking", "redacted_thinking", "compaction", "fallback"}

// messagesEvents are the kinds of event from which clients build a reply, and messagesFields the fields that they take its content from.
var (
	messagesEvents = strings.Fields(`message_start content_block_start content_block_delta content_block_stop message_delta message_stop`)
	messagesFields = strings.Fields(`message content content_block delta`)
)

type messagesAudit struct {
	blocks  []*auditedBlock
	started bool
	// named and unnamed say whether any event had a name, and whether any had none.
	named, unnamed bool
}

type auditedBlock struct {
	call *auditedCall // nil for other content
	// whole is set if the call's input came with the start of the block.
	whole, stopped bool
}

// position returns a JSON value that must be a small whole number, written plainly. It returns -1 for anything else.
func position(v any) int {
	number, _ := v.(json.Number)
	n, err := strconv.ParseUint(string(number), 10, 31)
	if err != nil {
		return -1
	}
	return int(n)
}

func (a *Audit) messagesBody(o object) {
	for _, block := range a.listOf(o["content"]) {
		a.takeBlock(block)
	}
}

// takeBlock reads a content block, whole or as a stream starts it.
func (a *Audit) takeBlock(block object) *auditedBlock {
	kind := text(block, "type")
	if kind != "tool_use" {
		if !slices.Contains(plainBlocks, kind) {
			a.rejectCall(unknownKind)
		}
		return &auditedBlock{}
	}
	b := &auditedBlock{call: a.addCall(block["id"], block["name"])}
	if input := argumentsText(block["input"]); input != "" && input != "{}" {
		b.call.input.WriteString(input)
		b.whole = true
	}
	clear(block)
	return b
}

func (a *Audit) messagesEvent(name string, o object) {
	m, kind := &a.messages, text(o, "type")
	if kind == "ping" || kind == "error" {
		return
	}
	if !slices.Contains(messagesEvents, kind) {
		// Anthropic adds kinds of event, and tells clients to skip those that they don't know.
		if slices.Contains(messagesEvents, name) || slices.ContainsFunc(messagesFields, func(key string) bool { return o[key] != nil }) {
			a.rejectIfCalls("it has content in a kind of event that Holdco can't read")
		}
		return
	}
	// Anthropic's SDKs go by an event's name and skip one that has none, while other clients go by its type.
	m.named, m.unnamed = m.named || name != "", m.unnamed || name == ""
	if name != "" && name != kind || m.named && m.unnamed {
		a.rejectIfCalls("the names of its events are not their types")
	}
	if m.started == (kind == "message_start") {
		a.rejectIfCalls(outOfOrder)
	}
	switch index := position(o["index"]); kind {
	case "message_start":
		m.started = true
		if !isBlank(at(o, "message", "content")) {
			a.rejectIfCalls(outOfOrder)
			a.messagesBody(object{"content": at(o, "message", "content")})
		}
	case "content_block_start":
		if index != len(m.blocks) { // Some clients number the blocks themselves.
			a.rejectIfCalls(outOfOrder)
		}
		block, _ := o["content_block"].(object)
		m.blocks = append(m.blocks, a.takeBlock(block))
	case "content_block_delta", "content_block_stop":
		if index < 0 || index >= len(m.blocks) || m.blocks[index].stopped && kind == "content_block_delta" {
			a.rejectIfCalls(outOfOrder)
		} else if kind == "content_block_stop" {
			m.blocks[index].stopped = true
		} else if b := m.blocks[index]; b.call != nil {
			a.takeInputDelta(b, o)
		}
	case "message_stop":
		a.ended = true
	}
}

func (a *Audit) takeInputDelta(b *auditedBlock, o object) {
	piece := a.textOf(at(o, "delta", "partial_json"))
	if text(o, "delta", "type") != "input_json_delta" || b.whole && piece != "" {
		a.reject(disagreeing)
	}
	b.call.input.WriteString(piece)
	delete(o, "delta")
}
