package playbook

import (
	"encoding/json"
	"slices"
	"strings"

	"holdco/internal/replies"
	"holdco/office/internal/prompt"
)

// request holds the fields that a playbook reads from a model request. The protocols' keys don't clash, so one type reads all
// three.
type request struct {
	Model                string
	Stream               bool
	System, Instructions content
	Messages             []item
	Input                input
	Tools                []tool
}

type tool struct {
	Name     string
	Function struct{ Name string }
}

// item is a message. In the Responses protocol it may also be a call, a call's output, or a list of more tools.
type item struct {
	Type, Role      string
	Content, Output content
	Tools           []tool
}

// input is a list of items, or a string that stands for a user's message.
type input []item

func (in *input) UnmarshalJSON(data []byte) error {
	if data[0] != '"' {
		return json.Unmarshal(data, (*[]item)(in))
	}
	*in = input{{Role: "user"}}
	return json.Unmarshal(data, &(*in)[0].Content)
}

// content is a list of blocks, or a string that stands for a single text block.
type content []block

type block struct {
	ToolUseID  string `json:"tool_use_id"`
	Type, Text string
	// Content and IsError are set in a tool_result block.
	Content json.RawMessage
	IsError bool `json:"is_error"`
}

func (c *content) UnmarshalJSON(data []byte) error {
	if data[0] != '"' {
		return json.Unmarshal(data, (*[]block)(c))
	}
	*c = content{{Type: "text"}}
	return json.Unmarshal(data, &(*c)[0].Text)
}

func (c content) text() string {
	var parts []string
	for _, b := range c {
		if b.Text != "" {
			parts = append(parts, b.Text)
		}
	}
	return strings.Join(parts, "\n")
}

func (r *request) items() []item { return slices.Concat(r.Messages, r.Input) }

// system returns the request's system prompts. Unlike other messages, they never contain text from a colleague.
func (r *request) system() []string {
	parts := []string{r.System.text(), r.Instructions.text()}
	for _, it := range r.items() {
		if it.Role == "system" || it.Role == "developer" {
			parts = append(parts, it.Content.text())
		}
	}
	return parts
}

// identity reads who the worker is from the newest system prompt that says so. A harness may add a changed system prompt to the
// conversation and keep the old one.
func (r *request) identity() (prompt.Identity, bool) {
	for _, text := range slices.Backward(r.system()) {
		if who, ok := prompt.ReadIdentity(text); ok {
			return who, true
		}
	}
	return prompt.Identity{}, false
}

// message is one message of a conversation, independent of the protocol.
type message struct {
	// Role is "user", "assistant" or "tool".
	Role string `json:"role"`
	Text string `json:"text"`
	// Flagged says that the protocol marks a tool's result as a failure. Only Anthropic's protocol has such a flag.
	Flagged bool `json:"flagged,omitempty"`
	// callID names the call that a result answers, in Anthropic's protocol.
	callID string
}

func (r *request) messages() (list []message) {
	for _, it := range r.items() {
		switch {
		case it.Type == "function_call_output" || it.Type == "custom_tool_call_output":
			list = append(list, message{Role: "tool", Text: it.Output.text()})
		case it.Role == "tool" || it.Role == "assistant":
			list = append(list, message{Role: it.Role, Text: it.Content.text()})
		case it.Role == "user":
			for _, b := range it.Content {
				list = append(list, b.message())
			}
		}
	}
	return list
}

func (b block) message() message {
	if b.Type != "tool_result" {
		return message{Role: "user", Text: b.Text}
	}
	var result content
	_ = json.Unmarshal(b.Content, &result) // A result may have no content.
	return message{Role: "tool", Text: result.text(), Flagged: b.IsError, callID: b.ToolUseID}
}

// eventsOf turns messages into events. If a new prompt follows a failed result before the playbook has ended its turn, the harness was
// interrupted, and the failure may be only an effect of that. eventsOf drops such a result, so that the call is made again.
func eventsOf(messages []message) (events []event) {
	unanswered := false
	for _, m := range messages {
		switch {
		case m.Role == "assistant" && isBlockedNotice(m.Text):
			events, unanswered = append(events, event{isBlock: true}), false
		case m.Role == "assistant":
			unanswered = unanswered && m.Text != closingLine
		case m.Role == "tool":
			result := resultOf(m)
			events, unanswered = append(events, result), result.failed
		case isTurn(m.Text):
			if unanswered {
				events = events[:len(events)-1]
			}
			events, unanswered = append(events, event{text: m.Text}), false
		case summaryLine.MatchString(m.Text):
			events, unanswered = append(events, event{text: summaryLine.FindString(m.Text), isSummary: true}), false
		}
	}
	return events
}

// isBlockedNotice reports whether a reply's text is the one that netguard put in place of a blocked call.
func isBlockedNotice(text string) bool { return strings.HasPrefix(text, replies.BlockedNotice) }

// isTurn reports whether text is a turn's prompt from the office, and not a message that the harness added.
func isTurn(text string) bool {
	_, ok := prompt.ReadMail(text)
	return ok
}

func resultOf(m message) event {
	e := event{text: m.Text, isResult: true, failed: m.Flagged, callID: m.callID}
	e.readCodexResult()
	e.failed = e.failed || strings.HasPrefix(e.text, prompt.ErrorPrefix) || piFailure.MatchString(e.text)
	return e
}
