package netguard

import (
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"testing"
)

func TestAModelAPITakesOnlyInferenceUnderTheSandboxsKey(t *testing.T) {
	bothVersions(t, func(w *testNet, c *http.Client) {
		requests := make(chan string, 20)
		w.provider(func(out http.ResponseWriter, r *http.Request) {
			requests <- fmt.Sprint(r.RequestURI, " ", r.Header)
			_, _ = io.WriteString(out, anthropicWhole)
		})
		for _, path := range []string{"/v1/files", "/v1/messages/batches", "/v1/responses/r1/cancel", "/v1/completions", "/team/v1/messages", "/v1/messages/../files", "/v1/messages%2f..%2ffiles"} {
			w.expect(fetch(c, modelPost(path, hello)), "403", "model-path")
		}
		w.expect(fetch(c, request("POST https://llm.com/v1/messages", hello)), "403", "model-key")
		w.expect(fetch(c, request("POST https://llm.com/v1/messages", hello, "X-Api-Key: someone-elses")), "403", "model-key")
		w.expect(fetch(c, modelPost("/v1/messages", hello, "Authorization: Bearer someone-elses")), "403", "model-key")
		w.expectNoDials()

		w.expect(fetch(c, modelPost("/v1/messages?beta=true&key=someone-elses", hello, "Cookie: session=someone-elses")), "200")
		if got := await(w, requests); strings.Contains(got, "someone-elses") || !strings.HasPrefix(got, "/v1/messages?beta=true ") {
			w.Errorf("the provider got %s", got)
		}
		w.expectUsage(exactUsage)
		w.expect(fetch(c, modelPost("/v1/messages/count_tokens", hello)), "200")
		w.expect(fetch(c, request("GET https://llm.com/v1/models", "", "X-Api-Key: "+placeholder)), "200")
		w.setRules("allow llm.com POST /v1/files", "allow llm.com")
		w.expect(fetch(c, modelPost("/v1/files", "a file")), "200")
		if len(w.meter().settled) > 0 {
			w.Error("what costs no tokens was charged")
		}
	}, metered)
}

func TestAProvidersOwnReachNeedsARuleThatGrantsIt(t *testing.T) {
	w := newTestNet(t)
	w.provider(func(out http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(out, anthropicWhole) })
	c := w.client(true)
	content := func(block string) string { return `{"messages":[{"role":"user","content":[` + block + `]}]}` }
	for body, feature := range map[string]string{
		`{"tools":[{"type":"web_search_20250305"}]}`:                                                              "web_search",
		`{"tools":[{"type":"web_fetch_20250910"}]}`:                                                               "web_fetch",
		`{"tools":[{"type":"code_execution_20250825"}]}`:                                                          "code_execution",
		`{"tools":{"type":"Not Yet/Invented"}}`:                                                                   "not_yet_invented",
		`{"mcp_servers":[{"url":"https://example.net"}]}`:                                                         "mcp",
		`{"model":"vendor/m:online"}`:                                                                             "web_search",
		`{"tools":[{"googleSearch":{}}]}`:                                                                         "googlesearch",
		`{"tools":[{"type":"shell","environment":{"type":"container_auto"}}]}`:                                    "shell",
		`{"input":[{"type":"additional_tools","tools":[{"type":"namespace","tools":[{"type":"file_search"}]}]}]}`: "file_search",
		content(`{"type":"tool_addition","tool":{"definition":{"type":"web_fetch_20250910"}}}`):                   "web_fetch",
		`{"input":[{"type":"function_call_output","output":[{"file_url":"https://example.net"}]}]}`:               "url_fetch",
		`{"previous_response_id":"r"}`:                                                                            "stored_context",
		`{"conversation":"c"}`:                                                                                    "stored_context",
		`{"thread":{"type":"continue"}}`:                                                                          "stored_context",
		`{"input":[{"id":"msg_1"}]}`:                                                                              "stored_context",
		`{"background":true}`:                                                                                     "background",
		`{"plugins":[{"id":"web"}]}`:                                                                              "plugins",
		content(`{"type":"image_url","image_url":{"url":"https://example.net/a"}}`):                               "url_fetch",
		content(`{"type":"tool_result","content":[{"source":{"type":"url","url":"//example.net/"}}]}`):            "url_fetch",
		content(`{"type":"document","source":{"type":"file","file_id":"f"}}`):                                     "files",
	} {
		w.setRules("allow * /**", "allow llm.com")
		w.expect(fetch(c, modelPost("/v1/messages", body)), "403", "/provider/"+feature)
		w.awaitRecord("model", "rule=model-feature", "features="+feature)
		w.setRules("allow llm.com", "allow llm.com /provider/"+feature)
		w.expect(fetch(c, modelPost("/v1/messages", body)), "200")
	}
	w.setRules("allow llm.com")
	for _, body := range []string{
		`{"background":false,"previous_response_id":null,"tools":[{"type":"tool_search"},{"type":"local_shell"},{"type":"namespace","tools":[{"type":"custom"}]}]}`,
		`{"tools":[{"name":"web_search"},{"type":"bash_20250124"},{"type":"function"}]}`,
		content(`{"type":"image_url","image_url":{"url":"data:image/png;base64,AA=="}}`),
		content(`{"type":"tool_use","input":{"source":{"url":"https://example.net"}}}`),
	} {
		w.expect(fetch(c, modelPost("/v1/messages", body)), "200")
	}
}

func TestAModelRequestThatCouldBeReadTwoWaysIsRefused(t *testing.T) {
	w := newTestNet(t)
	w.provider(echoRequest)
	for _, body := range []string{`{"tools":[{"type":"web_search"}],"tools":[]}`, `{"Tools":[]}`, `{"stream":"yes"}`, `{} {}`, `[]`, ``} {
		w.expect(fetch(w.client(false), modelPost("/v1/messages", body)), "400")
	}
	huge := compress("zstd", strings.Repeat(" ", maxModelBody+1))
	w.expect(fetch(w.client(false), modelPost("/v1/messages", huge, "Content-Encoding: zstd")), "413")
	w.expectNoDials()
}

func TestALocalServerIsMeteredUnderAnyName(t *testing.T) {
	w := newTestNet(t, metered, func(w *testNet) { w.guard.config.Private = []netip.Prefix{netip.MustParsePrefix("10.1.0.5/32")} })
	w.setAddresses("gpu.corp", "10.1.0.5")
	listener, _ := w.listen("gpu.corp:8000")
	w.serveHTTP(listener, func(out http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(out, openAIWhole) })
	w.settings.Models = []string{"gpu.corp:8000"}
	w.setRules("allow gpu.corp:8000", "allow 10.1.0.5:8000")
	c := w.client(false)
	w.expect(fetch(c, request("POST http://gpu.corp:8000/v1/chat/completions", hello, "Authorization: Bearer any")), "200")
	if u := await(w, w.meter().settled); u.Output != 44 || u.Estimated {
		t.Errorf("settled %+v", u)
	}
	w.expect(fetch(c, request("POST http://gpu.corp:8000/api/pull", "{}")), "403", "model-path")
	w.expect(fetch(c, request("POST http://10.1.0.5:8000/v1/chat/completions", hello)), "403", "model-name")
}

func TestEachMessageIsRecordedOnce(t *testing.T) {
	w := newTestNet(t)
	w.provider(func(out http.ResponseWriter, _ *http.Request) {
		stream(out, anthropicStart+
			`data: {"type":"content_block_start","index":1,"content_block":{"type":"tool_use","id":"t1","name":"sh","input":{}}}`+"\n\n"+
			`data: {"type":"content_block_delta","index":1,"delta":{"type":"input_json_delta","partial_json":"{\"run\": \"ls\"}"}}`+"\n\n"+anthropicEnd)
	})
	const (
		question = `{"role":"user","content":"Go on"}`
		cached   = `{"role":"user","content":[{"type":"text","text":"Go on","cache_control":{"type":"ephemeral"}}]}`
		answer   = `{"role":"assistant","content":[{"type":"text","text":"Twenty bytes of text"},{"type":"tool_use","id":"t1","name":"sh","input":{"run":"ls"}}]}`
		result   = `{"role":"user","content":[{"type":"tool_result","tool_use_id":"t1","content":"a.txt"}]}`
	)
	c := w.client(true)
	for _, messages := range [][]string{{cached}, {question, answer, result}, {question, answer, result, answer, question}} {
		w.expect(fetch(c, modelPost("/v1/messages", `{"stream":true,"system":"Be brief","messages":[`+strings.Join(messages, ",")+`]}`)), "200")
	}
	var said, requests []string
	for _, m := range w.findRecords("message") {
		said = append(said, fmt.Sprint(m["source"], ":", m["role"]))
	}
	for _, r := range w.findRecords("model") {
		requests = append(requests, fmt.Sprint(r["context"], ">", r["reply"]))
	}
	w.expect(fmt.Sprint(said), "[guest:system guest:user model:assistant guest:user model:assistant guest:user model:assistant]")
	w.expect(fmt.Sprint(requests), "[1-2>3 1-4>5 1-6>7]")
	w.awaitRecord("message", "number=3", `tool_calls=[map[id:t1 input:{"run":"ls"} name:sh]]`)
	w.awaitRecord("message", "number=4", "tool_results=[map[failed:false id:t1 text:a.txt]]")
}
