package netguard

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"holdco/record"
)

// events returns a stream with one server-sent event for each piece of JSON.
func events(data ...string) string {
	return "data: " + strings.Join(data, "\n\ndata: ") + "\n\n"
}

const (
	thoughtItem = `{"type":"reasoning","id":"rs_1","summary":[{"type":"summary_text","text":"Hire first."}],"encrypted_content":"AAAA"}`
	textItem    = `{"type":"message","id":"msg_1","role":"assistant","content":[{"type":"output_text","text":"On it"}]}`
	callItem    = `{"type":"function_call","id":"fc_1","call_id":"c1","namespace":"mcp__office","name":"hire","arguments":"{\"name\": \"Mia\"}"}`
	patchItem   = `{"type":"custom_tool_call","id":"ct_1","call_id":"c2","name":"apply_patch","input":"*** Begin Patch"}`
	outputItems = thoughtItem + "," + textItem + "," + callItem + "," + patchItem

	responsesUsage = `"usage":{"input_tokens":66,"input_tokens_details":{"cached_tokens":33,"cache_write_tokens":22},"output_tokens":44,` +
		`"output_tokens_details":{"reasoning_tokens":30},"total_tokens":110}`
	responsesWhole   = `{"id":"resp_1","model":"m-1","status":"completed","error":null,"output":[` + outputItems + `],` + responsesUsage + `}`
	responsesCreated = `{"type":"response.created","response":{"id":"resp_1","model":"m-1","status":"in_progress","error":null,"usage":null}}`
	responsesHello   = `{"model":"m","stream":true,"input":"Forty bytes of text, to make ten tokens."}`
)

func TestResponsesIsMeteredAndRecordedLikeTheOthers(t *testing.T) {
	done := func(item string) string { return `{"type":"response.output_item.done","item":` + item + `}` }
	for name, reply := range map[string]string{
		"whole":           responsesWhole,
		"only at the end": events(responsesCreated, `{"type":"response.output_text.delta","output_index":1,"delta":"On it"}`, `{"type":"response.completed","response":`+responsesWhole+`}`),
		"only as events": events(responsesCreated, done(thoughtItem), `{"type":"response.output_text.delta","delta":"On it"}`, done(textItem), done(callItem), done(patchItem),
			`{"type":"response.completed","response":{"output":[],`+responsesUsage+`}}`),
	} {
		t.Run(name, func(t *testing.T) {
			w := newTestNet(t, metered)
			w.provider(func(out http.ResponseWriter, _ *http.Request) {
				if name != "whole" {
					out.Header().Set("Content-Type", "text/event-stream")
				}
				_, _ = io.WriteString(out, reply)
			})
			const (
				start = `{"model":"m","instructions":"Be brief","input":[{"type":"additional_tools","role":"developer","tools":[{"type":"namespace","name":"mcp__office",` +
					`"tools":[{"type":"function","name":"hire"}]}]},{"role":"user","content":[{"type":"input_text","text":"Go"}]}`
				results = `{"type":"function_call_output","call_id":"c1","output":"Hired"},{"type":"custom_tool_call_output","call_id":"c2","output":[{"type":"input_text","text":"Patched"}]}`
			)
			for _, body := range []string{start + "]}", start + "," + outputItems + "," + results + "]}"} {
				if got := fetch(w.client(true), modelPost("/v1/responses", compress("zstd", body), "Content-Encoding: zstd")); got != "200 "+reply {
					t.Errorf("the guest got %q", got)
				}
				w.expectUsage(exactUsage)
			}
			w.awaitRecord("model", "api=responses", "context=1-3", "reply=4", "stop=completed")
			w.awaitRecord("model", "context=1-6", "reply=7")
			w.awaitRecord("message", "number=4", "source=model", "text=On it", "thinking=Hire first.",
				`tool_calls=[map[id:c1 input:{"name":"Mia"} name:mcp__office__hire] map[id:c2 input:{"input":"*** Begin Patch"} name:apply_patch]]`)
			w.awaitRecord("message", "number=6", "role=tool", "tool_results=[map[failed:false id:c2 text:Patched]]")
		})
	}
}

func TestACutResponsesStreamKeepsWhatCame(t *testing.T) {
	w := newTestNet(t, metered)
	w.provider(func(out http.ResponseWriter, _ *http.Request) {
		stream(out, events(responsesCreated, `{"type":"response.output_item.done","item":`+thoughtItem+`}`,
			`{"type":"response.output_item.added","output_index":1,"item":{"type":"function_call","call_id":"c1","name":"sh"}}`,
			`{"type":"response.function_call_arguments.delta","output_index":1,"delta":"{\"run\":"}`))
	})
	fetch(w.client(true), modelPost("/v1/responses", responsesHello))
	if u := await(w, w.meter().settled); u.Kind != "outage" || !u.Estimated || u.Input != 10 || u.Output != 5 {
		t.Errorf("settled %+v", u)
	}
	w.awaitRecord("message", "thinking=Hire first.", `tool_calls=[map[id:c1 input:{"run": name:sh]]`)
}

func TestGeminisCallsAndThinkingAreCounted(t *testing.T) {
	call := func(id, name string) string {
		return fmt.Sprintf(`{"choices":[{"delta":{"tool_calls":[{"id":%q,"function":{"name":%q,"arguments":"{\"n\":1}"}}]}}],`+
			`"usage":{"prompt_tokens":10,"completion_tokens":1,"total_tokens":11}}`, id, name)
	}
	for _, ids := range [][2]string{{"a", "b"}, {"", ""}} {
		t.Run(ids[0], func(t *testing.T) {
			w := newTestNet(t, metered)
			w.provider(func(out http.ResponseWriter, _ *http.Request) {
				stream(out, events(call(ids[0], "one"), call(ids[1], "two"),
					`{"choices":[{"delta":{},"finish_reason":"stop"}],"usage":{"prompt_tokens":10,"completion_tokens":20,"total_tokens":530}}`, "[DONE]"))
			})
			w.expect(fetch(w.client(true), modelPost("/v1beta/openai/chat/completions", helloStream)), "200")
			w.expectUsage(Usage{Tokens: record.Tokens{Input: 10, Output: 520}, Status: 200})
			w.awaitRecord("message", fmt.Sprintf(`tool_calls=[map[id:%s input:{"n":1} name:one] map[id:%s input:{"n":1} name:two]]`, ids[0], ids[1]))
		})
	}
}
