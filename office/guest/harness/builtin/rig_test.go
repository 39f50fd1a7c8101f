package builtin

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"holdco/internal/models"
	"holdco/internal/replies"
	"holdco/internal/testenv/standin"
	"holdco/office/guest/harness"
	"holdco/office/internal/harnessrpc"
	"holdco/office/internal/toolrpc"
)

type reply = standin.Reply

var done = reply{Text: "Done."}

func calls(name, arguments string) reply {
	return reply{Calls: []replies.Call{{Name: name, Arguments: arguments}}}
}

func runs(command string) reply {
	arguments, _ := json.Marshal(object{"command": command})
	return calls("shell", string(arguments))
}

func fails(status int, message string) reply {
	return reply{Fault: &standin.Fault{Status: status, Message: message}}
}

// routes lists "PROVIDER PROTOCOL MODEL" for each combination in which a thinking model can use tools.
var routes = []string{
	"anthropic anthropic claude-opus-5-5", "openai responses gpt-5.5", "gemini openai gemini-3.8-flash",
	"openrouter openai anthropic/claude-opus-5.5", "openrouter anthropic anthropic/claude-opus-5.5", "openrouter responses openai/gpt-5.5",
	"local openai qwen3", "local anthropic qwen3", "local responses qwen3",
}

// rig runs the harness against the stand-in provider. It also acts as the office, and refuses every tool but "ping".
type rig struct {
	worker
	t        *testing.T
	turn     harnessrpc.Turn
	provider *standin.Server
	// tokens is the harness's count for the last turn. reported lists the tools whose failures the harness reported to the office.
	tokens   harnessrpc.Tokens
	reported []string
	blocked  string
}

func newRig(t *testing.T, route string) *rig {
	r := &rig{t: t, provider: standin.New(nil, "placeholder"), turn: harnessrpc.Turn{System: "Be brief.", KeyEnv: "KEY", Shell: true}}
	t.Setenv("KEY", "placeholder")
	r.Worker = harness.Worker{Office: r, Home: t.TempDir(), Workspace: t.TempDir(), Report: func(harnessrpc.Report) {},
		Client: &http.Client{Transport: r.provider}}
	r.use(route)
	return r
}

func onEveryRoute(t *testing.T, test func(*testing.T, *rig)) {
	for _, route := range routes {
		t.Run(route, func(t *testing.T) { test(t, newRig(t, route)) })
	}
}

func (r *rig) use(route string) {
	words := strings.Fields(route)
	provider := models.FindProvider(words[0])
	r.turn.Provider, r.turn.API, r.turn.Model, r.turn.BaseURL = words[0], words[1], words[2], provider.BaseURL
	if provider.Name == models.Local {
		r.turn.BaseURL = "http://server"
	}
}

func (r *rig) Tools(context.Context) ([]toolrpc.Tool, error) {
	return []toolrpc.Tool{{Name: "ping", Description: "Ping.", Schema: json.RawMessage(`{"type":"object","properties":{"z":{},"a":{}}}`)}}, nil
}

func (r *rig) Call(_ context.Context, name string, args json.RawMessage) (string, bool, error) {
	return "the office heard " + name + " with " + strings.ReplaceAll(string(args), `"`, ""), name != "ping", nil
}

func (r *rig) ReportFailure(_ context.Context, tool string) error {
	r.reported = append(r.reported, tool)
	return nil
}

func (r *rig) Blocked(context.Context) (string, error) { return r.blocked, nil }

// try runs the next turn with the given model replies, of which the last repeats. It returns the turn's error text, or "".
func (r *rig) try(prompt string, replies ...reply) string {
	r.turn.Number, r.turn.Prompt = r.turn.Number+1, prompt
	if len(replies) > 0 {
		r.provider.SetAnswer(standin.Script(replies...))
	}
	var err error
	if r.tokens, err = RunTurn(r.t.Context(), r.Worker, r.turn); err != nil {
		return err.Error()
	}
	return ""
}

// mustRun is like try, but fails the test if the turn fails or a request breaks a provider's rule.
func (r *rig) mustRun(prompt string, replies ...reply) {
	r.t.Helper()
	if failure := r.try(prompt, replies...); failure != "" || len(r.provider.Refusals()) > 0 {
		r.t.Fatalf("the failure is %q, and the refusals %+v", failure, r.provider.Refusals())
	}
}

func (r *rig) lastExchange() standin.Exchange {
	all := r.provider.Exchanges()
	return all[len(all)-1]
}

func (r *rig) last() string { return string(r.lastExchange().Body) }

// cannedServer gives fixed answers, each a content type and a body, and keeps the last request.
type cannedServer struct {
	answers [][2]string
	last    string
}

func (s *cannedServer) RoundTrip(request *http.Request) (*http.Response, error) {
	body, _ := io.ReadAll(request.Body)
	answer := s.answers[0]
	s.last, s.answers = string(body), s.answers[1:]
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {answer[0]}}, Request: request,
		Body: io.NopCloser(strings.NewReader(answer[1]))}, nil
}

func want(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from %.3000s", part, text)
		}
	}
}

func wantNot(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%q is in %.3000s", part, text)
		}
	}
}
