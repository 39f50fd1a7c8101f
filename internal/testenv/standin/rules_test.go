package standin

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
)

const (
	testKey = "made-up-key"

	anthropicURL  = "https://api.anthropic.com/v1/messages"
	chatURL       = "https://api.openai.com/v1/chat/completions"
	responsesURL  = "https://api.openai.com/v1/responses"
	geminiURL     = "https://generativelanguage.googleapis.com/v1beta/openai/chat/completions"
	openRouterURL = "https://openrouter.ai/api/v1/chat/completions"
	localURL      = "http://10.0.0.5:8000/v1/chat/completions"

	hello = `{"role":"user","content":"Hello"}`
)

// usualRequests holds, for each URL, the JSON fields of a request that the provider accepts.
var usualRequests = map[string]string{
	anthropicURL:  `"model":"claude-opus-5-5","max_tokens":2000,"messages":[` + hello + `]`,
	chatURL:       `"model":"gpt-5.5","messages":[` + hello + `]`,
	responsesURL:  `"model":"gpt-5.5","store":false,"input":[` + hello + `]`,
	geminiURL:     `"model":"gemini-3.8-flash","messages":[` + hello + `]`,
	openRouterURL: `"model":"anthropic/claude-opus-5.5","messages":[` + hello + `]`,
	localURL:      `"model":"qwen3:8b","messages":[` + hello + `]`,
}

// post sends url its request from usualRequests, with fields added or replaced. headers holds pairs of name and value.
func post(t *testing.T, s *Server, url, fields string, headers ...string) (status int, body string) {
	t.Helper()
	request, err := http.NewRequest(http.MethodPost, url, strings.NewReader("{"+strings.TrimSuffix(usualRequests[url]+","+fields, ",")+"}"))
	if err != nil {
		t.Fatal(err)
	}
	request.Header = http.Header{"Authorization": {"Bearer " + testKey}, "Anthropic-Version": {"2023-06-01"}}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := s.RoundTrip(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	all, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(all)
}

// accepted sends a request as post does, and returns the decoded reply. It fails the test if the request is refused.
func accepted(t *testing.T, s *Server, url, fields string, headers ...string) (reply object) {
	t.Helper()
	status, body := post(t, s, url, fields, headers...)
	if status != http.StatusOK || json.Unmarshal([]byte(body), &reply) != nil {
		t.Fatalf("%s answered %.300s with %d %s", url, fields, status, body)
	}
	return reply
}

func wantRefused(t *testing.T, s *Server, url, fields string, rule Rule, words string, headers ...string) {
	t.Helper()
	status, body := post(t, s, url, fields, headers...)
	if refusal := last(s).Refusal; refusal == nil || refusal.Rule != rule || refusal.Status != status || !strings.Contains(body, words) || last(s).Cost != 0 {
		t.Errorf("%s answered %.300s with %d %s\nwant %q, for %q", url, fields, status, body, words, rule)
	}
}

func last(s *Server) Exchange {
	all := s.Exchanges()
	return all[len(all)-1]
}

func encoded(v any) string {
	text, _ := json.Marshal(v)
	return string(text)
}

func list(key string, items ...string) string {
	return `"` + key + `":[` + strings.Join(items, ",") + `]`
}

func TestEachRuleFires(t *testing.T) {
	const (
		haiku    = `"model":"claude-haiku-4-5",`
		use      = `{"role":"assistant","content":[{"type":"tool_use","id":"a","name":"f","input":{}}]}`
		result   = `{"role":"user","content":[{"type":"tool_result","tool_use_id":"a","content":"ok"}]}`
		call     = `{"role":"assistant","tool_calls":[{"id":"a","type":"function","function":{"name":"f","arguments":"{}"}}]}`
		cutCall  = `{"role":"assistant","tool_calls":[{"id":"a","type":"function","function":{"name":"f","arguments":"{\"x\": \"cu"}}]}`
		answer   = `{"role":"tool","tool_call_id":"a","content":"ok"}`
		callItem = `{"type":"function_call","call_id":"a","name":"f","arguments":"{}"}`
		output   = `{"type":"function_call_output","call_id":"a","output":"ok"}`
		marked   = `{"type":"text","text":"x","cache_control":{"type":"ephemeral"}}`
	)
	long := `{"role":"user","content":"` + strings.Repeat("word", 1_100_000) + `"}`
	s := New(Script(Reply{Text: "Hi"}), testKey)
	for _, c := range []struct {
		url, fields string
		rule        Rule
		words       string
	}{
		{anthropicURL, `"model":"gpt-5.5"`, RuleModel, "not_found_error"},
		{responsesURL, `"model":"gpt-0"`, RuleModel, "model_not_found"},
		{openRouterURL, `"model":"claude-opus-5.5"`, RuleModel, "not a valid model ID"},
		{anthropicURL, `"max_tokens":null`, RuleShape, "max_tokens: Field required"},
		{anthropicURL, `"model":`, RuleShape, "not valid JSON"},
		{anthropicURL, `"system":"` + strings.Repeat("x", maxRequestBytes) + `"`, RuleSize, "request_too_large"},

		{anthropicURL, `"reasoning_effort":"low"`, RuleUnknownParameter, "reasoning_effort: Extra inputs"},
		{anthropicURL, `"speed":"fast"`, RuleUnknownParameter, "speed: Extra inputs"},
		{anthropicURL, `"output_config":{"level":1}`, RuleUnknownParameter, "output_config.level"},
		{anthropicURL, `"tools":[{"name":"f","parameters":{}}]`, RuleUnknownParameter, "tools.0.custom.parameters"},
		{anthropicURL, `"thinking":{"type":"adaptive","block_binding":{}}`, RuleUnknownParameter, "block_binding: Extra inputs"},
		{anthropicURL, list("messages", `{"role":"user","content":[{"type":"text","text":"x","parsed":1}]}`), RuleUnknownParameter, "content.0.text.parsed"},
		{chatURL, `"reasoning":{}`, RuleUnknownParameter, `"code":"unknown_parameter"`},
		{responsesURL, `"max_tokens":100`, RuleUnknownParameter, "Unknown parameter: 'max_tokens'"},
		{geminiURL, `"store":false`, RuleUnknownParameter, `[{"error":{"code":400,"message":"Invalid JSON payload`},

		{anthropicURL, `"temperature":0`, RuleParameter, "`temperature` is deprecated"},
		{anthropicURL, `"thinking":{"type":"disabled"}`, RuleParameter, "thinking.type.disabled"},
		{anthropicURL, `"thinking":{"type":"enabled","budget_tokens":1024}`, RuleParameter, "thinking.type.enabled"},
		{anthropicURL, `"tool_choice":{"type":"any"}`, RuleParameter, "tool_choice"},
		{anthropicURL, haiku + `"thinking":{"type":"adaptive"}`, RuleParameter, "adaptive thinking is not supported"},
		{anthropicURL, haiku + `"output_config":{"effort":"low"}`, RuleParameter, "effort parameter"},
		{anthropicURL, haiku + `"thinking":{"type":"enabled","budget_tokens":1024},"temperature":0`, RuleParameter, "only be set to 1"},
		{anthropicURL, haiku + `"thinking":{"type":"enabled","budget_tokens":100}`, RuleParameter, "1024"},
		{anthropicURL, haiku + `"thinking":{"type":"enabled","budget_tokens":2000}`, RuleParameter, "must be greater than"},
		{anthropicURL, haiku + `"max_tokens":64001`, RuleParameter, "maximum allowed number of output tokens"},
		{chatURL, `"max_tokens":100`, RuleParameter, "Use 'max_completion_tokens' instead"},
		{chatURL, `"max_completion_tokens":200000`, RuleParameter, "too large"},
		{chatURL, `"reasoning_effort":"low","tools":[{}]`, RuleParameter, "use /v1/responses"},
		{chatURL, `"stream_options":{}`, RuleParameter, "only allowed when 'stream'"},
		{responsesURL, `"temperature":0`, RuleParameter, "'temperature' is not supported"},
		{responsesURL, `"max_output_tokens":1`, RuleParameter, "below minimum"},
		{responsesURL, `"model":"gpt-4.1","reasoning":{"effort":"low"}`, RuleParameter, "reasoning.effort"},
		{geminiURL, `"reasoning_effort":"xhigh"`, RuleParameter, "Valid values"},
		{geminiURL, `"reasoning_effort":"low","extra_body":{"google":{"thinking_config":{}}}`, RuleParameter, "found both"},

		{anthropicURL, list("messages"), RuleEmpty, "at least one message"},
		{anthropicURL, list("messages", hello, `{"role":"assistant","content":[]}`, hello), RuleEmpty, "messages.1: all messages"},
		{anthropicURL, list("messages", `{"role":"user","content":" "}`), RuleEmpty, "non-whitespace"},
		{anthropicURL, list("messages", hello, use, strings.Replace(result, `"ok"`, `"","is_error":true`, 1)), RuleEmpty, "is_error"},
		{chatURL, list("messages", hello, `{"role":"assistant"}`, hello), RuleEmpty, "got null"},
		{chatURL, list("messages", hello, `{"role":"assistant","content":"x","tool_calls":[]}`), RuleEmpty, "empty_array"},
		{responsesURL, list("input"), RuleEmpty, "'input'"},
		{responsesURL, list("input", hello, callItem, `{"type":"function_call_output","call_id":"a"}`), RuleEmpty, "input[2].output"},

		{anthropicURL, list("messages", hello, strings.Replace(use, "{}", `"{"`, 1), result), RuleArguments, "valid dictionary"},
		{localURL, list("messages", hello, cutCall, answer), RuleArguments, `"type":"BadRequestError"`},
		{geminiURL, list("messages", hello, cutCall, answer, hello), RuleArguments, "INVALID_ARGUMENT"},
		{openRouterURL, list("messages", hello, cutCall, answer), RuleArguments, `"message":"Provider returned error","metadata":{"provider_name":"anthropic","raw":`},

		{anthropicURL, list("messages", hello, use, hello), RulePairing, "messages.1: `tool_use` ids were found without"},
		{anthropicURL, list("messages", hello, use, hello, result), RulePairing, "immediately after"},
		{anthropicURL, list("messages", result), RulePairing, "unexpected `tool_use_id`"},
		{anthropicURL, list("messages", hello, use, result, use, result), RulePairing, "must be unique"},
		{chatURL, list("messages", hello, call), RulePairing, "did not have response messages: a"},
		{chatURL, list("messages", hello, answer), RulePairing, "must be a response"},
		{responsesURL, list("input", hello, callItem, hello), RulePairing, "No tool output found"},
		{responsesURL, list("input", hello, output), RulePairing, "No tool call found"},

		{anthropicURL, list("messages", hello, `{"role":"assistant","content":"So"}`), RuleShape, "prefill"},
		{anthropicURL, list("messages", hello, strings.Replace(use, `"a"`, `"a|b"`, 1), result), RuleShape, "should match pattern"},
		{anthropicURL, list("system", marked, marked, marked, marked, marked), RuleShape, "Found 5"},
		{responsesURL, `"previous_response_id":"resp_1"`, RuleShape, "previous_response_not_found"},

		{anthropicURL, list("messages", long), RuleContext, "prompt is too long"},
		{chatURL, list("messages", long), RuleContext, "context_length_exceeded"},
		{responsesURL, list("input", long), RuleContext, "exceeds the context window"},
		{geminiURL, list("messages", long), RuleContext, "input token count"},
		{openRouterURL, list("messages", long), RuleContext, "This endpoint's maximum context length"},
		{localURL, `"max_tokens":131072`, RuleContext, "131072 in the completion"},
	} {
		wantRefused(t, s, c.url, c.fields, c.rule, c.words)
	}
	wantRefused(t, s, anthropicURL, "", RuleShape, "anthropic-version", "Anthropic-Version", "")

	for _, c := range [][2]string{
		{anthropicURL, list("messages", hello, use, result, hello)}, {anthropicURL, haiku + `"temperature":0`},
		{chatURL, list("messages", hello, cutCall, answer)}, {chatURL, `"model":"gpt-4.1","max_tokens":9,"temperature":0`},
		{responsesURL, list("input", hello, callItem, output)}, {localURL, `"made_up":1`}, {openRouterURL, `"made_up":1`},
	} {
		accepted(t, s, c[0], c[1])
	}
}

func TestEachProviderRefusesAWrongKeyInItsOwnWay(t *testing.T) {
	s := New(Script(Reply{Text: "Hi"}), testKey)
	for url, words := range map[string]string{anthropicURL: "authentication_error", chatURL: "invalid_api_key", responsesURL: "invalid_api_key",
		geminiURL: `"code":400,"message":"API key not valid`, openRouterURL: `"code":401`} {
		accepted(t, s, url, "")
		wantRefused(t, s, url, "", RuleKey, words, "Authorization", "Bearer wrong")
	}
	accepted(t, s, localURL, "", "Authorization", "")
	accepted(t, s, anthropicURL, "", "Authorization", "", "X-Api-Key", testKey)
	wantRefused(t, s, chatURL, "", RuleKey, "Incorrect API key", "Authorization", "", "X-Api-Key", testKey)
	if got := len(s.Refusals()); got != 6 {
		t.Errorf("%d refusals are logged", got)
	}
}

func TestAProviderServesOnlyItsOwnPaths(t *testing.T) {
	for _, url := range []string{"https://api.anthropic.com/v1/responses", "https://api.openai.com/v1/messages", "https://openrouter.ai/v1/chat/completions",
		"https://generativelanguage.googleapis.com/v1beta/openai/v1/chat/completions", "http://gateway/chat/completions"} {
		if status, _ := post(t, New(nil), url, `"model":"x"`); status != http.StatusNotFound {
			t.Errorf("%s answered %d", url, status)
		}
	}
}
