package netguard

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
)

func TestAProvidersFailureIsToldByKindAndKeepsItsWords(t *testing.T) {
	const messages, chat, responses = "/v1/messages", "/api/v1/chat/completions", "/v1/responses"
	fault := func(kind, words string) string {
		return `{"type":"error","error":{"type":"` + kind + `","message":"` + words + `"}}`
	}
	cases := []struct {
		path, request     string
		status            int
		reply, kind, says string
	}{
		{messages, hello, 529, fault("overloaded_error", "Overloaded"), "outage", "Overloaded"},
		{messages, hello, 502, "<html>Bad gateway</html>", "outage", "Bad gateway"},
		{messages, hello, 401, fault("authentication_error", "invalid x-api-key"), "bad_key", "invalid x-api-key"},
		{messages, hello, 403, fault("permission_error", "OAuth token has been revoked"), "bad_key", "revoked"},
		{messages, hello, 400, fault("invalid_request_error", "Your credit balance is too low to access the API."), "no_credit", "too low"},
		{messages, hello, 400, fault("invalid_request_error", "Output blocked by content filtering policy"), "blocked", "Output blocked"},
		{messages, hello, 400, fault("invalid_request_error", "prompt is too long"), "", "too long"},
		{messages, hello, 200, strings.Replace(anthropicWhole, "end_turn", "refusal", 1), "refusal", `"refusal"`},
		{messages, helloStream, 200, anthropicStart + strings.Replace(anthropicEnd, "end_turn", "refusal", 1), "refusal", `"refusal"`},
		{messages, helloStream, 200, anthropicStart + "data: " + fault("invalid_request_error", "Output blocked by content filtering policy") + "\n\n", "blocked", "Output"},
		{messages, helloStream, 200, anthropicStart, "outage", "incomplete"},
		{messages, hello, 200, anthropicWhole, "", ""},

		{chat, hello, 402, `{"error":{"code":402,"message":"Insufficient credits"}}`, "no_credit", "Insufficient credits"},
		{chat, hello, 403, `{"error":{"code":403,"message":"Key limit exceeded"}}`, "no_credit", "Key limit"},
		{chat, hello, 403, `{"error":{"code":403,"message":"This model requires moderation"}}`, "blocked", "moderation"},
		{chat, hello, 400, `{"error":{"code":"content_filter","message":"Filtered"}}`, "blocked", "Filtered"},
		{chat, hello, 200, `{"error":{"code":402,"message":"Insufficient credits"}}`, "no_credit", "Insufficient credits"},
		{chat, helloStream, 200, `data: {"error":{"code":502,"message":"Upstream died"},"choices":[{"finish_reason":"error"}]}` + "\n\n", "outage", "Upstream died"},
		{chat, hello, 200, strings.Replace(openAIWhole, `"stop"`, `"content_filter"`, 1), "refusal", `"content_filter"`},
		{chat, helloStream, 200, strings.Replace(openAIStart, `"stop"`, `"content_filter"`, 1) + openAICount + openAIEnd, "refusal", `"content_filter"`},
		{chat, hello, 200, strings.Replace(openAIWhole, `"content":"Hi"`, `"refusal":"No"`, 1), "refusal", "refusal"},
		{chat, hello, 400, `{"error":{"code":400,"message":"Provider returned error","metadata":{"raw":"No such role","provider_name":"X"}}}`, "", "error (X): No such role"},
		{chat, hello, 403, `{"error":{"code":403,"message":"Spent","metadata":{"limit_source":"openrouter_workspace_budget"}}}`, "no_credit", "Spent"},
		{chat, hello, 422, `{"error":{"type":"budget_exceeded","code":"422","message":"Over"}}`, "no_credit", "Over"},
		{chat, hello, 400, `[{"error":{"code":400,"message":"API key not valid. Please pass a valid API key."}}]`, "bad_key", "API key not valid"},
		{chat, hello, 200, "<!doctype html>", "", "a web page"},
		{messages, hello, 429, `{"error":{"type":"rate_limit_error","message":"Monthly","details":{"error_code":"enforced_spend_limit_reached"}}}`, "no_credit", "Monthly"},
		{messages, helloStream, 200, anthropicStart + strings.Replace(anthropicEnd, `"end_turn"`, `"refusal","stop_details":{"category":"cyber"}`, 1), "refusal", `category "cyber"`},

		{responses, hello, 200, `{"status":"failed","error":{"code":"context_length_exceeded","message":"Too long"}}`, "", "Too long"},
		{responses, hello, 200, `{"status":"failed"}`, "outage", "no reason"},
		{responses, hello, 200, `{"status":"incomplete","incomplete_details":{"reason":"content_filter"},` + responsesUsage + `}`, "refusal", "content_filter"},
		{responses, hello, 200, strings.Replace(responsesWhole, `"output_text","text"`, `"refusal","refusal"`, 1), "refusal", "refusal"},
		{responses, helloStream, 200, events(responsesCreated, `{"type":"error","code":"insufficient_quota","message":"Pay up"}`), "no_credit", "Pay up"},
		// The error message only quotes the guest's own text, so it must not count as a lack of credit.
		{chat, `{"model":"\u006bey limit exceeded"}`, 400, `{"error":{"code":400,"message":"key limit exceeded is not a valid model"}}`, "", "not a valid model"},
	}
	w := newTestNet(t, metered, noRetries)
	w.provider(func(out http.ResponseWriter, r *http.Request) {
		c := cases[must(strconv.Atoi(r.Header.Get("Case")))]
		if c.request == helloStream {
			stream(out, c.reply)
			return
		}
		out.WriteHeader(c.status)
		_, _ = io.WriteString(out, c.reply)
	})
	client := w.client(false)
	for i, c := range cases {
		fetch(client, modelPost(c.path, c.request, "Case: "+strconv.Itoa(i)))
		u := await(w, w.meter().settled)
		if u.Kind != c.kind || !strings.Contains(u.Failure, c.says) || c.says == "" && u.Failure != "" || c.kind == "refusal" && u.Output != 44 {
			t.Errorf("HTTP %d %s\nsettled as %+v, want the kind %q and the words %q", c.status, c.reply, u, c.kind, c.says)
		}
	}
	w.awaitRecord("model", "failure_kind=no_credit")
	w.awaitRecord("model", "failure_kind=refusal", "refusal_category=cyber")
}
