package export

import (
	"slices"

	"holdco/api"
	"holdco/office/internal/lists"
)

// This file converts a transcript's messages and tools into Inspect's.

// chatMessage is Inspect's ChatMessage.
type chatMessage struct {
	ID       string    `json:"id"`
	Role     string    `json:"role"`
	Content  []content `json:"content"`
	Source   string    `json:"source,omitempty"`
	Metadata extra     `json:"metadata"`
	// ToolCalls is for the role assistant.
	ToolCalls []chatCall `json:"tool_calls,omitempty"`
	// These are for the role tool.
	CallID   string     `json:"tool_call_id,omitempty"`
	Function string     `json:"function,omitempty"`
	Error    *toolError `json:"error,omitempty"`
}

// content is a part of a message. Its type is text or reasoning, and the field of that name is set.
type content struct {
	Type      string `json:"type"`
	Text      string `json:"text,omitempty"`
	Reasoning string `json:"reasoning,omitempty"`
}

type chatCall struct {
	ID         string `json:"id"`
	Function   string `json:"function"`
	Arguments  extra  `json:"arguments"`
	ParseError string `json:"parse_error,omitempty"`
}

type toolError struct {
	Type    string `json:"type"`
	Message string `json:"message"`
}

// contentOf returns a message's reasoning, its text, and a line for each image or file, of which the record keeps only a description.
func (a attachments) contentOf(m *api.ModelMessage) []content {
	parts := []content{}
	if m.GetThinking() != "" {
		parts = append(parts, content{Type: "reasoning", Reasoning: a.text(m.GetThinking())})
	}
	if m.GetText() != "" {
		parts = append(parts, content{Type: "text", Text: a.text(m.GetText())})
	}
	for _, description := range m.GetAttachments() {
		parts = append(parts, content{Type: "text", Text: "[Not recorded: " + description + "]"})
	}
	return parts
}

func (a attachments) callOf(c *api.ToolCall) chatCall {
	call := chatCall{ID: c.GetId(), Function: c.GetName(), Arguments: decodeArguments(c.GetInput())}
	if call.Arguments == nil {
		call.Arguments, call.ParseError = extra{"input": c.GetInput()}, "The arguments can't be read as a JSON object, so `input` has them as text."
	}
	a.literal(call.Arguments)
	return call
}

// toolInfos returns tool definitions as Inspect's ToolInfo. Every model event lists them, so each description is stored once.
func (a attachments) toolInfos(definitions string) []extra {
	return lists.Map(decodeTools(definitions), func(tool offeredTool) extra {
		parameters, schema := extra{"type": "object"}, schemaOf(tool.parameters)
		for _, key := range []string{"properties", "required"} {
			if schema[key] != nil {
				parameters[key] = schema[key]
			}
		}
		return extra{"name": tool.name, "description": a.refer(tool.description), "parameters": parameters}
	})
}

var jsonTypes = []string{"string", "integer", "number", "boolean", "array", "object", "null"}

// schemaOf returns the parts of a JSON Schema that Inspect knows, and of those only what it accepts.
func schemaOf(value any) extra {
	given, _ := value.(extra)
	schema := extra{}
	if name, ok := given["type"].(string); ok && slices.Contains(jsonTypes, name) {
		schema["type"] = name
	} else if names := lists.Filter(stringsIn(given["type"]), func(name string) bool { return slices.Contains(jsonTypes, name) }); len(names) > 0 {
		schema["type"] = names
	}
	if description, ok := given["description"].(string); ok {
		schema["description"] = description
	}
	if values, ok := given["enum"].([]any); ok {
		schema["enum"] = values
	}
	if required := stringsIn(given["required"]); len(required) > 0 {
		schema["required"] = required
	}
	if given["items"] != nil {
		schema["items"] = schemaOf(given["items"])
	}
	if choices, ok := given["anyOf"].([]any); ok {
		schema["anyOf"] = lists.Map(choices, schemaOf)
	}
	if properties, ok := given["properties"].(extra); ok {
		known := extra{}
		for name, property := range properties {
			known[name] = schemaOf(property)
		}
		schema["properties"] = known
	}
	return schema
}

// stringsIn returns the strings in a decoded JSON array.
func stringsIn(value any) (texts []string) {
	items, _ := value.([]any)
	for _, item := range items {
		if text, ok := item.(string); ok {
			texts = append(texts, text)
		}
	}
	return texts
}

// stopReason returns Inspect's word for why a model's reply ended.
func stopReason(r *api.ModelRequest, hasCalls bool) string {
	switch stop := r.GetStop(); {
	case r.GetFailureKind() == "short_context" || stop == "model_context_window_exceeded":
		return "model_length"
	case r.GetFailureKind() == "refusal" || r.GetFailureKind() == "blocked" || stop == "refusal" || stop == "content_filter":
		return "content_filter"
	case stop == "max_tokens" || stop == "length" || stop == "max_output_tokens":
		return "max_tokens"
	case r.GetFailure() != "":
		return "unknown"
	case hasCalls:
		return "tool_calls"
	case stop == "end_turn" || stop == "stop" || stop == "stop_sequence" || stop == "completed":
		return "stop"
	}
	return "unknown"
}
