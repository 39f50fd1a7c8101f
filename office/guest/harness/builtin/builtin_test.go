package builtin

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"holdco/internal/models"
	"holdco/internal/replies"
	"holdco/internal/testenv/standin"
	"holdco/office/internal/harnessrpc"
	"holdco/office/internal/prompt"
)

func TestATurnStreamsKeepsItsThinkingAndCountsAsTheProviderDoes(t *testing.T) {
	onEveryRoute(t, func(t *testing.T, r *rig) {
		r.turn.System, r.turn.Effort = strings.Repeat("Be brief. ", 2000), "high"
		r.mustRun("Work.", reply{Text: "On it.", Calls: []replies.Call{{Name: "ping", Arguments: `{"n":1}`}, {Name: "hire"}}}, runs("echo $((6*7))"), done)
		want(t, r.last(), "On it.", "the office heard ping with {n:1}", "Error: the office heard hire", "42", `"stream":true`, `"properties":{"z":{},"a":{}}`, "64000")
		var billed harnessrpc.Tokens
		for _, e := range r.provider.Exchanges() {
			billed.Add(harnessrpc.Tokens{Input: int64(e.Usage.Input), CacheWrite: int64(e.Usage.CacheWrite), CacheRead: int64(e.Usage.CacheRead), Output: int64(e.Usage.Output)})
		}
		if r.tokens != billed || billed.CacheRead == 0 {
			t.Errorf("the harness counts %+v, and the provider %+v", r.tokens, billed)
		}
		// Gemini returns only a signature for its thinking, and no text.
		if r.turn.Provider == models.Gemini {
			want(t, r.last(), "thought_signature")
			wantNot(t, r.last(), "skip_thought")
		} else {
			want(t, r.last(), standin.ThinkingText)
		}
	})
}

func TestClaudeShowsTheThinkingThatItDoesUnasked(t *testing.T) {
	r := newRig(t, routes[0])
	r.mustRun("Work.", calls("ping", "{}"), done)
	want(t, r.last(), standin.ThinkingText)
	if r.lastExchange().Signed != 1 {
		t.Errorf("%d signed blocks came back", r.lastExchange().Signed)
	}
	r = newRig(t, "anthropic anthropic claude-haiku-4-5")
	r.turn.Temperature = new(0.0)
	r.mustRun("Work.", done)
	want(t, r.last(), `"temperature":0`)
}

func TestAConversationGoesOnUnderAnotherPromptOrProvider(t *testing.T) {
	onEveryRoute(t, func(t *testing.T, r *rig) {
		r.mustRun("Work.", calls("ping", `{"n":12345678901234567890}`), done)
		r.turn.System = "Be thorough."
		for _, route := range routes {
			r.use(route)
			r.mustRun("Go on.", calls("ping", "{}"), done)
			want(t, r.last(), "Work.", "heard ping with {n:12345678901234567890}")
		}
	})
}

func TestThinkingThatTheProviderRefusesIsDropped(t *testing.T) {
	r := newRig(t, routes[0])
	r.mustRun("Work.", calls("ping", "{}"), done)
	path := filepath.Join(r.Home, conversationFile)
	saved, _ := os.ReadFile(path)
	writeTestFile(t, path, strings.Replace(string(saved), "Work.", "Rest.", 1))
	if failure, refusals := r.try("Go on.", done), r.provider.Refusals(); failure != "" || len(refusals) != 1 || refusals[0].Rule != standin.RuleStaleThinking {
		t.Errorf("the failure is %q, after the refusals %+v", failure, refusals)
	}
	want(t, r.last(), "Rest.", "heard ping")
}

func TestTheFirstReleasesConversationOpens(t *testing.T) {
	r := newRig(t, "local openai qwen3")
	writeTestFile(t, filepath.Join(r.Home, conversationFile), `{"version":1,"api":"openai","turn":7,"steps":[{"prompt":"Old mail."},`+
		`{"reply":{"role":"assistant","content":null,"tool_calls":[{"id":"shell:0","type":"function","function":{"name":"shell","arguments":"{\"command\": \"cat <"}}]},`+
		`"calls":[{"id":"shell:0","name":"shell","result":"Old result."}]}]}`)
	r.mustRun("Go on.", done)
	want(t, r.last(), "Old mail.", "Old result.")
}

func TestIllFormedCallsAreRepairedBeforeTheyAreSentBack(t *testing.T) {
	onEveryRoute(t, func(t *testing.T, r *rig) {
		cut := calls("shell", `{"command": "touch ran; cat > index.html <<E`)
		cut.Stop = replies.OutOfTokens
		r.mustRun("Work.", cut, calls("ping", `{"n": 1,,}`), calls("no such.tool", "{}"), calls("ping", `"{\"n\":2}"`), calls("ping", "[1]"), done)
		want(t, r.last(), "none of its calls ran", "not a JSON object", "heard no_such_tool", "heard ping with {n:2}")
		wantNot(t, r.last(), "heard ping with {}")
		if got := fmt.Sprint(r.reported); got != "[shell ping ping]" {
			t.Errorf("the office was told of the failures %s", got)
		}
	})
}

func TestRepliesThatReachTheOutputLimit(t *testing.T) {
	onEveryRoute(t, func(t *testing.T, r *rig) {
		r.turn.Effort, r.turn.MaxOutput = "low", 1000
		r.mustRun("Work.", reply{Thinking: 5000}, done)
		want(t, r.last(), cutNote)
		r.mustRun("Talk.", reply{Text: strings.Repeat("and so on ", 1000)})
		if n := len(r.provider.Exchanges()); n != 2+maxCutReplies+1 {
			t.Errorf("there were %d requests", n)
		}
	})
}

func TestARefusedTurnIsRolledBack(t *testing.T) {
	onEveryRoute(t, func(t *testing.T, r *rig) {
		refusal := reply{Stop: replies.Refused}
		r.mustRun("First mail.", done)
		want(t, r.try("Second mail.", runs("echo FLAGGED$((6*7))"), refusal), "refused")
		r.mustRun("Third mail.", done)
		want(t, r.last(), "First mail.", refusedNote, "Third mail.")
		wantNot(t, r.last(), "Second mail.", "FLAGGED42")

		want(t, r.try("Fourth mail.", refusal)+r.try("Fifth mail.", refusal), "refused")
		r.mustRun("Sixth mail.", done)
		wantNot(t, r.last(), "First mail.", "Third mail.")
	})
}

func TestAFailedRequestEndsTheTurnInTheProvidersWordsAndKeepsItsSteps(t *testing.T) {
	onEveryRoute(t, func(t *testing.T, r *rig) {
		late := fails(503, "went away")
		late.Fault.Late = true
		want(t, r.try("Work.", runs("echo $((111*3))"), fails(529, "overloaded")), "HTTP 529", "overloaded")
		want(t, r.try("Work.", late), "went away")
		if failure := r.try("Work.", reply{Text: "Half of this is lost.", Fault: &standin.Fault{BreakOff: true}}); failure == "" {
			t.Error("a reply that broke off passed for a whole one")
		}
		if n := len(r.provider.Exchanges()); n != 4 {
			t.Errorf("there were %d requests, so the harness retried", n)
		}
		r.mustRun("Go on.", done)
		want(t, r.last(), "Work.", "333", "Go on.")
	})
}

func TestADamagedConversationIsForgotten(t *testing.T) {
	r := newRig(t, routes[0])
	writeTestFile(t, filepath.Join(r.Home, conversationFile), "{damaged")
	r.mustRun("Go on.", done)
	want(t, r.last(), droppedNote, "Go on.")
}

func TestInterruptedTurnForgetsItsLastStep(t *testing.T) {
	r := newRig(t, routes[0])
	r.try("Work.", runs("echo $((111*3))"), runs("echo $((111*4))"), fails(400, "cut off"))
	r.turn.Number--
	r.mustRun("Work.", done)
	want(t, r.last(), "333")
	wantNot(t, r.last(), `"444"`)
}

func TestALongConversationIsSummarizedOrElseTrimmed(t *testing.T) {
	onEveryRoute(t, func(t *testing.T, r *rig) {
		r.turn.ContextWindow = 32_000
		r.mustRun("Old "+strings.Repeat("x", 80<<10), done)
		r.mustRun("More work.", reply{Text: "My notes."}, done)
		want(t, string(r.provider.Exchanges()[1].Body), "Old x", "More work.", prompt.AskSummary)
		want(t, r.last(), "More work.", "My notes.")
		wantNot(t, r.last(), "Old x")

		long := runs("seq 100001 102000")
		// When the harness asks for a summary, the model calls a tool instead. So the harness must drop old messages.
		r.mustRun("Count.", long, long, long, long, long, long, long, long, long, done)
		all := r.provider.Exchanges()
		want(t, string(all[len(all)-3].Body), droppedNote, "Count.")
	})
}

func TestAServersLimitsAreLearnedFromItsErrors(t *testing.T) {
	onEveryRoute(t, func(t *testing.T, r *rig) {
		for name, m := range standin.Models {
			m.Window, m.Output = 12_000, 4000
			r.provider.SetModel(name, m)
		}
		long := runs("seq 100001 102000")
		if failure := r.try("Count.", long, long, long, long, long, long, done); failure != "" {
			t.Fatal(failure)
		}
		want(t, r.try(strings.Repeat("x", 80<<10), done), "context_window")
	})
}

func TestParametersThatAServerRefusesAreLeftOutUnlessTheRoleSetThem(t *testing.T) {
	r := newRig(t, "local openai my-deployment")
	r.mustRun("Work.", fails(400, "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."), done)
	r.mustRun("Go on.", done)
	want(t, r.last(), `"max_completion_tokens":16000`)

	r = newRig(t, "openai openai gpt-5.5")
	r.mustRun("Work.", calls("ping", "{}"), done)

	r = newRig(t, "openai responses gpt-5.5")
	r.mustRun("Work.", fails(400, "Your organization must be verified to generate reasoning summaries."), done)
	wantNot(t, r.last(), `"summary":"auto"`)

	r = newRig(t, "openai responses gpt-4.1")
	if failure := r.try("Work.", calls("ping", "{}"), done); failure != "" {
		t.Error(failure)
	}
	r.turn.Model, r.turn.Temperature = "gpt-5.5", new(0.5)
	want(t, r.try("Work.", done), "HTTP 400", "temperature")
}

func TestOpenRoutersSettingsAndCacheMarks(t *testing.T) {
	r := newRig(t, "openrouter openai anthropic/claude-opus-5.5")
	r.turn.Effort, r.turn.MaxOutput = "high", 2000
	r.mustRun("Work.", done)
	want(t, r.last(), `"reasoning":{"effort":"high"}`, `"max_tokens":2000`, `"provider":{"allow_fallbacks":false}`,
		`{"cache_control":{"type":"ephemeral"},"text":"Be brief."`, `{"cache_control":{"type":"ephemeral"},"text":"Work."`)
}

func TestChatStreamsAsServersReallySendThem(t *testing.T) {
	stream := func(deltas ...string) [2]string {
		var b strings.Builder
		for _, delta := range deltas {
			fmt.Fprintf(&b, ": keep-alive\n\ndata: {\"choices\":[{\"delta\":%s}]}\n\n", delta)
		}
		return [2]string{"text/event-stream; charset=utf-8", b.String() + "data: {\"choices\":[{\"delta\":{},\"finish_reason\":\"stop\"}]}\n\ndata: [DONE]\n\n"}
	}
	for name, c := range map[string]struct {
		answer [2]string
		want   []string
	}{
		"calls with no index and no id": {stream(`{"tool_calls":[{"function":{"name":"ping","arguments":"{\"n\":1}"}},{"function":{"name":"ping","arguments":"{\"n\":2}"}}]}`),
			[]string{"with {n:1}", "with {n:2}", `"id":"call_`}},
		"a name in every piece": {stream(`{"tool_calls":[{"index":0,"id":"a","function":{"name":"ping","arguments":"{\"n\""}}]}`,
			`{"tool_calls":[{"index":0,"id":"a","function":{"name":"ping","arguments":":1}"}}]}`), []string{"with {n:1}"}},
		"bare arguments": {stream(`{"tool_calls":[{"id":"a","function":{"name":"ping","arguments":{"n":1}}}]}`), []string{"with {n:1}"}},
		"reasoning in pieces": {stream(`{"reasoning_details":[{"type":"reasoning.text","index":0,"text":"I ","signature":""}]}`,
			`{"reasoning_details":[{"type":"reasoning.text","index":0,"text":"think."}]}`, `{"reasoning_details":[{"type":"reasoning.text","index":0,"signature":"s1"}]}`,
			`{"content":null,"tool_calls":[{"id":"a","function":{"name":"ping"}}]}`),
			[]string{`"reasoning_details":[{"index":0,"signature":"s1","text":"I think.","type":"reasoning.text"}]`, "with {}"}},
	} {
		t.Run(name, func(t *testing.T) {
			r, server := newRig(t, "local openai qwen3"), &cannedServer{answers: [][2]string{c.answer, stream(`{"content":"Done."}`)}}
			r.Client = &http.Client{Transport: server}
			r.mustRun("Work.")
			want(t, server.last, c.want...)
		})
	}
}

func TestAServerThatDoesNotStream(t *testing.T) {
	for protocol, body := range map[string]string{
		models.Messages:  `{"content": [{"type": "tool_use", "id": "c1", "name": "ping", "input": {"n":1}}],` + "\n" + `"stop_reason": "tool_use"}`,
		models.Chat:      `{"choices": [{"message": {"tool_calls": [{"id": "c1", "function": {"name": "ping", "arguments": "{\"n\":1}"}}]}, "finish_reason": "stop"}]}`,
		models.Responses: `{"status": "completed", "error": null, "output": [{"type": "function_call", "call_id": "c1", "name": "ping", "arguments": "{\"n\":1}"}]}`,
	} {
		r := newRig(t, "local "+protocol+" qwen3")
		server := &cannedServer{answers: [][2]string{{"application/json", body}, {"text/html", "<h1>Sign in</h1>"}}}
		r.Client = &http.Client{Transport: server}
		want(t, r.try("Work."), "Sign in")
		want(t, server.last, "with {n:1}")
	}
}

func writeTestFile(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}
