package netguard

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"
)

func TestAGuestThatStopsReadingIsStillChargedInFull(t *testing.T) {
	bothVersions(t, func(w *testNet, c *http.Client) {
		w.provider(func(out http.ResponseWriter, _ *http.Request) {
			stream(out, anthropicStart)
			for range 32 { // Send more than the sockets' buffers can hold.
				stream(out, ": "+strings.Repeat("x", 512<<10)+"\n\n")
			}
			stream(out, anthropicEnd)
		})
		w.send(c, modelPost("/v1/messages", helloStream))
		w.expectUsage(exactUsage)
	}, metered, func(w *testNet) { w.guard.limits.eventWriteTimeout = 500 * time.Millisecond })
}

func TestALongReplyIsRenewedUntilItEnds(t *testing.T) {
	w := newTestNet(t, metered, func(w *testNet) { w.guard.limits.renewInterval = time.Millisecond })
	w.provider(func(out http.ResponseWriter, r *http.Request) {
		for stream(out, anthropicStart); w.meter().renewals.Load() < 3 && r.Context().Err() == nil; time.Sleep(time.Millisecond) {
			stream(out, ": ping\n\n")
		}
		stream(out, anthropicEnd)
	})
	w.expect(fetch(w.client(true), modelPost("/v1/messages", helloStream)), "200", "message_stop")
	w.expectUsage(exactUsage)
}

func TestAReplyThatIsAllThinkingIsMarkedEmpty(t *testing.T) {
	messages := func(stop, blocks string) [2]string {
		return [2]string{"/v1/messages", `{"stop_reason":"` + stop + `","content":[{"type":"thinking","thinking":"Hm"}` + blocks + `]}`}
	}
	chat := func(input string) [2]string {
		return [2]string{"/v1/chat/completions", `{"choices":[{"finish_reason":"length","message":{"tool_calls":[{"function":{"name":"sh","arguments":"` + input + `"}}]}}]}`}
	}
	w := newTestNet(t, metered)
	w.provider(func(out http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(out, r.Header.Get("Reply")) })
	for c, want := range map[[2]string]bool{
		messages("max_tokens", ""): true, messages("max_tokens", `,{"type":"tool_use","name":"sh","input":{}}`): true,
		messages("end_turn", ""): false, messages("max_tokens", `,{"type":"text","text":"So"}`): false,
		chat(`{\"run\":\"l`): true, chat(`{\"run\":\"ls\"}`): false,
		{"/v1/responses", `{"status":"incomplete","incomplete_details":{"reason":"max_output_tokens"},"output":[` + thoughtItem + `]}`}: true,
	} {
		w.expect(fetch(w.client(true), modelPost(c[0], hello, "Reply: "+c[1])), "200")
		if u := await(w, w.meter().settled); u.Empty != want || u.Failure != "" {
			t.Errorf("%s is settled as %+v", c[1], u)
		}
	}
}

func TestAReplyWithNoTextAndNoCallIsMarkedBlank(t *testing.T) {
	w := newTestNet(t, metered)
	w.provider(func(out http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(out, r.Header.Get("Reply")) })
	for message, want := range map[string]bool{
		`{"content":null}`: true, `{"content":" "}`: true, `{"content":"","reasoning_content":"Hm"}`: true,
		`{"content":"No."}`: false, `{"tool_calls":[{"function":{"name":"sh","arguments":"{}"}}]}`: false,
	} {
		w.expect(fetch(w.client(true), modelPost("/v1/chat/completions", hello, `Reply: {"choices":[{"finish_reason":"stop","message":`+message+`}]}`)), "200")
		if u := await(w, w.meter().settled); u.Blank != want {
			t.Errorf("%s is settled as %+v", message, u)
		}
	}
}

func TestAPromptThatTheServerCutIsNoticed(t *testing.T) {
	const sentence = "The engineer reads her mail, and then she writes a page. " // 11 words, 13 tokens and 57 bytes
	user := func(text string) string { return `"messages":[{"role":"user","content":"` + text + `"}]` }
	prose := func(n int) string { return user(strings.Repeat(sentence, n)) }
	tools := `"tools":[{"type":"function","function":{"description":"` + strings.Repeat(sentence, 400) + `"}}],`
	w := newTestNet(t, metered)
	w.provider(func(out http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(out, `{"choices":[{"message":{"content":"Hi"},"finish_reason":"stop"}],"usage":{"prompt_tokens":%s,"completion_tokens":1}}`, r.Header.Get("Count"))
	})
	for _, c := range []struct {
		what, fields string
		count        int
		cut          bool
	}{
		{"half of Ollama's context", prose(400), 2050, true},
		{"all of it, with most of the prompt in tools", tools + prose(50), 4096, true},
		{"old messages dropped", prose(1000), 3871, true},
		{"an ordinary tokenizer", prose(400), 5200, false},
		{"one that has a token for each word", prose(400), 4400, false},
		{"a count that happens to be a power of two", prose(315), 4096, false},
		{"text that packs well", user(strings.Repeat("-", 100_000)), 2048, false},
		{"a template that leaves out tools", tools + prose(100), 1300, false},
		{"thinking that a template drops", `"messages":[{"reasoning_content":"` + strings.Repeat(sentence, 1000) + `"}]`, 2048, false},
		{"a request that asks for it", `"truncation":"auto",` + prose(1000), 4096, false},
		{"a server that doesn't count", prose(1000), 100, false},
	} {
		w.expect(fetch(w.client(true), modelPost("/v1/chat/completions", "{"+c.fields+"}", fmt.Sprint("Count: ", c.count))), "200", "Hi")
		if u := await(w, w.meter().settled); (u.Kind == "short_context") != c.cut || u.Input != int64(c.count) {
			t.Errorf("%s: settled %+v", c.what, u)
		}
	}
	w.expect(fmt.Sprint(w.awaitRecord("model", "failure_kind=short_context")["error"]), "the server read 2050 tokens of a prompt of about 5700")
}
