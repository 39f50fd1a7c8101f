package harness

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"holdco/internal/models"
	"holdco/office/internal/harnessrpc"
	"holdco/office/internal/toolrpc"
)

// relayRig acts as Codex on one side of a relay, and as the provider and the office on the other.
type relayRig struct {
	toolrpc.Host
	*relay
	t *testing.T
	// answers are the provider's next responses: event streams, or else error bodies. requests receives each request that the provider gets.
	answers  []string
	requests chan string
	failures chan string
	blocked  chan string
}

func newRelayRig(t *testing.T, answers ...string) *relayRig {
	r := &relayRig{t: t, answers: answers, requests: make(chan string, 10), failures: make(chan string, 10), blocked: make(chan string, 1)}
	provider := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, in *http.Request) {
		body, _ := io.ReadAll(in.Body)
		answer := r.answers[0]
		r.answers = r.answers[1:]
		if !strings.HasPrefix(answer, "data:") {
			out.WriteHeader(http.StatusBadRequest)
		}
		r.requests <- string(body)
		_, _ = io.WriteString(out, answer)
	}))
	t.Cleanup(provider.Close)
	var err error
	r.relay, err = startRelay(Worker{Office: r, Home: "/home", Client: provider.Client(), Report: func(harnessrpc.Report) {}},
		harnessrpc.Turn{Handbook: "Be kind.", Provider: models.Local, API: models.Responses, BaseURL: provider.URL, Model: "m", System: "Be brief.", MaxOutput: 2000})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { r.server.Close() })
	r.allow(10)
	return r
}

func (r *relayRig) ReportFailure(_ context.Context, tool string) error {
	r.failures <- tool
	return nil
}

func (r *relayRig) Blocked(context.Context) (text string, _ error) {
	select {
	case text = <-r.blocked:
	default:
	}
	return text, nil
}

const codexTools = `[{"type":"function","name":"exec_command"}, {"type":"function","name":"list_mcp_resources"}, {"type":"web_search"},
	{"type":"namespace","name":"mcp__office","tools":[{"type":"function","name":"dismiss"}]}]`

func (r *relayRig) open(input string) io.Reader {
	request := `{"client_metadata":{},"reasoning":{"summary":"auto"},"tools":` + codexTools + `,"input":[` + input + `]}`
	response, err := http.Post(r.url+"/responses", "application/json", strings.NewReader(request))
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() { response.Body.Close() })
	return response.Body
}

// ask sends a request with the given input items, and returns the relay's response.
func (r *relayRig) ask(input string) string {
	stream, _ := io.ReadAll(r.open(input))
	return string(stream)
}

// want checks that got contains each of texts. A leading ! means that the rest of that text must be absent.
func (r *relayRig) want(got string, texts ...string) {
	r.t.Helper()
	for _, text := range texts {
		if text, absent := strings.CutPrefix(text, "!"); strings.Contains(got, text) == absent {
			r.t.Errorf("want %s (absent: %t) in %s", text, absent, got)
		}
	}
}

func streamOf(status, more string, items ...string) string {
	return `data: {"type":"response.` + status + `","response":{` + more + `"output":[` + strings.Join(items, ",") + `],` +
		`"usage":{"input_tokens":100,"input_tokens_details":{"cached_tokens":60},"output_tokens":7}}}` + "\n\n"
}

func callOf(id, name, arguments string) string {
	call, _ := json.Marshal(object{"type": "function_call", "id": "fc_" + id, "call_id": id, "name": name, "arguments": arguments})
	return string(call)
}

var emptyReply = streamOf("completed", "")

func TestRelaySendsWhatAnyServerTakes(t *testing.T) {
	r := newRelayRig(t, emptyReply, emptyReply)
	r.blocked <- "Blocked: feeds.example"
	const history = `{"role":"developer","content":[{"text":"You are Codex."}]}, {"role":"user","content":"Turn 1. $handbook"},
		{"role":"user","content":[{"text":"<skill>pulled in"}]}, {"role":"developer","content":"A new model."},
		{"type":"custom_tool_call","call_id":"a","name":"apply_patch","input":"***"}, {"type":"custom_tool_call_output","call_id":"a","output":"ok"},
		{"type":"function_call","call_id":"b","namespace":"mcp__office","name":"dismiss","arguments":"{\"wor"},
		{"type":"function_call_output","call_id":"b","output":[{"type":"input_text","text":"error:"},{"type":"input_text","text":"no"}]}`
	r.ask(history)
	const noted = `"output":"error:\nno\nBlocked: feeds.example"`
	r.want(<-r.requests, `"instructions":"You are Codex.`, `/home/.codex/skills/handbook/SKILL.md`, `Be brief.","max_output_tokens":2000,"model":"m"`,
		`"tools":[{"name":"exec_command","type":"function"},{"name":"mcp__office__dismiss","type":"function"}]`,
		`{"arguments":"{}","call_id":"b","name":"mcp__office__dismiss","type":"function_call"}`, noted, "$handbook", "A new model.",
		"!pulled in", "!developer", "!custom_tool", "!namespace", "!client_metadata")
	r.ask(history + `, {"role":"user","content":"Turn 2."}`)
	r.want(<-r.requests, noted)
}

func TestRelayDropsWhatTheProviderRejects(t *testing.T) {
	r := newRelayRig(t, `{"error":{"message":"Your organization must be verified.","param":"reasoning.summary"}}`,
		`{"error":{"code":"invalid_encrypted_content"}}`, emptyReply, emptyReply, `{"error":{"message":"No such model."}}`)
	history := `{"type":"reasoning","id":"rs_old","encrypted_content":"x"},` + callOf("a", "exec_command", "{}") + `,{"call_id":"a","output":"ok"}`
	r.want(r.ask(history), "response.completed")
	r.want(<-r.requests, "summary", "rs_old")
	r.want(<-r.requests, "!summary", "rs_old")
	r.want(<-r.requests, "!summary", "!rs_old", "!fc_a")
	history += `,{"type":"reasoning","id":"rs_new","encrypted_content":"y"},` + callOf("b", "exec_command", "{}")
	r.ask(history)
	r.want(<-r.requests, "!summary", "!rs_old", "!fc_a", "rs_new", "fc_b")
	r.want(r.ask(history), "response.failed", "HTTP 400", "No such model.")
}

func TestRelayRunsNoCallOfAReplyThatDidNotEndWell(t *testing.T) {
	call, counted := callOf("a", "exec_command", "{}"), harnessrpc.Tokens{Input: 40, CacheRead: 60, Output: 7}
	for name, c := range map[string]struct {
		answer, given string
		want          replyStats
	}{
		"cut": {streamOf("incomplete", `"incomplete_details":{"reason":"max_output_tokens"},`, call), "response.completed", replyStats{tokens: counted, replies: 1, cut: true}},
		"filtered": {streamOf("incomplete", `"incomplete_details":{"reason":"content_filter"},`, call), "refused",
			replyStats{tokens: counted, replies: 1, refused: true}},
		"refused":   {streamOf("completed", "", `{"type":"message","content":[{"type":"refusal"}]}`, call), "refused", replyStats{tokens: counted, replies: 1, refused: true}},
		"failed":    {streamOf("failed", `"error":{"code":502,"message":"Upstream died."},`, call), "Upstream died.", replyStats{tokens: counted}},
		"late":      {`data: {"type":"error","error":{"message":"Overloaded."}}` + "\n", "Overloaded.", replyStats{}},
		"broke off": {`data: {"type":"response.output_item.done","item":` + call + "}\n", "broke off", replyStats{}},
		"too long":  {`{"error":{"type":"exceed_context_size_error"}}`, tooLongCode, replyStats{tooLong: true}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRelayRig(t, c.answer)
			r.want(r.ask(""), c.given, "!exec_command")
			var h turnState
			r.collect(&h)
			if h.replyStats != c.want {
				t.Errorf("the outcome is %+v", h.replyStats)
			}
		})
	}
}

func TestRelayReportsAFailureBeforeTheNextCallStarts(t *testing.T) {
	r := newRelayRig(t, streamOf("completed", "", callOf("a", "exec_command", "{}"), callOf("b", "exec_command", "{}"), callOf("c", "mcp__office__dismiss", "{}")))
	lines := bufio.NewScanner(r.open(""))
	nextCall := func() string {
		for lines.Scan() && !strings.Contains(lines.Text(), "call_id") {
		}
		return lines.Text()
	}
	r.want(nextCall(), `"call_id":"a"`)
	r.noteEnd("a", "1", true)
	r.want(nextCall(), `"call_id":"b"`)
	if len(r.failures) > 0 {
		t.Error("a command that succeeded is reported")
	}
	r.noteEnd("b", "2", false)
	r.want(nextCall(), `"name":"dismiss","namespace":"mcp__office"`)
	if len(r.failures) != 1 {
		t.Errorf("%d failures were reported before the closing call", len(r.failures))
	}
}

func TestRelayRunsCommandsInBashWithoutShowingTheModel(t *testing.T) {
	r := newRelayRig(t, streamOf("completed", "", callOf("a", "exec_command", `{"cmd":"ls"}`)),
		streamOf("completed", "", callOf("b", "exec_command", `{"cmd":"ls","shell":"zsh"}`)))
	r.hasBash = true
	given := callOf("a", "exec_command", inBash+`"cmd":"ls"}`)
	r.want(r.ask(""), given)
	<-r.requests
	r.want(r.ask(given), "zsh", "!bash")
	r.want(<-r.requests, callOf("a", "exec_command", `{"cmd":"ls"}`))
}

func TestRelayEndsATurnAtItsLimitOfRequests(t *testing.T) {
	r := newRelayRig(t, emptyReply)
	r.allow(1)
	r.want(r.ask(""), "response.completed")
	r.want(r.ask(""), errRequestLimit.Error())
}
