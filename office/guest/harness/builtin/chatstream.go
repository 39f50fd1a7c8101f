package builtin

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"holdco/office/guest/harness"
	"holdco/office/internal/harnessrpc"
)

// chatAccumulator assembles a streamed chat reply. The SDK's accumulator suits only OpenAI: it drops the reasoning and signatures
// that other servers need back, and it sums token counts that they send as running totals.
type chatAccumulator struct {
	content, reasoning, reasoningContent strings.Builder
	// details are OpenRouter's reasoning_details. lastDetail collects the newest one's text or summary, which comes in pieces.
	details    []object
	lastDetail strings.Builder
	calls      []*streamedCall
	// callAt finds the call that a streamed piece continues, by the piece's index. It has only the newest call for an index,
	// since Gemini gives all of its calls the same index.
	callAt  map[int]*streamedCall
	finish  string
	refused bool
	tokens  harnessrpc.Tokens
}

type streamedCall struct {
	id, name  string
	arguments strings.Builder
	extra     json.RawMessage
}

// chatDelta is an assistant's whole message, or one streamed piece of a message.
type chatDelta struct {
	Content          chatText
	Refusal          string
	Reasoning        string
	ReasoningContent string   `json:"reasoning_content"`
	ReasoningDetails []object `json:"reasoning_details"`
	ToolCalls        []struct {
		Index    int
		ID       string
		Function struct {
			Name      string
			Arguments chatArguments
		}
		Extra json.RawMessage `json:"extra_content"`
	} `json:"tool_calls"`
}

// chatText decodes a message's content, which is either a string or a list of parts. It joins the parts' texts.
type chatText string

func (t *chatText) UnmarshalJSON(data []byte) error {
	if data[0] != '[' {
		return json.Unmarshal(data, (*string)(t))
	}
	var parts []struct{ Text string }
	err := json.Unmarshal(data, &parts)
	for _, part := range parts {
		*t += chatText(part.Text)
	}
	return err
}

// chatArguments is a call's arguments. Most servers send them as a string of JSON, and some as a bare object.
type chatArguments string

func (a *chatArguments) UnmarshalJSON(data []byte) error {
	if data[0] != '{' {
		return json.Unmarshal(data, (*string)(a))
	}
	*a = chatArguments(data)
	return nil
}

type chatUsage struct {
	Prompt     int64 `json:"prompt_tokens"`
	Completion int64 `json:"completion_tokens"`
	Total      int64 `json:"total_tokens"`
	Cache      struct {
		Read  int64 `json:"cached_tokens"`
		Write int64 `json:"cache_write_tokens"`
	} `json:"prompt_tokens_details"`
}

func (a *chatAccumulator) add(data string) error {
	var chunk struct {
		Choices []struct {
			// A server that doesn't stream sends Message in place of Delta.
			Delta, Message chatDelta
			FinishReason   string `json:"finish_reason"`
		}
		Usage chatUsage
	}
	if err := json.Unmarshal([]byte(data), &chunk); err != nil {
		return fmt.Errorf("the model's API sent something that is no part of a reply: %w", err)
	}
	if u := chunk.Usage; u != (chatUsage{}) {
		// Gemini leaves thinking out of completion_tokens but includes it in total_tokens, so the output is also derived from the total.
		a.tokens = harnessrpc.Tokens{Input: u.Prompt - u.Cache.Read - u.Cache.Write, CacheWrite: u.Cache.Write, CacheRead: u.Cache.Read,
			Output: max(u.Completion, u.Total-u.Prompt)}
	}
	for _, choice := range chunk.Choices {
		a.finish = cmp.Or(choice.FinishReason, a.finish)
		a.addDelta(choice.Delta)
		a.addDelta(choice.Message)
	}
	return nil
}

func (a *chatAccumulator) addDelta(delta chatDelta) {
	a.content.WriteString(string(delta.Content))
	a.reasoning.WriteString(delta.Reasoning)
	a.reasoningContent.WriteString(delta.ReasoningContent)
	a.refused = a.refused || delta.Refusal != ""
	for _, piece := range delta.ReasoningDetails {
		a.addDetail(piece)
	}
	for _, piece := range delta.ToolCalls {
		c := a.callAt[piece.Index]
		if c == nil || piece.Function.Name != "" && c.name != "" && (piece.ID != c.id && piece.ID != "" || harness.IsJSONObject(c.arguments.String()) && piece.Function.Arguments != "") {
			c = new(streamedCall)
			a.calls, a.callAt[piece.Index] = append(a.calls, c), c
		}
		c.id, c.name = cmp.Or(c.id, piece.ID), cmp.Or(c.name, piece.Function.Name)
		c.arguments.WriteString(string(piece.Function.Arguments))
		if piece.Extra != nil {
			c.extra = piece.Extra
		}
	}
}

// detailText names the field that holds the streamed text of each type of reasoning detail. Other types arrive in one piece.
var detailText = map[string]string{"reasoning.text": "text", "reasoning.summary": "summary"}

func (a *chatAccumulator) addDetail(piece object) {
	kind, _ := piece["type"].(string)
	last := len(a.details) - 1
	if detailText[kind] == "" || last < 0 || a.details[last]["type"] != kind || fmt.Sprint(a.details[last]["index"]) != fmt.Sprint(piece["index"]) {
		a.details = append(a.details, object{})
		a.lastDetail.Reset()
	}
	detail := a.details[len(a.details)-1]
	for key, value := range piece {
		if text, _ := value.(string); key == detailText[kind] {
			a.lastDetail.WriteString(text)
			detail[key] = a.lastDetail.String()
		} else if value != nil && value != "" {
			detail[key] = value
		}
	}
}

func (a *chatAccumulator) message() chatMessage {
	var calls []object
	for _, c := range a.calls {
		whole := chatCall(c.id, c.name, cmp.Or(c.arguments.String(), "{}"))
		if c.extra != nil {
			whole["extra_content"] = c.extra
		}
		calls = append(calls, whole)
	}
	return chatMessage{Role: "assistant", Content: a.content.String(), ToolCalls: calls,
		Reasoning: a.reasoning.String(), ReasoningContent: a.reasoningContent.String(), ReasoningDetails: a.details}
}
