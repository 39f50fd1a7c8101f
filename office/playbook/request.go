package playbook

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"holdco/office/internal/prompt"
)

// request is what the playbook needs of either protocol. Their keys don't clash, so one type reads both.
type request struct {
	Model    string
	Stream   bool
	System   content
	Messages []struct {
		Role    string
		Content content
	}
	Tools []struct {
		Name     string
		Function struct{ Name string }
	}
}

// content is a list of blocks, or a string that stands for one.
type content []block

type block struct {
	Type, Text string
	// Content and IsError are those of a tool_result.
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
		parts = append(parts, b.Text)
	}
	return strings.Join(parts, "\n")
}

// identity comes from the system prompt alone, where no colleague can write.
func (r *request) identity() (prompt.Identity, bool) {
	system := r.System.text()
	for _, m := range r.Messages {
		if m.Role == "system" || m.Role == "developer" {
			system += "\n" + m.Content.text()
		}
	}
	return prompt.ReadIdentity(system)
}

// events leaves out a failure that a prompt follows with no word of the playbook's between. The harness was cut short
// there, and made that result up or lost the rest, so the call is due again.
func (r *request) events() []event {
	var events []event
	unanswered := false
	add := func(e event) {
		if _, isTurn := prompt.ReadMail(e.text); !e.isResult && isTurn && unanswered {
			events, unanswered = events[:len(events)-1], false
		} else if !e.isResult && !isTurn && !strings.HasPrefix(e.text, prompt.SummaryHeading) {
			return // It is the harness's own.
		}
		events, unanswered = append(events, e), e.failed
	}
	for _, m := range r.Messages {
		switch text := m.Content.text(); m.Role {
		case "tool":
			add(event{text: text, isResult: true, failed: strings.HasPrefix(text, prompt.ErrorPrefix) || piFailure.MatchString(text)})
		case "user":
			for _, b := range m.Content {
				add(b.event())
			}
		case "assistant":
			unanswered = unanswered && text != closingLine
		}
	}
	return events
}

func (r *request) asksSummary() bool {
	if len(r.Messages) == 0 {
		return false
	}
	last := r.Messages[len(r.Messages)-1]
	return last.Role == "user" && len(last.Content) > 0 && last.Content[len(last.Content)-1].Text == prompt.AskSummary
}

// piFailure is how Pi tells of a failed call where the protocol has no flag for that.
var piFailure = regexp.MustCompile(`(^|\n)(Command (exited with code \d+|timed out after \S+ seconds|aborted)|No result provided|Tool \S+ not found)$`)

func (b block) event() event {
	if b.Type != "tool_result" {
		return event{text: b.Text}
	}
	var result content
	_ = json.Unmarshal(b.Content, &result) // A result may have no content.
	return event{text: result.text(), isResult: true, failed: b.IsError}
}

// claudeShell is Claude Code's, whose working folder lasts from one call to the next.
const claudeShell = "Bash"

// toolName returns what the harness calls a tool. One that it doesn't offer is called all the same,
// and the harness's error is the result.
func (r *request) toolName(name string) string {
	spellings := []string{name, "mcp__office__" + name}
	if name == shellTool {
		spellings = []string{name, "bash", claudeShell}
	}
	for _, t := range r.Tools {
		if offered := cmp.Or(t.Name, t.Function.Name); slices.Contains(spellings, offered) {
			return offered
		}
	}
	return name
}
