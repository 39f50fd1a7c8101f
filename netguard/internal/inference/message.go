package inference

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"holdco/record"
)

// These ratios are used to estimate tokens when the provider reports no count.
const bytesPerToken, tokensPerAttachment = 4, 1600

// Message is one message of a conversation, in a form common to all protocols. A model's message has the same form whether it is
// read from the reply or from a later request that repeats it.
type Message struct {
	Role           string
	Text, Thinking string
	Calls          []record.ToolCall
	Results        []record.ToolResult
	// Attachments describe all other content, such as images, each by its type, size and digest.
	Attachments []string
}

// Digest returns a hash of the message's content.
func (m Message) Digest() [sha256.Size]byte {
	h := sha256.New()
	write := func(label string, texts ...string) {
		for _, s := range texts {
			fmt.Fprintf(h, "%s %d %s", label, len(s), s)
		}
	}
	write("message", m.Role, m.Text, m.Thinking)
	for _, c := range m.Calls {
		write("call", c.ID, c.Name, c.Input)
	}
	for _, r := range m.Results {
		write("result", r.ID, r.Text, strconv.FormatBool(r.Failed))
	}
	write("attachment", m.Attachments...)
	return [sha256.Size]byte(h.Sum(nil))
}

// Size is the number of bytes of text in the message.
func (m Message) Size() int {
	n := len(m.Text) + len(m.Thinking)
	for _, c := range m.Calls {
		n += len(c.Name) + len(c.Input)
	}
	for _, r := range m.Results {
		n += len(r.Text)
	}
	return n
}

func estimateTokens(messages []Message) (n int64) {
	for _, m := range messages {
		n += int64((m.Size()+bytesPerToken-1)/bytesPerToken + tokensPerAttachment*len(m.Attachments))
	}
	return n
}

// readContext returns all of a request's messages. Each block of the system prompt becomes a separate message: harnesses change a
// few blocks with every request, and this way only the changed blocks are recorded again.
func readContext(request object) (messages []Message) {
	if tools := list(request["tools"]); len(tools) > 0 {
		dropCacheControl(tools...)
		messages = append(messages, Message{Role: "tools", Text: compact(tools)})
	}
	for _, block := range slices.Concat(list(request["system"]), list(request["instructions"])) {
		messages = append(messages, readMessage(object{"role": "system", "content": block}))
	}
	for _, m := range list(request["messages"]) {
		messages = append(messages, readMessage(m))
	}
	return append(messages, readItems(slices.Concat(list(request["prompt"]), list(request["input"])))...)
}

func readMessage(in any) Message {
	m := Message{Role: text(in, "role")}
	var texts, thoughts []string
	for _, block := range list(in, "content") {
		switch kind := text(block, "type"); {
		case kind == "thinking":
			thoughts = append(thoughts, text(block, "thinking"))
		case kind == "redacted_thinking":
		case strings.HasSuffix(kind, "tool_use"):
			m.Calls = append(m.Calls, record.ToolCall{ID: text(block, "id"), Name: text(block, "name"), Input: arguments(at(block, "input"))})
		case kind == "tool_result":
			inner := readMessage(object{"content": at(block, "content")})
			m.Results = append(m.Results, record.ToolResult{ID: text(block, "tool_use_id"), Text: inner.Text, Failed: at(block, "is_error") == true})
			m.Attachments = append(m.Attachments, inner.Attachments...)
		case kind == "text" || kind == "input_text" || kind == "output_text" || kind == "refusal" || kind == "" && text(block) != "":
			if s := cmp.Or(text(block, "text"), text(block, "refusal"), text(block)); s != "" {
				texts = append(texts, s)
			}
		case block != "":
			m.Attachments = append(m.Attachments, attachment(block))
		}
	}
	m.Text = cmp.Or(strings.Join(texts, "\n"), text(in, "refusal"))
	m.Thinking = cmp.Or(strings.Join(thoughts, "\n"), text(in, "reasoning_content"), text(in, "reasoning"))
	for _, call := range list(in, "tool_calls") {
		name, input := text(call, "function", "name"), at(call, "function", "arguments")
		if custom := at(call, "custom"); custom != nil {
			name, input = text(custom, "name"), object{"input": text(custom, "input")}
		}
		m.Calls = append(m.Calls, record.ToolCall{ID: text(call, "id"), Name: name, Input: arguments(input)})
	}
	if id := text(in, "tool_call_id"); id != "" {
		m.Results, m.Text = append(m.Results, record.ToolResult{ID: id, Text: m.Text}), ""
	}
	return m
}

// arguments returns a tool call's input in canonical form. The input may be an object, or a string that holds JSON.
func arguments(v any) string {
	s, isText := asText(v)
	if v == nil || isText && s == "" {
		return "{}"
	}
	if !isText {
		return compact(v)
	}
	if o, err := parseObject([]byte(s)); err == nil {
		return compact(o)
	}
	return s
}

// argumentsText returns a call's input, or a piece of it, as JSON. Most servers send that in a string, and some as a bare object.
func argumentsText(v any) string {
	if s, isText := asText(v); isText || v == nil {
		return s
	}
	return compact(v)
}

// dropCacheControl removes the cache markers, which harnesses move with each request, and which would change a message's digest.
func dropCacheControl(blocks ...any) {
	for _, block := range blocks {
		o, _ := block.(object)
		delete(o, "cache_control")
	}
}

func attachment(block any) string {
	dropCacheControl(block)
	whole := compact(block)
	return fmt.Sprintf("%.40s, %d bytes, sha256:%x", cmp.Or(text(block, "type"), "unknown"), len(whole), sha256.Sum256([]byte(whole)))
}
