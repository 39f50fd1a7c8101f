package builtin

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/packages/param"
	"github.com/openai/openai-go/v3/shared"

	"holdco/internal/lazyre"
	"holdco/internal/models"
	"holdco/office/guest/harness"
)

// chat is OpenAI's Chat Completions API, which most servers speak. A step's Reply is an assistant's message.
type chat struct{}

// openAIReasoner matches OpenAI's reasoning models, which reject max_tokens wherever they are served.
var openAIReasoner = lazyre.New(`^(gpt-[5-9]|o\d)`)

func openAIOptions(m *model, asEvents func(string) string) []option.RequestOption {
	return []option.RequestOption{option.WithAPIKey(harness.Key(m.turn)), option.WithMaxRetries(0),
		option.WithBaseURL(models.Root(m.turn.BaseURL, m.turn.API) + "/"), option.WithHTTPClient(transport{m.client, asEvents})}
}

func (p chat) request(m *model, steps []step) openai.ChatCompletionNewParams {
	t, extra := m.turn, m.turn.ExtraBody()
	request := openai.ChatCompletionNewParams{Model: t.Model}
	for _, message := range p.messages(m, steps) {
		request.Messages = append(request.Messages, param.Override[openai.ChatCompletionMessageParamUnion](message))
	}
	request.StreamOptions.IncludeUsage = openai.Bool(true)
	// Prefer the older max_tokens, because Ollama ignores max_completion_tokens and would write without limit.
	if t.ProviderRow().MaxCompletionTokens || openAIReasoner.MatchString(t.Model) || !m.sends(plainMaxTokens) {
		request.MaxCompletionTokens = openai.Int(m.outputLimit())
	} else {
		request.MaxTokens = openai.Int(m.outputLimit())
	}
	if t.Effort != "" && t.ProviderRow().ReasoningObject {
		extra["reasoning"] = object{"effort": t.Effort}
	} else {
		request.ReasoningEffort = shared.ReasoningEffort(t.Effort)
	}
	for _, tool := range m.offered {
		definition := shared.FunctionDefinitionParam{Name: tool.Name, Description: openai.String(tool.Description)}
		definition.SetExtraFields(object{"parameters": tool.Schema}) // Send the schema as raw JSON, to keep its properties in order.
		request.Tools = append(request.Tools, openai.ChatCompletionFunctionTool(definition))
	}
	request.SetExtraFields(extra)
	return request
}

// messages returns the conversation as chat messages. It joins consecutive prompts, since some chat templates require the roles to
// alternate.
func (chat) messages(m *model, steps []step) (list []object) {
	if m.turn.System != "" {
		list = append(list, object{"role": "system", "content": m.turn.System})
	}
	for i, s := range steps {
		switch {
		case s.Reply == nil && i > 0 && steps[i-1].Reply == nil:
			last := list[len(list)-1]
			last["content"] = append(textParts(last["content"]), textParts(s.Prompt)...)
		case s.Reply == nil:
			list = append(list, object{"role": "user", "content": s.Prompt})
		default:
			var message object
			_ = json.Unmarshal(s.Reply, &message) // This can't fail, because the reply has been parsed before.
			if m.turn.ProviderRow().ThoughtSignatures {
				signForGemini(message)
			}
			list = append(list, message)
			for _, c := range s.Calls {
				list = append(list, object{"role": "tool", "tool_call_id": c.ID, "content": c.Result})
			}
		}
	}
	// Behind a gateway, Anthropic's models cache only what is marked for caching. Other makers' models cache by default.
	if name := strings.TrimPrefix(m.turn.Model, "~"); strings.HasPrefix(name, "anthropic/") || strings.HasPrefix(name, "claude-") {
		for _, message := range []object{list[0], list[len(list)-1]} {
			parts := textParts(message["content"])
			parts[len(parts)-1]["cache_control"] = object{"type": "ephemeral"}
			message["content"] = parts
		}
	}
	return list
}

// textParts returns a message's content as a list of parts.
func textParts(content any) []object {
	if parts, isList := content.([]object); isList {
		return parts
	}
	return []object{{"type": "text", "text": content}}
}

// signForGemini makes Gemini accept a message whose first tool call has no thought signature (Gemini's token for its
// reasoning), such as a message from another model. It adds the dummy signature that Gemini documents for this case.
func signForGemini(message object) {
	if calls, _ := message["tool_calls"].([]any); len(calls) > 0 {
		if first, _ := calls[0].(object); first != nil && first["extra_content"] == nil {
			first["extra_content"] = object{"google": object{"thought_signature": "skip_thought_signature_validator"}}
		}
	}
}

func (p chat) send(ctx context.Context, m *model, steps []step) (step, error) {
	service := openai.NewChatCompletionService(openAIOptions(m, func(body string) string { return "data: " + body + "\n\n" })...)
	stream := service.NewStreaming(ctx, p.request(m, steps))
	defer stream.Close()
	completion := chatAccumulator{callAt: map[int]*streamedCall{}}
	var err error
	for err == nil && stream.Next() {
		err = completion.add(stream.Current().RawJSON())
	}
	reply := step{cut: completion.finish == "length", tokens: completion.tokens}
	switch err = cmp.Or(err, stream.Err()); {
	case err != nil:
		return reply, err
	case completion.finish == "" && completion.tokens.Output == 0 || completion.finish == "error":
		return reply, errCutOff
	case completion.finish == "content_filter" || completion.refused:
		return reply, errRefused
	}
	reply.Reply, err = json.Marshal(completion.message())
	return reply, err
}

func (chat) read(s *step) error {
	var message chatDelta
	if err := json.Unmarshal(s.Reply, &message); err != nil {
		return err
	}
	var calls []call
	for _, c := range message.ToolCalls {
		calls = append(calls, call{ID: c.ID, Name: c.Function.Name, args: json.RawMessage(c.Function.Arguments)})
	}
	s.setContent(string(message.Content), calls)
	return nil
}

func (chat) write(s step) any {
	message := chatMessage{Role: "assistant", Content: s.text}
	for _, c := range s.Calls {
		message.ToolCalls = append(message.ToolCalls, chatCall(c.ID, c.Name, string(c.args)))
	}
	return message
}

// chatMessage is an assistant's message as a step's Reply stores it. Keep the fields in this order: conversation.rewrite
// compares a reply's JSON before and after encoding it again, and would take a new order for a change.
type chatMessage struct {
	Content          string   `json:"content"`
	Reasoning        string   `json:"reasoning,omitempty"`
	ReasoningContent string   `json:"reasoning_content,omitempty"`
	ReasoningDetails []object `json:"reasoning_details,omitempty"`
	Role             string   `json:"role"`
	ToolCalls        []object `json:"tool_calls,omitempty"`
}

func chatCall(id, name, arguments string) object {
	return object{"id": id, "type": "function", "function": object{"name": name, "arguments": arguments}}
}
