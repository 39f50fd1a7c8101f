package standin

import (
	"math"
	"net/http"
	"strings"
	"testing"

	"holdco/internal/replies"
)

// page is a message of 10,000 tokens.
var page = `{"role":"user","content":"` + strings.Repeat("word", 9993) + `"}`

func TestTheBillFollowsTheCacheTheModelAndTheTier(t *testing.T) {
	const mark = `,"cache_control":{"type":"ephemeral"}`
	s := New(Script(Reply{Text: "Done", Thinking: 999}), testKey)
	one, two := list("messages", page), list("messages", page, page)
	for i, c := range []struct {
		url, fields        string
		input, read, write int
		dollars            float64
	}{
		{anthropicURL, one, 10_000, 0, 0, 0.04 + 0.02},
		{anthropicURL, one + mark, 0, 0, 10_000, 0.05 + 0.02},
		{anthropicURL, two + mark, 0, 10_000, 10_000, 0.002 + 0.05 + 0.02},
		{anthropicURL, two, 20_000, 0, 0, 0.08 + 0.02},
		{anthropicURL, two + mark + `,"speed":"fast"`, 0, 0, 20_000, 2 * (0.1 + 0.02)},
		{anthropicURL, one + `,"model":"claude-fable-5-1","cache_control":{"ttl":"1h"}`, 0, 0, 10_000, 0.2 + 0.05},
		{chatURL, one, 10_000, 0, 0, 0.05 + 0.03},
		{chatURL, two + `,"service_tier":"priority"`, 10_000, 10_000, 0, 2.5 * (0.05 + 0.005 + 0.03)},
		{chatURL, one + `,"model":"gpt-6.1-sol"`, 0, 0, 10_000, 0.025 + 0.01},
		{chatURL, list("messages", strings.Repeat(page+",", 29)+page), 280_000, 20_000, 0, 2*(1.4+0.01) + 1.5*0.03},
		{localURL, one, 10_000, 0, 0, 0},
	} {
		accepted(t, s, c.url, c.fields, "Anthropic-Beta", "fast-mode-2026-02-01")
		want := replies.Usage{Input: c.input, CacheRead: c.read, CacheWrite: c.write, Output: 1000, Thinking: 999}
		if e := last(s); e.Usage != want || math.Abs(e.Cost-c.dollars) > 1e-9 {
			t.Errorf("request %d used %+v for $%g, want %+v for $%g", i, e.Usage, e.Cost, want, c.dollars)
		}
	}
}

func TestFaultsAndCutRepliesReadAsTheProvidersDo(t *testing.T) {
	const stream = `"stream":true`
	long := Reply{Calls: []replies.Call{{Name: "f", Arguments: `{"text":"` + strings.Repeat("word", 100) + `"}`}}}
	for _, c := range []struct {
		url, fields string
		reply       Reply
		status      int
		has, lacks  string
	}{
		{anthropicURL, "", Reply{Fault: &Fault{Status: 529, Message: "Overloaded"}}, 529, "overloaded_error", "usage"},
		{anthropicURL, stream, Reply{Fault: &Fault{Status: 529, Late: true}}, http.StatusOK, "event: error\n", "message_stop"},
		{openRouterURL, "", Reply{Fault: &Fault{Status: 429, Late: true}}, http.StatusOK, `{"error":{"code":429`, "choices"},
		{responsesURL, stream, Reply{Fault: &Fault{Status: 429, Late: true}}, http.StatusOK, `"code":"rate_limit_exceeded"`, "response.completed"},
		{chatURL, "", Reply{Fault: &Fault{Status: 402, Body: `{"own":1}`}}, 402, `{"own":1}`, "error"},
		{anthropicURL, stream, Reply{Text: "Hello", Fault: &Fault{BreakOff: true}}, http.StatusOK, "message_start", "message_stop"},
		{anthropicURL, stream, Reply{Stop: replies.Refused}, http.StatusOK, `"stop_reason":"refusal"`, "end_turn"},
		{anthropicURL, "", Reply{Text: "Hello", Thinking: 5000}, http.StatusOK, `"stop_reason":"max_tokens"`, "Hello"},
		{localURL, `"max_tokens":20`, long, http.StatusOK, `"finish_reason":"length"`, `word\"}`},
		{responsesURL, `"max_output_tokens":20,` + stream, long, http.StatusOK, "event: response.incomplete", `word\"}`},
		{chatURL, stream, Reply{Text: "Hello"}, http.StatusOK, "[DONE]", "usage"},
	} {
		s := New(Script(c.reply), testKey)
		status, body := post(t, s, c.url, c.fields)
		if status != c.status || !strings.Contains(body, c.has) || strings.Contains(body, c.lacks) || len(s.Refusals()) > 0 {
			t.Errorf("%s, %s: %+v reads %d %s", c.url, c.fields, c.reply, status, body)
		}
	}
}
