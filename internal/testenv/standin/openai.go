package standin

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"holdco/internal/models"
)

// The field names come from openai-go's parameters. client_metadata is added, because Codex sends it to OpenAI.
const (
	sharedFields = "model stream stream_options tools tool_choice parallel_tool_calls temperature top_p top_logprobs metadata moderation store user " +
		"safety_identifier service_tier prompt_cache_key prompt_cache_retention prompt_cache_options "
	chatFields = sharedFields + "messages max_tokens max_completion_tokens reasoning_effort verbosity frequency_penalty presence_penalty logprobs " +
		"logit_bias n seed stop audio modalities prediction response_format function_call functions web_search_options"
	responsesFields = sharedFields + "input instructions max_output_tokens max_tool_calls reasoning text include truncation background " +
		"background_options previous_response_id conversation context_management prompt access_programs image client_metadata"
	// Gemini accepts fewer fields. It is known to reject store, prompt_cache_key, reasoning, top_k and frequency_penalty.
	geminiFields = "model messages stream stream_options tools tool_choice parallel_tool_calls temperature top_p max_tokens max_completion_tokens " +
		"reasoning_effort extra_body response_format presence_penalty stop n user service_tier"
)

func unknownParameter(path string) *Refusal {
	return refuse(RuleUnknownParameter, "Unknown parameter: '%s'.", path).about(path, "unknown_parameter")
}

func unsupportedParameter(name, advice string) *Refusal {
	return refuse(RuleParameter, "Unsupported parameter: '%s' is not supported with this model.%s", name, advice).about(name, "unsupported_parameter")
}

// effort is how hard the request asks the model to think, in either of OpenAI's protocols.
func (r *Request) effort() string {
	return cmp.Or(text(r.JSON["reasoning_effort"]), text(at(r.JSON, "reasoning", "effort")))
}

// checkOpenAIParameters checks the fields of a request to OpenAI or Gemini. OpenRouter and local servers ignore unknown fields.
func (r *Request) checkOpenAIParameters() *Refusal {
	if r.Provider == models.Gemini {
		if key := unknownKey(r.JSON, geminiFields); key != "" {
			return refuse(RuleUnknownParameter, "Invalid JSON payload received. Unknown name %q: Cannot find field.", key)
		}
		if r.effort() != "" && at(r.JSON, "extra_body", "google", "thinking_config") != nil {
			return refuse(RuleParameter, "Expected one of either `reasoning_effort` or custom `thinking_config`; found both.")
		}
		if !slices.Contains([]string{"", "none", "minimal", "low", "medium", "high"}, r.effort()) {
			return refuse(RuleParameter, "Invalid reasoning_effort: %s. Valid values are: high, low, medium, minimal, none", r.effort())
		}
	}
	if r.Provider != models.OpenAI {
		return nil
	}
	isChat, known := r.Protocol == models.Chat, responsesFields
	if isChat {
		known = chatFields
	}
	if key := unknownKey(r.JSON, known); key != "" {
		return unknownParameter(key)
	}
	if key := unknownKey(r.JSON["reasoning"], "effort summary generate_summary context mode"); key != "" {
		return unknownParameter("reasoning." + key)
	}
	switch reasons := r.model.Thinks && r.effort() != "none"; {
	case r.model.Thinks && r.JSON["max_tokens"] != nil:
		return unsupportedParameter("max_tokens", " Use 'max_completion_tokens' instead.")
	case reasons && r.JSON["temperature"] != nil && r.JSON["temperature"] != 1.0:
		return unsupportedParameter("temperature", "")
	case !r.model.Thinks && r.effort() != "" && isChat:
		return unsupportedParameter("reasoning_effort", "")
	case !r.model.Thinks && r.effort() != "":
		return unsupportedParameter("reasoning.effort", "")
	case isChat && reasons && r.effort() != "" && len(objects(r.JSON["tools"])) > 0:
		return refuse(RuleParameter, "Function tools with reasoning_effort are not supported for %s in /v1/chat/completions. "+
			"To use function tools, use /v1/responses or set reasoning_effort to 'none'.", r.Model).about("reasoning_effort", "")
	case isChat && r.JSON["stream_options"] != nil && r.JSON["stream"] != true:
		return refuse(RuleParameter, "The 'stream_options' parameter is only allowed when 'stream' is enabled.").about("stream_options", "")
	case !isChat && r.JSON["max_output_tokens"] != nil && r.maxOutput() < 16:
		return refuse(RuleParameter, "Invalid 'max_output_tokens': integer below minimum value. Expected a value >= 16, but got %d instead.",
			r.maxOutput()).about("max_output_tokens", "integer_below_min_value")
	}
	return nil
}

// checkArguments requires a call's arguments to be a JSON object. Every provider but OpenAI parses them, to convert the call to
// its own format.
func (r *Request) checkArguments(arguments any) *Refusal {
	var parsed object
	if err := json.Unmarshal([]byte(text(arguments)), &parsed); err != nil && r.Provider != models.OpenAI {
		return refuse(RuleArguments, "Failed to parse tool call arguments as JSON: %v", err)
	}
	return nil
}

// readChat validates the conversation, and splits it into parts.
func (r *Request) readChat() *Refusal {
	messages := objects(r.JSON["messages"])
	if len(messages) == 0 {
		return refuse(RuleEmpty, "Invalid 'messages': empty array. Expected an array with minimum length 1.").about("messages", "empty_array")
	}
	for i, m := range messages {
		if refusal := r.readChatMessage(i, m); refusal != nil {
			return refusal
		}
	}
	if r.Provider == models.Local {
		return nil // A local server's chat template doesn't check that calls and results are paired.
	}
	return checkToolCalls(messages)
}

func (r *Request) readChatMessage(i int, m object) *Refusal {
	role, calls := text(m["role"]), objects(m["tool_calls"])
	if m["tool_calls"] != nil && len(calls) == 0 && r.Provider == models.OpenAI {
		path := fmt.Sprintf("messages[%d].tool_calls", i)
		return refuse(RuleEmpty, "Invalid '%s': empty array. Expected an array with minimum length 1.", path).about(path, "empty_array")
	}
	if m["content"] == nil && len(calls) == 0 {
		return refuse(RuleEmpty, "Invalid value for 'content': expected a string, got null.").about(fmt.Sprintf("messages.[%d].content", i), "")
	}
	for _, detail := range objects(m["reasoning_details"]) {
		if r.model.Maker == models.Anthropic && detail["signature"] != nil {
			r.parts = append(r.parts, part{signature: text(detail["signature"]), path: fmt.Sprintf("messages.%d.content.0", i)})
		}
	}
	for _, block := range blocks(m["content"]) {
		if block["text"] != "" {
			r.add(role, block)
		}
	}
	for _, call := range calls {
		if refusal := r.checkArguments(at(call, "function", "arguments")); refusal != nil {
			return refusal
		}
		r.add(role, call["function"])
	}
	return nil
}

func checkToolCalls(messages []object) *Refusal {
	var open []string
	for i, m := range append(messages, object{}) {
		switch answered := text(m["tool_call_id"]); {
		case m["role"] == "tool" && !slices.Contains(open, answered):
			return refuse(RulePairing, "Invalid parameter: messages with role 'tool' must be a response to a preceding message with 'tool_calls'.").
				about(fmt.Sprintf("messages.[%d].role", i), "")
		case m["role"] == "tool":
			open = slices.DeleteFunc(open, func(id string) bool { return id == answered })
		case len(open) > 0:
			return refuse(RulePairing, "An assistant message with 'tool_calls' must be followed by tool messages responding to each 'tool_call_id'. "+
				"The following tool_call_ids did not have response messages: %s", strings.Join(open, ", ")).about("messages", "")
		}
		for _, call := range objects(m["tool_calls"]) {
			open = append(open, text(call["id"]))
		}
	}
	return nil
}

func (r *Request) inputItems() []object {
	if s, ok := r.JSON["input"].(string); ok {
		return []object{{"role": "user", "content": s}}
	}
	return objects(r.JSON["input"])
}

// readResponses validates the input, and splits it into parts. The stand-in stores no responses, so the input must hold the whole
// conversation.
func (r *Request) readResponses() *Refusal {
	if id := text(r.JSON["previous_response_id"]); id != "" {
		return refuse(RuleShape, "Previous response with id '%s' not found.", id).about("previous_response_id", "previous_response_not_found")
	}
	if len(r.inputItems()) == 0 {
		return refuse(RuleEmpty, "Missing required parameter: 'input'.").about("input", "missing_required_parameter")
	}
	r.add("system", r.JSON["instructions"])
	var open []string
	for i, item := range r.inputItems() {
		switch id := text(item["call_id"]); item["type"] {
		case "function_call":
			if refusal := r.checkArguments(item["arguments"]); refusal != nil {
				return refusal
			}
			open = append(open, id)
		case "custom_tool_call":
			open = append(open, id)
		case "function_call_output", "custom_tool_call_output":
			if item["output"] == nil {
				path := fmt.Sprintf("input[%d].output", i)
				return refuse(RuleEmpty, "Missing required parameter: '%s'.", path).about(path, "missing_required_parameter")
			}
			if !slices.Contains(open, id) && r.Provider != models.Local {
				return refuse(RulePairing, "No tool call found for function call output with call_id %s.", id).about("input", "")
			}
			open = slices.DeleteFunc(open, func(other string) bool { return other == id })
		}
		r.add("input", item)
		if thought, ok := openSignature(text(item["encrypted_content"])); ok {
			r.parts[len(r.parts)-1].tokens = thought.Tokens
		}
	}
	if len(open) > 0 && r.Provider != models.Local {
		return refuse(RulePairing, "No tool output found for function call %s.", open[0]).about("input", "")
	}
	return nil
}
