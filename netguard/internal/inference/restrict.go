package inference

import (
	"net/http"
	"slices"
	"strings"

	"holdco/internal/lazyre"
)

// OtherModel is the feature name for a request to any model other than the one that its sandbox is restricted to.
const OtherModel = "other_model"

// ordinaryKeys are the top-level keys that a request may use without a rule. Each either can't change the model or its price, or
// has its value checked elsewhere in this package. Any other key needs a rule for a feature of the same name, because gateways
// such as LiteLLM accept hundreds of keys that reroute a request, and providers keep adding more.
var ordinaryKeys = strings.Fields(`model messages system input instructions prompt tools functions tool_choice function_call parallel_tool_calls
	stream stream_options usage include max_tokens max_completion_tokens max_output_tokens max_tool_calls stop stop_sequences
	temperature top_p top_k min_p top_a seed frequency_penalty presence_penalty repetition_penalty repeat_penalty logit_bias logprobs top_logprobs
	thinking reasoning reasoning_effort include_reasoning enable_thinking thinking_budget thinking_token_budget chat_template_kwargs chat_template_args tool_stream
	output_config output_format response_format text verbosity encoding_format dimensions
	context_management compaction truncation cache_control prompt_cache_key prompt_cache_retention prompt_cache_options
	store background thread diagnostics user safety_identifier session_id client_metadata`)

// ordinaryValues holds keys that can raise the price, each with its harmless values in JSON. Any other value needs a rule.
var ordinaryValues = map[string][]string{
	"speed": {`"standard"`}, "service_tier": {`"auto"`, `"default"`, `"standard"`, `"standard_only"`}, "inference_geo": {`"global"`},
	"n": {"1"}, "modalities": {`["text"]`},
}

var (
	// gatewayHeader matches the headers that make a gateway or a provider use another route or account.
	gatewayHeader = lazyre.New(`^(X-Litellm-|X-Pass-|X-Portkey-|Helicone-|Cf-Aig-|X-Bf-|X-Vertex-Ai-|X-Amzn-Bedrock-|X-Ms-Spillover-|Azureml-|` +
		`X-Goog-User-Project|Openai-Organization|Openai-Project|Anthropic-Workspace-Id|Anthropic-User-Profile-Id)`)
	// ordinaryHeader matches the headers that the protocols define, and those that identify a harness or its session.
	ordinaryHeader = lazyre.New(`^(Accept|Content-|User-Agent$|Authorization$|(X-|X-Goog-)?Api-Key$|(X-)?Anthropic-|Openai-Beta$|X-Openai-|X-Stainless-|` +
		`X-App$|X-Claude-|X-Codex-|Originator$|(X-)?Session[-_]|Thread-Id$|X-Client-Request-Id$|Http-Referer$|X-(Openrouter-)?Title$)`)
)

// RestrictTo adds to r.Features each way in which the request asks for something other than the given model at its ordinary price.
// routing is the JSON of OpenRouter's "provider" key for that model, or empty. It is added to a request that has no such key.
func (r *Request) RestrictTo(model, routing string, header http.Header) error {
	found := featureSet{}
	for _, name := range r.Features {
		found.add(name)
	}
	// Claude Code accepts the suffix [1m] on a model's name to ask for the long context, and leaves it out of its requests.
	if r.Model != model && r.Model+"[1m]" != model {
		found.add(OtherModel)
	}
	var route any
	if routing != "" {
		var err error
		if route, err = parseObject([]byte(routing)); err != nil {
			return err
		}
	}
	for key, value := range r.fields {
		if value != nil && featureKeys[key] == "" && !isOrdinary(key, value, route) {
			found.add(key)
		}
	}
	found.addCostlySettings(r.fields)
	for name := range header {
		if gatewayHeader.MatchString(name) {
			found.add("gateway_headers")
		}
	}
	r.Features = found.sorted()
	if route != nil && r.fields["provider"] == nil {
		return r.set("provider", route)
	}
	return nil
}

func isOrdinary(key string, value, route any) bool {
	switch key {
	case "provider":
		return compact(value) == compact(route)
	case "metadata": // LiteLLM can reroute a request by the tags under this key.
		return hasOnly(value, "user_id")
	case "extra_body": // Gemini takes its thinking settings here, but LiteLLM overwrites the request with the contents.
		return hasOnly(value, "google") && hasOnly(at(value, "google"), "thinking_config", "thought_tag_marker")
	}
	if values, limited := ordinaryValues[key]; limited {
		return slices.Contains(values, compact(value))
	}
	return slices.Contains(ordinaryKeys, key)
}

func hasOnly(v any, keys ...string) bool {
	o, ok := v.(object)
	for key := range o {
		ok = ok && slices.Contains(keys, key)
	}
	return ok
}

// addCostlySettings adds a feature for each setting inside an ordinary key that raises the price.
func (s featureSet) addCostlySettings(request object) {
	check := func(block object) {
		if ttl := at(block, "cache_control", "ttl"); ttl != nil && text(ttl) != "5m" {
			s.add("long_cache")
		}
		if mode := at(block, "reasoning", "mode"); mode != nil && text(mode) != "standard" {
			s.add("reasoning_mode")
		}
	}
	check(request)
	eachBlock(request, check)
	for _, tool := range list(request["tools"]) {
		o, _ := tool.(object)
		check(o)
	}
	if ttl := at(request, "prompt_cache_options", "ttl"); ttl != nil && text(ttl) != "30m" {
		s.add("long_cache")
	}
}

// DropUnknownHeaders removes every header that this package doesn't know, because an unknown gateway might reroute a request by
// it.
func DropUnknownHeaders(header http.Header) {
	for name := range header {
		if !ordinaryHeader.MatchString(name) && !gatewayHeader.MatchString(name) {
			delete(header, name)
		}
	}
}
