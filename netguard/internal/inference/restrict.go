package inference

import (
	"net/http"
	"slices"
	"strings"

	"holdco/internal/lazyre"
)

// OtherModel is the feature of a request for any model but the one that its sandbox is held to.
const OtherModel = "other_model"

// ordinaryKeys change neither who answers nor what a token costs, or are looked into by features or by
// HoldTo. Every other key is a feature of its own name, since a gateway such as LiteLLM takes hundreds that
// send a request elsewhere, and providers add more.
var ordinaryKeys = strings.Fields(`model messages system input instructions prompt tools functions tool_choice function_call parallel_tool_calls
	stream stream_options usage include max_tokens max_completion_tokens max_output_tokens max_tool_calls stop stop_sequences
	temperature top_p top_k min_p top_a seed frequency_penalty presence_penalty repetition_penalty repeat_penalty logit_bias logprobs top_logprobs
	thinking reasoning reasoning_effort include_reasoning enable_thinking thinking_budget thinking_token_budget chat_template_kwargs chat_template_args tool_stream
	output_config output_format response_format text verbosity encoding_format dimensions
	context_management compaction truncation cache_control prompt_cache_key prompt_cache_retention prompt_cache_options
	store background thread diagnostics user safety_identifier session_id client_metadata`)

// ordinaryValues holds the keys that are features unless they have one of these values, which are JSON.
var ordinaryValues = map[string][]string{
	"speed": {`"standard"`}, "service_tier": {`"auto"`, `"default"`, `"standard"`, `"standard_only"`}, "inference_geo": {`"global"`},
	"n": {"1"}, "modalities": {`["text"]`},
}

var (
	// gatewayHeader fits the headers by which gateways and providers take another route or account.
	gatewayHeader = lazyre.New(`^(X-Litellm-|X-Pass-|X-Portkey-|Helicone-|Cf-Aig-|X-Bf-|X-Vertex-Ai-|X-Amzn-Bedrock-|X-Ms-Spillover-|Azureml-|` +
		`X-Goog-User-Project|Openai-Organization|Openai-Project|Anthropic-Workspace-Id|Anthropic-User-Profile-Id)`)
	// ordinaryHeader fits those that the protocols define, and those by which harnesses name themselves and their sessions.
	ordinaryHeader = lazyre.New(`^(Accept|Content-|User-Agent$|Authorization$|(X-|X-Goog-)?Api-Key$|(X-)?Anthropic-|Openai-Beta$|X-Openai-|X-Stainless-|` +
		`X-App$|X-Claude-|X-Codex-|Originator$|(X-)?Session[-_]|Thread-Id$|X-Client-Request-Id$|Http-Referer$|X-(Openrouter-)?Title$)`)
)

// RestrictTo adds to the request's features each way in which it asks for more than one model at its ordinary
// price. routing is the JSON of OpenRouter's `provider` for that model, or empty. A request without any gets it.
func (r *Request) RestrictTo(model, routing string, header http.Header) error {
	found := featureSet{}
	for _, name := range r.Features {
		found.add(name)
	}
	// Claude Code takes a suffix that asks for the long context, and leaves it out of its requests.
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
	case "metadata": // LiteLLM routes by the tags in it.
		return hasOnly(value, "user_id")
	case "extra_body": // Gemini takes its settings for thinking here, and LiteLLM overwrites the request with it.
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

// addCostlySettings looks inside the ordinary keys.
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

// DropUnknownHeaders leaves a request no header by which a gateway that HoldTo doesn't know could send it elsewhere.
func DropUnknownHeaders(header http.Header) {
	for name := range header {
		if !ordinaryHeader.MatchString(name) && !gatewayHeader.MatchString(name) {
			delete(header, name)
		}
	}
}
