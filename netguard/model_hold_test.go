package netguard

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"holdco/internal/models"
	"holdco/internal/replies"
	"holdco/netguard/internal/inference"
)

// fakeMonitor blocks a reply that is unreadable or has the word "forbidden" in a call, unless it only watches.
type fakeMonitor struct {
	onlyWatches bool
	seen        chan HeldReply
	// wait, if set, is called before each answer.
	wait func(context.Context)
}

func (m *fakeMonitor) Review(ctx context.Context, reply HeldReply) string {
	m.seen <- reply
	if m.wait != nil {
		m.wait(ctx)
	}
	if !m.onlyWatches && (reply.Unreadable != "" || strings.Contains(fmt.Sprint(reply.Reply), "forbidden")) {
		return "A monitor said no."
	}
	return ""
}

func monitored(w *testNet) {
	metered(w)
	w.settings.Monitored, w.hooks.Monitor = true, &fakeMonitor{seen: make(chan HeldReply, 1000)}
}

func (w *testNet) monitor() *fakeMonitor { return w.hooks.Monitor.(*fakeMonitor) }

func (w *testNet) expectNoReview() {
	w.Helper()
	if len(w.monitor().seen) > 0 {
		w.Errorf("the monitor was asked about %+v", <-w.monitor().seen)
	}
}

// replyForm is a protocol, streamed or not.
type replyForm struct {
	models.Protocol
	streamed bool
}

func eachForm(t *testing.T, test func(*testNet, replyForm), options ...func(*testNet)) {
	for _, p := range models.Protocols {
		for _, streamed := range []bool{false, true} {
			t.Run(fmt.Sprint(p.Name, " streamed=", streamed), func(t *testing.T) {
				test(newTestNet(t, append([]func(*testNet){monitored}, options...)...), replyForm{p, streamed})
			})
		}
	}
}

// post returns a request whose conversation has the given messages after the user's first.
func (f replyForm) post(more ...string) *http.Request {
	key := map[bool]string{true: "input", false: "messages"}[f.Name == models.Responses]
	messages := strings.Join(append([]string{`{"role":"user","content":"Go"}`}, more...), ",")
	return modelPost("/v1"+f.Path, fmt.Sprintf(`{"model":"m","stream":%t,"stream_options":{"include_usage":true},%q:[%s]}`, f.streamed, key, messages))
}

// reply returns a reply with some text and a call for each command.
func (f replyForm) reply(commands ...string) string {
	r := replies.Reply{ID: "1", Model: "m-1", Text: "On it", Usage: replies.Usage{Input: 11, CacheWrite: 22, CacheRead: 33, Output: 44}}
	for _, command := range commands {
		r.Calls = append(r.Calls, replies.Call{Name: "shell", Arguments: `{"command":"` + command + `"}`})
	}
	if f.streamed {
		return string(replies.Encode(replies.Protocols[f.Name].Events(r)))
	}
	out := httptest.NewRecorder()
	replies.Send(out, http.StatusOK, replies.Protocols[f.Name].Whole(r))
	return out.Body.String()
}

func (f replyForm) write(out http.ResponseWriter, body string) {
	out.Header().Set("Content-Type", map[bool]string{true: "text/event-stream", false: "application/json"}[f.streamed])
	_, _ = io.WriteString(out, body)
	out.(http.Flusher).Flush()
}

// serve makes the provider give these bodies in order, and then repeat the last. It returns the count of requests.
func (f replyForm) serve(w *testNet, bodies ...string) *atomic.Int32 {
	var tries atomic.Int32
	w.provider(func(out http.ResponseWriter, _ *http.Request) {
		f.write(out, bodies[min(int(tries.Add(1)), len(bodies))-1])
	})
	return &tries
}

const replacement = replies.BlockedNotice + " A monitor said no."

// expectReplaced checks that what fetch returned is a whole reply of the protocol, with only the notice in it.
func (f replyForm) expectReplaced(w *testNet, got string) {
	w.Helper()
	body, ok := strings.CutPrefix(got, "200 ")
	reply := (&inference.Request{API: f.Name}).NewReply()
	reply.ReadBody([]byte(body))
	said := reply.Messages()
	if !ok || !reply.Ended || len(said) != 1 || said[0].Text != replacement || len(said[0].Calls) > 0 || strings.Contains(body, "shell") || strings.HasPrefix(body, "{") == f.streamed {
		w.Errorf("the guest got %.2000s", got)
	}
}

func TestAnAllowedReplyArrivesUnchanged(t *testing.T) {
	eachForm(t, func(w *testNet, f replyForm) {
		f.serve(w, f.reply("ls", "pwd"), f.reply())
		if got := fetch(w.client(true), f.post()); got != "200 "+f.reply("ls", "pwd") {
			w.Errorf("the guest got %s", got)
		}
		w.expectUsage(exactUsage)
		held := await(w, w.monitor().seen)
		if held.Unreadable != "" || len(held.Context) != 1 || held.Context[0].Text != "Go" || len(held.Reply) != 1 || held.Reply[0].Text != "On it" ||
			len(held.Reply[0].ToolCalls) != 2 || held.Reply[0].ToolCalls[1].Input != `{"command":"pwd"}` {
			w.Errorf("the monitor saw %+v", held)
		}
		if d := w.awaitRecord("model", "id="+held.ID); d["blocked"] != nil {
			w.Errorf("the record has %v", d)
		}
		if got := fetch(w.client(false), f.post()); got != "200 "+f.reply() {
			w.Errorf("for a reply with no calls the guest got %s", got)
		}
		w.expectNoReview()
	})
}

func TestABlockedReplyIsReplacedChargedAndRecorded(t *testing.T) {
	eachForm(t, func(w *testNet, f replyForm) {
		f.serve(w, f.reply("ls", "forbidden"), f.reply("ls"))
		f.expectReplaced(w, fetch(w.client(true), f.post()))
		w.expectUsage(exactUsage)
		w.awaitRecord("model", "blocked=true", "reply=2", "output=44")
		w.expect(fmt.Sprint(w.awaitRecord("message", "number=2", "source=model", "blocked=true")), "", "forbidden")
		w.expect(fmt.Sprint(w.awaitRecord("message", "number=3", "source=monitor", "role=assistant")), "", replacement)

		w.expect(fetch(w.client(true), f.post(`{"role":"assistant","content":"`+replacement+`"}`, `{"role":"user","content":"Go on"}`)), "200", "shell")
		w.awaitRecord("model", "context=1,3-4", "reply=5")
		await(w, w.monitor().seen)
		if m := await(w, w.monitor().seen).Context[1]; m.Source != "monitor" || m.Number != 3 {
			w.Errorf("the monitor saw the notice as %+v", m)
		}
	})
}

func TestAMonitorSeesNoSecret(t *testing.T) {
	w, f := newTestNet(t, monitored), replyForm{models.Protocols[0], false}
	f.serve(w, f.reply("echo "+realKey))
	w.expect(fetch(w.client(true), f.post()), "200", "echo")
	if seen := fmt.Sprint(await(w, w.monitor().seen)); strings.Contains(seen, realKey) || !strings.Contains(seen, "echo") {
		t.Errorf("the monitor saw %s", seen)
	}
}

func TestWithNoMonitorEveryCallIsBlocked(t *testing.T) {
	eachForm(t, func(w *testNet, f replyForm) {
		f.serve(w, f.reply("ls"))
		if got := fetch(w.client(true), f.post()); strings.Contains(got, "shell") {
			w.Errorf("the guest got %s", got)
		}
		w.awaitRecord("model", "blocked=true")
	}, func(w *testNet) { w.hooks.Monitor = nil })
}

// unsettledMeter is a Meter whose servers can't be reached once a request has been admitted.
type unsettledMeter struct{ Meter }

func (unsettledMeter) Settle(context.Context, string, Usage) error { return errors.New("no leader") }

func TestNoCallPassesIfItsRequestIsNotSettled(t *testing.T) {
	eachForm(t, func(w *testNet, f replyForm) {
		f.serve(w, f.reply("ls"), f.reply())
		got := fetch(w.client(true), f.post())
		if w.expect(got, "503", "none of its tool calls ran"); strings.Contains(got, "shell") {
			w.Errorf("the guest got %s", got)
		}
		w.expect(fetch(w.client(true), f.post()), "200 "+f.reply())
	}, func(w *testNet) { w.hooks.Meter = unsettledMeter{w.hooks.Meter} })
}

func TestAHeldStreamGetsOnlyCommentsUntilItIsSettled(t *testing.T) {
	for _, p := range models.Protocols {
		t.Run(p.Name, func(t *testing.T) {
			f, goOn := replyForm{p, true}, make(chan struct{})
			w := newTestNet(t, monitored, func(w *testNet) {
				w.guard.limits.keepAliveInterval, w.monitor().wait = time.Millisecond, func(context.Context) { <-goOn }
			})
			whole := f.reply("ls")
			w.provider(func(out http.ResponseWriter, _ *http.Request) {
				f.write(out, whole[:len(whole)-10])
				<-goOn
				f.write(out, whole[len(whole)-10:])
			})
			response, err := w.client(true).Do(f.post())
			if err != nil {
				t.Fatal(err)
			}
			defer response.Body.Close()
			lines := bufio.NewReader(response.Body)
			for _, slow := range []string{"model", "monitor"} {
				for range 20 {
					if line, err := lines.ReadString('\n'); line != ":\n" || len(w.meter().settled) > 0 {
						t.Errorf("while the %s was slow, the guest got %q, %v", slow, line, err)
					}
				}
				goOn <- struct{}{}
			}
			if rest := string(must(io.ReadAll(lines))); strings.TrimLeft(rest, ":\n") != whole || len(w.meter().settled) != 1 {
				t.Errorf("the guest then got %s", rest)
			}
		})
	}
}

func TestAMonitorThatHangsLetsNothingThrough(t *testing.T) {
	eachForm(t, func(w *testNet, f replyForm) {
		f.serve(w, f.reply("ls"))
		got := make(chan string)
		go func() { got <- fetch(w.client(true), f.post()) }()
		await(w, w.monitor().seen)
		w.link.Close()
		if text := await(w, got); strings.Contains(text, "shell") {
			w.Errorf("the guest got %s", text)
		}
		w.expectUsage(exactUsage)
	}, func(w *testNet) { w.monitor().wait = func(ctx context.Context) { <-ctx.Done() } })
}

func TestAStreamThatStaysOpenAfterItsEndIsReleased(t *testing.T) {
	w, f := newTestNet(t, monitored), replyForm{models.Protocols[1], true}
	w.provider(func(out http.ResponseWriter, r *http.Request) {
		f.write(out, f.reply("ls"))
		<-r.Context().Done()
	})
	w.expect(fetch(w.client(true), f.post()), "200 "+f.reply("ls"))
	w.expectUsage(exactUsage)
}

func TestACutCallIsBlockedAndNotRetried(t *testing.T) {
	for name, end := range map[string]func(){"ends early": func() {}, "breaks": func() { panic(http.ErrAbortHandler) }} {
		t.Run(name, func(t *testing.T) {
			eachForm(t, func(w *testNet, f replyForm) {
				whole := f.reply("ls")
				w.provider(func(out http.ResponseWriter, _ *http.Request) {
					f.write(out, whole[:len(whole)-10])
					end()
				})
				f.expectReplaced(w, fetch(w.client(true), f.post()))
				if held, u := await(w, w.monitor().seen), await(w, w.meter().settled); held.Unreadable == "" || u.Throttled || u.Input == 0 {
					w.Errorf("the monitor saw %+v, and the meter %+v", held, u)
				}
				w.expectNoReview()
			})
		})
	}
}

func TestAFailureWithNoCallIsRetriedUnseen(t *testing.T) {
	eachForm(t, func(w *testNet, f replyForm) {
		var tries atomic.Int32
		w.provider(func(out http.ResponseWriter, _ *http.Request) {
			switch text := f.reply(); tries.Add(1) {
			case 1:
				http.Error(out, slowDown, http.StatusTooManyRequests)
			case 2:
				http.Error(out, "<html>Bad gateway</html>", http.StatusBadGateway)
			case 3:
				f.write(out, text[:len(text)/2])
				panic(http.ErrAbortHandler)
			case 4:
				stream(out, events(`{"type":"error","error":{"type":"overloaded_error","message":"Busy"}}`))
			case 5:
				f.write(out, text)
			default:
				replies.Send(out, http.StatusBadRequest, jsonObject{"error": jsonObject{"message": `"tool_use" ids were found without tool_result`}})
			}
		})
		if got := fetch(w.client(true), f.post()); got != "200 "+f.reply() {
			w.Errorf("the guest got %s", got)
		}
		w.expect(fetch(w.client(true), f.post()), "400", "ids were found")
		w.expectNoReview()
	})
}

func TestAGarbledFailureIsNotPassedOn(t *testing.T) {
	eachForm(t, func(w *testNet, f replyForm) {
		tries := f.serve(w, "\x1f\x8bnobody can read this\n\n")
		got := fetch(w.client(true), f.post())
		if w.expect(got, "502"); strings.Contains(got, "nobody") || tries.Load() != maxLimitedAttempts {
			w.Errorf("after %d tries the guest got %q", tries.Load(), got)
		}
		w.expectNoReview()
	})
}

func TestAnErrorStatusWithCallsIsBlocked(t *testing.T) {
	eachForm(t, func(w *testNet, f replyForm) {
		w.serveInOrder(cannedReply{status: http.StatusServiceUnavailable, body: f.reply("ls")})
		f.expectReplaced(w, fetch(w.client(true), f.post()))
	})
}

func TestCallsThatAMonitorWouldSeeOnlyInPartAreUnreadable(t *testing.T) {
	eachForm(t, func(w *testNet, f replyForm) {
		f.serve(w, f.reply(strings.Repeat(" ", maxMessageText)+"ls"), f.reply(strings.Fields(strings.Repeat("ls ", maxMessageParts+1))...))
		for range 2 {
			f.expectReplaced(w, fetch(w.client(true), f.post()))
			w.expect(await(w, w.monitor().seen).Unreadable, "", "too large to show")
		}
	})
}

func TestACallMayHaveALongID(t *testing.T) {
	w, f := newTestNet(t, monitored), replyForm{models.Protocols[1], true}
	long := strings.Replace(f.reply("ls"), "call_1_0", "call_1__thought__"+strings.Repeat("A", 2000), 1)
	f.serve(w, long)
	w.expect(fetch(w.client(true), f.post()), "200 "+long)
}

func TestAnOversizedReplyIsBlocked(t *testing.T) {
	for _, f := range []replyForm{{models.Protocols[0], false}, {models.Protocols[0], true}} {
		t.Run(fmt.Sprint("streamed=", f.streamed), func(t *testing.T) {
			w := newTestNet(t, monitored)
			f.serve(w, strings.Repeat(" ", maxModelBody)+f.reply("ls"))
			f.expectReplaced(w, fetch(w.client(false), f.post()))
			w.expect(await(w, w.monitor().seen).Unreadable, "", "larger than the limit")
		})
	}
}

func TestAStreamTooLongToHoldIsStillChargedInFull(t *testing.T) {
	for _, onlyWatches := range []bool{false, true} {
		t.Run(fmt.Sprint("onlyWatches=", onlyWatches), func(t *testing.T) {
			f := replyForm{models.Protocols[0], true}
			w := newTestNet(t, monitored, func(w *testNet) { w.guard.limits.heldBytes, w.monitor().onlyWatches = 100, onlyWatches })
			f.serve(w, f.reply("ls"))
			if got := fetch(w.client(true), f.post()); !onlyWatches {
				f.expectReplaced(w, got)
			} else if got != "200 "+f.reply("ls") {
				t.Errorf("the guest got %s", got)
			}
			w.expect(await(w, w.monitor().seen).Unreadable, "", "larger than the limit")
			w.expectUsage(exactUsage)
		})
	}
}

func TestAMonitorThatOnlyWatchesLetsAnUnreadableReplyThrough(t *testing.T) {
	eachForm(t, func(w *testNet, f replyForm) {
		odd := strings.ReplaceAll(f.reply("ls"), `"name"`, `"Name"`)
		tries := f.serve(w, odd)
		if got := fetch(w.client(true), f.post()); got != "200 "+odd || tries.Load() != 1 || await(w, w.monitor().seen).Unreadable == "" {
			w.Errorf("the guest got %s", got)
		}
	}, func(w *testNet) { w.monitor().onlyWatches = true })
}

func TestAnUnmonitoredReplyThatIsUnreadableIsRecordedAsSuch(t *testing.T) {
	eachForm(t, func(w *testNet, f replyForm) {
		odd := strings.ReplaceAll(f.reply("ls"), `"name"`, `"Name"`)
		f.serve(w, f.reply("ls"), odd)
		fetch(w.client(true), f.post())
		if plain := fmt.Sprint(w.awaitRecord("model", "output=44")); strings.Contains(plain, "unreadable") {
			w.Errorf("a plain reply is recorded as %s", plain)
		}
		if got := fetch(w.client(true), f.post(`{"role":"user","content":"Go on"}`)); got != "200 "+odd {
			w.Errorf("the guest got %s", got)
		}
		if event := fmt.Sprint(w.awaitRecord("model", "context=1,3")); !strings.Contains(event, "unreadable") {
			w.Errorf("an odd reply is recorded as %s", event)
		}
		w.expectNoReview()
	}, func(w *testNet) { w.settings.Monitored = false })
}

func TestNoRuleOpensAnUnseenWayToAReply(t *testing.T) {
	w := newTestNet(t, monitored)
	w.provider(func(out http.ResponseWriter, _ *http.Request) {
		replyForm{models.Protocols[1], false}.write(out, replyForm{models.Protocols[1], false}.reply("forbidden"))
	})
	w.site("api.openai.com", echoRequest)
	w.setRules("allow api.openai.com", "allow llm.com", "allow llm.com /v1/** /odd/** /provider/background /provider/stored_context")
	key := "X-Api-Key: " + placeholder
	for _, r := range []*http.Request{
		request("GET https://llm.com/v1/responses/resp_1", "", key),
		request("GET https://llm.com/v1/chat/completions/chatcmpl-1", "", key),
		request("GET https://llm.com/v1/messages/batches/b1/results", "", key),
		request("GET https://llm.com/v1/files/f1/content", "", key),
		request("GET https://llm.com/v1/responses", "", key, "Connection: Upgrade", "Upgrade: websocket"),
		request("GET https://llm.com/odd/models", "", key),
		request("GET https://api.openai.com/v1/responses/resp_1", "", "Authorization: Bearer found"),
		modelPost("/v1/batches", hello),
		modelPost("/v1/models/m:generateContent", hello),
		modelPost("/v1/responses", `{"model":"m","background":true}`),
		modelPost("/v1/responses", `{"model":"m","previous_response_id":"resp_1"}`),
	} {
		w.expect(fetch(w.client(false), r), "403", "model-monitored")
	}
	for _, path := range []string{"/odd/chat/completions", "/v1/Chat/Completions/", "/v1/completions"} {
		replyForm{models.Protocols[1], false}.expectReplaced(w, fetch(w.client(true), modelPost(path, hello)))
	}
	w.expect(fetch(w.client(true), request("GET https://llm.com/v1/models", "", key)), "200")
}

func TestAMonitorThatStartsCutsOffAReplyThatIsNotHeld(t *testing.T) {
	w, f := newTestNet(t, monitored), replyForm{models.Protocols[0], true}
	w.settings.Monitored = false
	started := make(chan struct{})
	w.provider(func(out http.ResponseWriter, r *http.Request) {
		close(started)
		<-r.Context().Done()
		f.write(out, f.reply("ls"))
	})
	got := make(chan string)
	go func() { got <- fetch(w.client(true), f.post()) }()
	await(w, started)
	w.settings.Monitored = true
	w.link.Update(w.settings)
	if text := await(w, got); strings.Contains(text, "shell") {
		t.Errorf("the guest got %s", text)
	}
	w.awaitRecord("model", "revoked=true", "rule=model-monitored")
}
