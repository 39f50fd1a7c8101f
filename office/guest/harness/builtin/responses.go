package builtin

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/packages/param"
	"github.com/openai/openai-go/v3/responses"
	"github.com/openai/openai-go/v3/shared"

	"holdco/office/internal/harnessrpc"
)

// responsesAPI is OpenAI's Responses API. A step's Reply is the list of a response's output items.
type responsesAPI struct{}

// request builds a request that asks the provider to store nothing, and so includes the whole conversation and its encrypted reasoning.
func (responsesAPI) request(m *model, steps []step) responses.ResponseNewParams {
	t := m.turn
	request := responses.ResponseNewParams{Model: t.Model, Store: openai.Bool(false), MaxOutputTokens: openai.Int(m.outputLimit())}
	if t.System != "" {
		request.Instructions = openai.String(t.System)
	}
	add := func(item any) {
		request.Input.OfInputItemList = append(request.Input.OfInputItemList, param.Override[responses.ResponseInputItemUnionParam](item))
	}
	for _, s := range steps {
		if s.Reply == nil {
			add(object{"type": "message", "role": "user", "content": []object{{"type": "input_text", "text": s.Prompt}}})
			continue
		}
		var items []json.RawMessage
		_ = json.Unmarshal(s.Reply, &items) // This can't fail, because the reply has been parsed before.
		for _, item := range items {
			add(item)
		}
		for _, c := range s.Calls {
			add(object{"type": "function_call_output", "call_id": c.ID, "output": c.Result})
		}
	}
	for _, tool := range m.offered {
		function := responses.FunctionToolParam{Name: tool.Name, Description: openai.String(tool.Description), Strict: openai.Bool(false)}
		function.SetExtraFields(object{"parameters": tool.Schema}) // Send the schema as raw JSON, to keep its properties in order.
		request.Tools = append(request.Tools, responses.ToolUnionParam{OfFunction: &function})
	}
	request.Reasoning.Effort = shared.ReasoningEffort(t.Effort)
	if m.sends(reasoningSummary) && (t.Effort != "" || openAIReasoner.MatchString(strings.TrimPrefix(t.Model, "openai/"))) {
		request.Reasoning.Summary = shared.ReasoningSummaryAuto
	}
	if m.sends(encryptedReasoning) {
		request.Include = []responses.ResponseIncludable{responses.ResponseIncludableReasoningEncryptedContent}
	}
	request.SetExtraFields(t.ExtraBody())
	return request
}

func (p responsesAPI) send(ctx context.Context, m *model, steps []step) (step, error) {
	service := responses.NewResponseService(openAIOptions(m, func(body string) string {
		return "data: {\"type\":\"response.completed\",\"response\":" + body + "}\n\n"
	})...)
	stream := service.NewStreaming(ctx, p.request(m, steps))
	defer stream.Close()
	var final *responses.Response
	var streamed []responses.ResponseOutputItemUnion
	for stream.Next() {
		switch event := stream.Current(); event.Type {
		case "response.output_item.done":
			streamed = append(streamed, event.Item)
		case "response.completed", "response.incomplete", "response.failed":
			final = &event.Response
		case "error":
			return step{}, fmt.Errorf("%w: %s", errCutOff, event.RawJSON())
		}
	}
	if final == nil {
		return step{}, cmp.Or(stream.Err(), errCutOff)
	}
	u, reason := final.Usage, final.IncompleteDetails.Reason
	cache := u.InputTokensDetails
	reply := step{cut: final.Status == responses.ResponseStatusIncomplete, tokens: harnessrpc.Tokens{Input: u.InputTokens - cache.CachedTokens - cache.CacheWriteTokens,
		CacheWrite: cache.CacheWriteTokens, CacheRead: cache.CachedTokens, Output: u.OutputTokens}}
	if len(final.Output) > 0 { // Some servers omit Output, having already streamed each item.
		streamed = final.Output
	}
	switch {
	case final.Status == responses.ResponseStatusFailed:
		return reply, fmt.Errorf("%w: %s", errCutOff, final.Error.RawJSON())
	case reason == "content_filter" || slices.ContainsFunc(streamed, isRefusal):
		return reply, errRefused
	}
	items := []json.RawMessage{}
	for _, item := range streamed {
		items = append(items, json.RawMessage(item.RawJSON()))
	}
	var err error
	reply.Reply, err = json.Marshal(items)
	return reply, err
}

func isRefusal(item responses.ResponseOutputItemUnion) bool {
	return item.Type == "message" && slices.ContainsFunc(item.AsMessage().Content,
		func(part responses.ResponseOutputMessageContentUnion) bool { return part.Type == "refusal" })
}

func (responsesAPI) read(s *step) error {
	var items []struct {
		Type, Name string
		CallID     string `json:"call_id"`
		Arguments  chatArguments
		Content    chatText
	}
	if err := json.Unmarshal(s.Reply, &items); err != nil {
		return err
	}
	var texts []string
	var calls []call
	for _, item := range items {
		switch item.Type {
		case "function_call":
			calls = append(calls, call{ID: item.CallID, Name: item.Name, args: json.RawMessage(item.Arguments)})
		case "message":
			texts = append(texts, string(item.Content))
		}
	}
	s.setContent(strings.Join(texts, "\n"), calls)
	return nil
}

// write leaves out the items' ids as well as the reasoning. OpenAI rejects an item with a known id if that item's reasoning is
// missing.
func (responsesAPI) write(s step) any {
	items := []object{}
	if s.text != "" {
		items = append(items, object{"type": "message", "role": "assistant", "content": []object{{"type": "output_text", "text": s.text}}})
	}
	for _, c := range s.Calls {
		items = append(items, object{"type": "function_call", "call_id": c.ID, "name": c.Name, "arguments": string(c.args)})
	}
	return items
}
