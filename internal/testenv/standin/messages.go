package standin

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"holdco/internal/models"
)

// The field names come from anthropic-sdk-go's parameters, and the rules from platform.claude.com.
const (
	messagesFields = "model messages max_tokens stream system tools tool_choice thinking output_config metadata stop_sequences service_tier " +
		"inference_geo container cache_control diagnostics temperature top_p top_k"
	bindingBeta = "thinking-binding-controls-2026-08-01"
	maxMarks    = 4
)

// betaFields maps each beta field to the start of the Anthropic-Beta header that allows it.
var betaFields = map[string]string{"context_management": "context-management-", "speed": "fast-mode-", "fallbacks": "server-side-fallback-",
	"thread": "message-threads-", "mcp_servers": "mcp-client-", "compaction": "compact-", "fallback_credit_token": "fallback-credit-"}

var blockFields = map[string]string{
	"text":        "type text citations cache_control",
	"thinking":    "type thinking signature",
	"tool_use":    "type id name input caller cache_control",
	"tool_result": "type tool_use_id content is_error cache_control",
}

var toolUseID = regexp.MustCompile(`^[a-zA-Z0-9_-]+$`)

func (r *Request) hasBeta(start string) bool {
	betas := strings.Split(strings.Join(r.Header.Values("Anthropic-Beta"), ","), ",")
	return slices.ContainsFunc(betas, func(beta string) bool { return strings.HasPrefix(strings.TrimSpace(beta), start) })
}

func extraInput(path string) *Refusal {
	return refuse(RuleUnknownParameter, "%s: Extra inputs are not permitted", path)
}

// checkMessagesParameters checks the fields of a request to Anthropic. OpenRouter and local servers ignore unknown fields.
func (r *Request) checkMessagesParameters() *Refusal {
	if r.Provider != models.Anthropic {
		return nil
	}
	if r.Header.Get("Anthropic-Version") == "" {
		return refuse(RuleShape, "anthropic-version: header is required")
	}
	if r.maxOutput() < 1 && !r.onlyCounts {
		return refuse(RuleShape, "max_tokens: Field required")
	}
	known := messagesFields
	for field, beta := range betaFields {
		if r.hasBeta(beta) {
			known += " " + field
		}
	}
	if key := unknownKey(r.JSON, known); key != "" {
		return extraInput(key)
	}
	if key := unknownKey(r.JSON["output_config"], "effort format task_budget"); key != "" {
		return extraInput("output_config." + key)
	}
	for i, tool := range objects(r.JSON["tools"]) {
		key := unknownKey(tool, "type name description input_schema strict defer_loading eager_input_streaming allowed_callers input_examples cache_control")
		if key != "" && (tool["type"] == nil || tool["type"] == "custom") {
			return extraInput(fmt.Sprintf("tools.%d.custom.%s", i, key))
		}
	}
	if r.JSON["speed"] == "fast" && r.model.Tiers["fast"] == 0 {
		return refuse(RuleParameter, "'%s' does not support the `speed` parameter.", r.Model)
	}
	return r.checkThinkingParameters()
}

func (r *Request) checkThinkingParameters() *Refusal {
	kind, known := text(at(r.JSON, "thinking", "type")), "type display budget_tokens"
	if r.hasBeta(bindingBeta) && kind != "disabled" {
		known += " block_binding"
	}
	if key := unknownKey(r.JSON["thinking"], known); key != "" {
		return extraInput("thinking." + kind + "." + key)
	}
	setsTemperature := r.JSON["temperature"] != nil && r.JSON["temperature"] != 1.0
	budget, choice := number(at(r.JSON, "thinking", "budget_tokens")), at(r.JSON, "tool_choice", "type")
	switch adaptive := r.model.Thinks; {
	case adaptive && setsTemperature:
		return refuse(RuleParameter, "`temperature` is deprecated for this model.")
	case adaptive && (kind == "enabled" || kind == "disabled"):
		return refuse(RuleParameter, `"thinking.type.%s" is not supported for this model. Use "thinking.type.adaptive" and "output_config.effort" to control thinking behavior.`, kind)
	case adaptive && (choice == "any" || choice == "tool"):
		return refuse(RuleParameter, `tool_choice: type "tool" and "any" are not supported for this model.`)
	case !adaptive && kind == "adaptive":
		return refuse(RuleParameter, "adaptive thinking is not supported on this model")
	case !adaptive && at(r.JSON, "output_config", "effort") != nil:
		return refuse(RuleParameter, "This model does not support the effort parameter.")
	case kind == "enabled" && setsTemperature:
		return refuse(RuleParameter, "`temperature` may only be set to 1 when thinking is enabled.")
	case kind == "enabled" && budget < 1024:
		return refuse(RuleParameter, "thinking.enabled.budget_tokens: Input should be greater than or equal to 1024")
	case kind == "enabled" && budget >= r.maxOutput() && !r.onlyCounts && !r.hasBeta("interleaved-thinking-"):
		return refuse(RuleParameter, "`max_tokens` must be greater than `thinking.budget_tokens`.")
	}
	return nil
}

// readMessages validates the conversation, and splits it into parts.
func (r *Request) readMessages() *Refusal {
	for _, block := range blocks(r.JSON["system"]) {
		// Claude Code's billing header differs in each request, and the API removes it from the prompt.
		if !strings.HasPrefix(text(block["text"]), "x-anthropic-billing-header:") {
			r.add("system", block)
		}
	}
	messages := objects(r.JSON["messages"])
	if len(messages) == 0 {
		return refuse(RuleEmpty, "messages: at least one message is required")
	}
	for i, m := range messages {
		if refusal := r.readMessage(fmt.Sprint("messages.", i), m); refusal != nil {
			return refusal
		}
	}
	if r.model.Maker != models.Anthropic {
		return nil
	}
	if r.model.Thinks && messages[len(messages)-1]["role"] == "assistant" && !r.onlyCounts {
		return refuse(RuleShape, "This model does not support assistant message prefill. The conversation must end with a user message.")
	}
	if marks := len(r.cacheMarks()); marks > maxMarks {
		return refuse(RuleShape, "A maximum of %d blocks with cache_control may be provided. Found %d.", maxMarks, marks)
	}
	return checkToolUses(messages)
}

func (r *Request) readMessage(path string, m object) *Refusal {
	role, content := text(m["role"]), blocks(m["content"])
	isClaude := r.model.Maker == models.Anthropic
	if key := unknownKey(m, "role content clear_at output_config"); key != "" && isClaude {
		return extraInput(path + "." + key)
	}
	if len(content) == 0 && m["output_config"] == nil && isClaude {
		return refuse(RuleEmpty, "%s: all messages must have non-empty content except for the optional final assistant message", path)
	}
	for j, block := range content {
		path, kind := fmt.Sprint(path, ".content.", j), text(block["type"])
		if _, isObject := block["input"].(object); kind == "tool_use" && !isObject {
			return refuse(RuleArguments, "%s.tool_use.input: Input should be a valid dictionary", path)
		}
		if refusal := checkBlock(path, kind, block); refusal != nil && isClaude {
			return refusal
		}
		if kind == "thinking" && isClaude {
			r.parts = append(r.parts, part{signature: text(block["signature"]), path: path})
		} else {
			r.add(role, block)
		}
	}
	return nil
}

func checkBlock(path, kind string, block object) *Refusal {
	if key := unknownKey(block, blockFields[kind]); key != "" && blockFields[kind] != "" {
		return extraInput(path + "." + kind + "." + key)
	}
	switch {
	case kind == "text" && strings.TrimSpace(text(block["text"])) == "":
		return refuse(RuleEmpty, "messages: text content blocks must contain non-whitespace text")
	case kind == "thinking" && block["thinking"] == nil:
		return refuse(RuleShape, "%s.thinking.thinking: Field required", path)
	case kind == "tool_use" && !toolUseID.MatchString(text(block["id"])):
		return refuse(RuleShape, "%s.tool_use.id: String should match pattern '%s'", path, toolUseID)
	case kind == "tool_result" && block["is_error"] == true && (block["content"] == "" || len(blocks(block["content"])) == 0):
		return refuse(RuleEmpty, "%s.tool_result: content cannot be empty if `is_error` is true", path)
	}
	return nil
}

// checkToolUses requires the message after a reply to start with the results of all of that reply's calls. Consecutive messages of
// one role count as one message.
func checkToolUses(messages []object) *Refusal {
	var open []string
	seen, calledAt := map[string]bool{}, 0
	unanswered := func() *Refusal {
		return refuse(RulePairing, "messages.%d: `tool_use` ids were found without `tool_result` blocks immediately after: %s. "+
			"Each `tool_use` block must have a corresponding `tool_result` block in the next message.", calledAt, strings.Join(open, ", "))
	}
	for i, m := range messages {
		for j, block := range blocks(m["content"]) {
			switch id, answered := text(block["id"]), text(block["tool_use_id"]); {
			case block["type"] == "tool_result" && !slices.Contains(open, answered):
				return refuse(RulePairing, "messages.%d.content.%d: unexpected `tool_use_id` found in `tool_result` blocks: %s. "+
					"Each `tool_result` block must have a corresponding `tool_use` block in the previous message.", i, j, answered)
			case block["type"] == "tool_result":
				open = slices.DeleteFunc(open, func(id string) bool { return id == answered })
			case len(open) > 0 && (m["role"] != "assistant" || i > 0 && i != calledAt && messages[i-1]["role"] != "assistant"):
				return unanswered()
			case block["type"] == "tool_use" && seen[id]:
				return refuse(RulePairing, "messages.%d.content.%d: `tool_use` ids must be unique", i, j)
			case block["type"] == "tool_use":
				open, seen[id], calledAt = append(open, id), true, i
			}
		}
	}
	if len(open) > 0 {
		return unanswered()
	}
	return nil
}
