package builtin

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/anthropics/anthropic-sdk-go/v2/packages/param"

	"holdco/internal/models"
	"holdco/office/guest/harness"
	"holdco/office/internal/harnessrpc"
)

// messages is Anthropic's Messages API. A step's Reply is the list of a message's content blocks.
type messages struct{}

// request builds a request. It marks the system prompt and the newest message for caching, so that each request pays the full
// price only for what is new.
func (messages) request(m *model, steps []step) anthropic.MessageNewParams {
	t, cached := m.turn, anthropic.NewCacheControlEphemeralParam()
	request := anthropic.MessageNewParams{Model: t.Model, MaxTokens: m.outputLimit()}
	var said []anthropic.ContentBlockParamUnion
	flush := func() {
		if len(said) > 0 {
			request.Messages, said = append(request.Messages, anthropic.NewUserMessage(said...)), nil
		}
	}
	for _, s := range steps {
		if s.Reply == nil {
			said = append(said, anthropic.NewTextBlock(s.Prompt))
			continue
		}
		flush()
		request.Messages = append(request.Messages, param.Override[anthropic.MessageParam](object{"role": "assistant", "content": s.Reply}))
		for _, c := range s.Calls {
			said = append(said, anthropic.NewToolResultBlock(c.ID, c.Result, c.Failed))
		}
	}
	if len(said) > 0 {
		*said[len(said)-1].GetCacheControl() = cached
	}
	flush()

	if t.System != "" {
		request.System = []anthropic.TextBlockParam{{Text: t.System, CacheControl: cached}}
	}
	for _, tool := range m.offered {
		request.Tools = append(request.Tools, anthropic.ToolUnionParam{OfTool: &anthropic.ToolParam{Name: tool.Name,
			Description: anthropic.String(tool.Description), InputSchema: param.Override[anthropic.ToolInputSchemaParam](tool.Schema)}})
	}
	request.OutputConfig.Effort = anthropic.OutputConfigEffort(t.Effort)
	extra := t.ExtraBody()
	if thinking := t.Thinking(); thinking != nil {
		extra["thinking"] = thinking
	}
	request.SetExtraFields(extra)
	return request
}

func (p messages) send(ctx context.Context, m *model, steps []step) (step, error) {
	credential := option.WithAPIKey(harness.Key(m.turn))
	if m.turn.ProviderRow().BearerKey {
		credential = option.WithAuthToken(harness.Key(m.turn))
	}
	service := anthropic.NewMessageService(credential, option.WithMaxRetries(0),
		option.WithBaseURL(strings.TrimSuffix(models.Root(m.turn.BaseURL, models.Messages), "v1")),
		option.WithHTTPClient(transport{m.client, func(body string) string {
			return "event: message_start\ndata: {\"type\":\"message_start\",\"message\":" + body + "}\n\n"
		}}))
	stream := service.NewStreaming(ctx, p.request(m, steps))
	defer stream.Close()

	var message anthropic.Message
	var err error
	// Collect each call's raw input, because the SDK silently replaces input that is not valid JSON.
	inputs := map[int64]*strings.Builder{}
	for err == nil && stream.Next() {
		event := stream.Current()
		if piece := event.Delta.PartialJSON; piece != "" {
			inputs[event.Index] = cmp.Or(inputs[event.Index], new(strings.Builder))
			inputs[event.Index].WriteString(piece)
		}
		err = message.Accumulate(event)
	}
	u := message.Usage
	reply := step{tokens: harnessrpc.Tokens{Input: u.InputTokens, CacheWrite: u.CacheCreationInputTokens, CacheRead: u.CacheReadInputTokens, Output: u.OutputTokens}}
	switch err = cmp.Or(err, stream.Err()); {
	case err != nil:
		return reply, err
	case message.StopReason == "":
		return reply, errCutOff
	case message.StopReason == anthropic.StopReasonRefusal:
		return reply, errRefused
	}
	reply.cut = slices.Contains([]anthropic.StopReason{anthropic.StopReasonMaxTokens, anthropic.StopReasonModelContextWindowExceeded}, message.StopReason)

	blocks := []json.RawMessage{}
	for i, block := range message.Content {
		if block.Type == "tool_use" {
			input := inputs[int64(i)]
			reply.Calls = append(reply.Calls, call{garbled: input != nil && !json.Valid([]byte(input.String()))})
		}
		if block.Type != "text" || strings.TrimSpace(block.Text) != "" { // Anthropic rejects a blank text block.
			blocks = append(blocks, json.RawMessage(block.RawJSON()))
		}
	}
	reply.Reply, err = json.Marshal(blocks)
	return reply, err
}

func (messages) read(s *step) error {
	var blocks []struct {
		Type, ID, Name, Text string
		Input                json.RawMessage
	}
	if err := json.Unmarshal(s.Reply, &blocks); err != nil {
		return err
	}
	var texts []string
	var calls []call
	for _, b := range blocks {
		switch b.Type {
		case "tool_use":
			calls = append(calls, call{ID: b.ID, Name: b.Name, args: b.Input})
		case "text":
			texts = append(texts, b.Text)
		}
	}
	s.setContent(strings.Join(texts, "\n"), calls)
	return nil
}

func (messages) write(s step) any {
	blocks := []object{}
	if s.text != "" {
		blocks = append(blocks, object{"type": "text", "text": s.text})
	}
	for _, c := range s.Calls {
		blocks = append(blocks, object{"type": "tool_use", "id": c.ID, "name": c.Name, "input": c.args})
	}
	return blocks
}
