package netguard

import (
	"bufio"
	"compress/gzip"
	"compress/zlib"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"

	"holdco/record"
)

// fakeMeter is a Meter that sends each settled Usage to a channel.
type fakeMeter struct {
	refuse   error
	settled  chan Usage
	renewals atomic.Int32
}

func (a *fakeMeter) Admit(context.Context, string, int64, int64) error { return a.refuse }

func (a *fakeMeter) Renew(context.Context, string) error {
	a.renewals.Add(1)
	return nil
}

func (a *fakeMeter) Settle(ctx context.Context, _ string, u Usage) error {
	if ctx.Err() == nil {
		a.settled <- u
	}
	return ctx.Err()
}

func metered(w *testNet) {
	w.hooks.Meter, w.guard.limits.retryStep = &fakeMeter{settled: make(chan Usage, 100)}, time.Millisecond
}

// noRetries makes netguard answer the guest after the first attempt at each model request.
func noRetries(w *testNet) { w.guard.limits.holdTimeout, w.guard.limits.retryStep = 0, time.Hour }

func (w *testNet) meter() *fakeMeter { return w.hooks.Meter.(*fakeMeter) }

// provider sets up a fake model API at llm.com, served by h, and gives the sandbox a key and a rule for it.
func (w *testNet) provider(h http.HandlerFunc) {
	w.site("llm.com", h)
	w.settings.Secrets, w.settings.Models = []Secret{secretFor("llm.com")}, []string{"llm.com"}
	w.setRules("allow llm.com")
}

func modelPost(path, body string, headers ...string) *http.Request {
	return request("POST https://llm.com"+path, body, append(headers, "X-Api-Key: "+placeholder, "Content-Type: application/json")...)
}

const (
	hello       = `{"model":"m","messages":[{"role":"user","content":"Forty bytes of text, to make ten tokens."}]}`
	helloStream = `{"model":"m","stream":true,"messages":[{"role":"user","content":"Forty bytes of text, to make ten tokens."}]}`

	anthropicWhole = `{"id":"msg_1","role":"assistant","model":"m-1","content":[{"type":"text","text":"Hi"}],"stop_reason":"end_turn",
		"usage":{"input_tokens":11,"cache_creation_input_tokens":22,"cache_read_input_tokens":33,"output_tokens":44}}`
	anthropicStart = "event: message_start\n" + `data: {"type":"message_start","message":{"id":"msg_1","model":"m-1","usage":` +
		`{"input_tokens":11,"cache_creation_input_tokens":22,"cache_read_input_tokens":33,"output_tokens":1}}}` + "\n\n" +
		`data: {"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"Twenty bytes of text"}}` + "\n\n"
	anthropicEnd = `data: {"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":44}}` + "\n\n" +
		`data: {"type":"message_stop"}` + "\n\n"

	openAIUsage = `"usage":{"prompt_tokens":66,"completion_tokens":44,"prompt_tokens_details":{"cached_tokens":33,"cache_write_tokens":22}}`
	openAIWhole = `{"model":"m-1","provider":"Fireworks","choices":[{"message":{"role":"assistant","content":"Hi"},"finish_reason":"stop"}],` + openAIUsage + `}`
	openAIStart = ": PROCESSING\r\n\r\n" + `data: {"model":"m-1","provider":"Fireworks","choices":[{"delta":{"content":"Hi"},"finish_reason":"stop"}]}` + "\r\n\r\n"
	openAICount = `data: {"choices":[],` + openAIUsage + "}\r\n\r\n"
	openAIEnd   = "data: [DONE]\r\n\r\n"
)

var exactUsage = Usage{Tokens: record.Tokens{Input: 11, CacheWrite: 22, CacheRead: 33, Output: 44}, Status: 200, Model: "m-1"}

func stream(out http.ResponseWriter, events string) {
	out.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
	_, _ = io.WriteString(out, events)
	out.(http.Flusher).Flush()
}

func (w *testNet) expectUsage(want Usage) {
	w.Helper()
	got := await(w, w.meter().settled)
	got.LastLine = ""
	if got != want {
		w.Errorf("settled %+v, want %+v", got, want)
	}
}

var compressors = map[string]func(io.Writer) io.WriteCloser{
	"gzip":    func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) },
	"deflate": func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) },
	"br":      func(w io.Writer) io.WriteCloser { return brotli.NewWriter(w) },
	"zstd":    func(w io.Writer) io.WriteCloser { return must(zstd.NewWriter(w)) },
}

func compress(encoding, text string) string {
	if encoding == "identity" {
		return text
	}
	var b strings.Builder
	z := compressors[encoding](&b)
	_, _ = io.WriteString(z, text)
	z.Close()
	return b.String()
}

func TestUsageIsReadFromEveryKindOfReply(t *testing.T) {
	bothVersions(t, func(w *testNet, c *http.Client) {
		cases := map[string]struct{ path, request, reply, provider string }{
			"anthropic":        {"/v1/messages", hello, anthropicWhole, ""},
			"anthropic stream": {"/v1/messages?beta=true", helloStream, anthropicStart + anthropicEnd, ""},
			"openai":           {"/api/v1/chat/completions", hello, openAIWhole, "Fireworks"},
			"openai stream":    {"/v1/chat/completions", `{"stream":true,"stream_options":{"include_usage":true}}`, openAIStart + openAICount + openAIEnd, "Fireworks"},
		}
		w.provider(func(out http.ResponseWriter, r *http.Request) {
			name, encoding := r.Header.Get("Case"), r.Header.Get("Encoding")
			if body, _ := io.ReadAll(r.Body); string(body) != cases[name].request || r.Header.Get("X-Api-Key") != realKey || r.RequestURI != cases[name].path {
				w.Errorf("%s, %s: the provider got %s %s", name, encoding, r.RequestURI, body)
			}
			out.Header().Set("Content-Encoding", encoding)
			if strings.HasSuffix(name, "stream") {
				out.Header().Set("Content-Type", "text/event-stream")
			}
			_, _ = io.WriteString(out, compress(encoding, cases[name].reply))
		})
		for name, test := range cases {
			for _, encoding := range []string{"identity", "gzip", "deflate", "br", "zstd"} {
				r := modelPost(test.path, compress(encoding, test.request), "Case: "+name, "Encoding: "+encoding, "Content-Encoding: "+encoding)
				if got := fetch(c, r); got != "200 "+test.reply {
					w.Errorf("%s, %s: the guest got %q", name, encoding, got)
				}
				want := exactUsage
				want.Provider = test.provider
				w.expectUsage(want)
			}
		}
		if n := len(w.findRecords("model", "action=allow", "input=11", "cache_write=22", "cache_read=33", "output=44", "estimated=false", "model=m-1")); n != 20 {
			w.Errorf("%d of 20 requests are recorded", n)
		}
	}, metered)
}

func TestAStreamCannotOptOutOfItsCount(t *testing.T) {
	bothVersions(t, func(w *testNet, c *http.Client) {
		w.provider(func(out http.ResponseWriter, r *http.Request) {
			stream(out, openAIStart)
			if body, _ := io.ReadAll(r.Body); strings.Contains(string(body), `"include_usage":true`) {
				stream(out, openAICount)
			}
			stream(out, openAIEnd)
		})
		for _, body := range []string{helloStream, `{"stream":true,"stream_options":{"include_usage":false}}`} {
			if got := fetch(c, modelPost("/v1/chat/completions", body)); got != "200 "+openAIStart+openAIEnd {
				w.Errorf("the guest got %q", got)
			}
			if u := await(w, w.meter().settled); u.Output != 44 || u.Estimated {
				w.Errorf("settled %+v", u)
			}
		}
	}, metered)
}

// readUntil reads a body up to the first line that contains marker.
func (w *testNet) readUntil(body *bufio.Reader, marker string) {
	w.Helper()
	for line := ""; !strings.Contains(line, marker); {
		var err error
		if line, err = body.ReadString('\n'); err != nil {
			w.Fatalf("waiting for %s: %v", marker, err)
		}
	}
}

func TestEventsArriveAsTheyComeAndTheLastAfterSettling(t *testing.T) {
	bothVersions(t, func(w *testNet, c *http.Client) {
		goOn := make(chan bool)
		w.provider(func(out http.ResponseWriter, r *http.Request) {
			stream(out, anthropicStart)
			<-goOn
			stream(out, anthropicEnd)
			<-r.Context().Done()
		})
		reply := w.send(c, modelPost("/v1/messages", helloStream))
		body := bufio.NewReader(reply.Body)
		w.readUntil(body, "Twenty bytes")
		close(goOn)
		w.readUntil(body, "message_stop")
		if len(w.meter().settled) != 1 {
			w.Error("the guest saw the end before the request was settled")
		}
		w.expectUsage(exactUsage)
	}, metered)
}

func TestHangingUpBeforeTheCountSavesNothing(t *testing.T) {
	bothVersions(t, func(w *testNet, c *http.Client) {
		asked, left := make(chan bool), make(chan bool)
		w.provider(func(out http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			if string(body) == hello {
				asked <- true
				<-left
				_, _ = io.WriteString(out, anthropicWhole)
				return
			}
			stream(out, anthropicStart)
			<-left
			stream(out, anthropicEnd)
		})
		reply := w.send(c, modelPost("/v1/messages", helloStream))
		w.readUntil(bufio.NewReader(reply.Body), "Twenty bytes")
		reply.Body.Close()
		left <- true
		w.expectUsage(exactUsage)

		ctx, hangUp := context.WithCancel(w.Context())
		go func() { <-asked; hangUp() }()
		w.expect(fetch(c, modelPost("/v1/messages", hello).WithContext(ctx)), "error")
		left <- true
		w.expectUsage(exactUsage)
	}, metered)
}

func TestAStreamThatIsCutIsEstimatedFromWhatCame(t *testing.T) {
	for failure, cut := range map[string]func(w *testNet, reply openReply, provider chan<- bool){
		"the guest hung up":                   func(_ *testNet, reply openReply, _ chan<- bool) { reply.Body.Close() },
		"the connection was closed by Holdco": func(w *testNet, _ openReply, _ chan<- bool) { w.setRules() },
		"the connection was closed":           func(w *testNet, _ openReply, _ chan<- bool) { w.link.Close() },
		"stream error": func(w *testNet, reply openReply, provider chan<- bool) {
			provider <- true
			w.expect(summary(reply), "error")
		},
	} {
		t.Run(failure, func(t *testing.T) {
			bothVersions(t, func(w *testNet, c *http.Client) {
				provider := make(chan bool)
				w.provider(func(out http.ResponseWriter, r *http.Request) {
					stream(out, anthropicStart)
					select {
					case <-provider:
						panic(http.ErrAbortHandler)
					case <-r.Context().Done():
					}
				})
				reply := w.send(c, modelPost("/v1/messages", helloStream))
				w.readUntil(bufio.NewReader(reply.Body), "Twenty bytes")
				cut(w, reply, provider)
				u := await(w, w.meter().settled)
				w.expect(u.Failure, failure)
				if outage := failure == "stream error"; outage != (u.Kind == "outage") {
					w.Errorf("the kind is %q", u.Kind)
				}
				if u.Failure, u.Kind, u.LastLine = "", "", ""; u != (Usage{Tokens: record.Tokens{Input: 11, CacheWrite: 22, CacheRead: 33, Output: 5}, Estimated: true, Status: 200, Model: "m-1"}) {
					w.Errorf("settled %+v", u)
				}
			}, metered, func(w *testNet) {
				if failure == "the guest hung up" { // In the other cases, a short timeout could fire first and mask the failure under test.
					w.guard.limits.abandonedTimeout = time.Millisecond
				}
			})
		})
	}
}

func TestFailuresCostWhatTheProviderMayHaveCharged(t *testing.T) {
	const overloaded = `data: {"type":"error","error":{"message":"Overloaded"}}` + "\n\n"
	bothVersions(t, func(w *testNet, c *http.Client) {
		w.provider(func(out http.ResponseWriter, r *http.Request) {
			switch r.Header.Get("Case") {
			case "refuses":
				out.WriteHeader(http.StatusUnauthorized)
				fmt.Fprintf(out, `{"error":{"message":"bad key %s"}}`, r.Header.Get("X-Api-Key"))
			case "overloaded":
				stream(out, overloaded)
			case "overloaded once opened":
				opening, _, _ := strings.Cut(anthropicStart, "\n\n")
				stream(out, opening+"\n\n"+overloaded)
			case "overloaded midway":
				stream(out, anthropicStart+overloaded)
			case "overloaded in hidden thought":
				stream(out, `data: {"type":"content_block_start","index":0,"content_block":{"type":"thinking","thinking":""}}`+"\n\n"+overloaded)
			case "no count":
				_, _ = io.WriteString(out, `{"content":[{"type":"text","text":"12345678"}]}`)
			default:
				panic(http.ErrAbortHandler)
			}
		})
		w.expect(fetch(c, modelPost("/v1/messages", hello, "Case: refuses")), "401", "bad key ***")
		w.expectUsage(Usage{Status: 401, Kind: "bad_key", Failure: "bad key " + strings.Repeat("*", len(realKey))})
		w.expect(fetch(c, modelPost("/v1/messages", helloStream, "Case: overloaded")), "503", "Overloaded")
		w.expectUsage(Usage{Status: 200, Kind: "outage", Failure: "Overloaded", Throttled: true})
		for name, want := range map[string]Usage{
			"overloaded once opened":       {Tokens: record.Tokens{Input: 11, Output: 1}},
			"overloaded midway":            {Tokens: record.Tokens{Input: 11, Output: 5}, Estimated: true},
			"overloaded in hidden thought": {Tokens: record.Tokens{Input: 10}, Estimated: true},
		} {
			w.expect(fetch(c, modelPost("/v1/messages", helloStream, "Case: "+name)), "200", "Overloaded")
			if u := await(w, w.meter().settled); u.Input != want.Input || u.Output != want.Output || u.Estimated != want.Estimated {
				w.Errorf("%s settled as %+v, want %+v", name, u, want)
			}
		}
		w.expect(fetch(c, modelPost("/v1/messages", hello, "Case: no count")), "200")
		w.expectUsage(Usage{Tokens: record.Tokens{Input: 10, Output: 2}, Estimated: true, Status: 200})
		w.expect(fetch(c, modelPost("/v1/messages", hello)), "503")
		if u := await(w, w.meter().settled); u.Input != 10 || !u.Estimated || u.Status != 0 {
			w.Errorf("a request that was sent and not answered settled as %+v", u)
		}
		w.locked(func() { clear(w.servers) })
		w.expect(fetch(w.client(false), modelPost("/v1/messages", hello)), "503")
		w.expectUsage(Usage{Kind: "outage", Failure: "connection refused", Throttled: true})
	}, metered, noRetries)
}

func TestARequestThatIsNotAdmittedNeverLeaves(t *testing.T) {
	for want, refusal := range map[string]error{
		`402 {"error":{"message":"the budget is spent: ask Ines","type":"billing_error"}`: fmt.Errorf("%w: ask Ines", ErrBudgetSpent),
		`503 {"error":{"message":"Holdco can't account`:                                   errors.New("no leader at 10.0.0.1"),
	} {
		t.Run(want[:3], func(t *testing.T) {
			w := newTestNet(t, metered, func(w *testNet) { w.meter().refuse = refusal })
			w.provider(echoRequest)
			w.expect(fetch(w.client(false), modelPost("/v1/messages", hello)), want)
			w.awaitRecord("model", "action=deny", "reason="+refusal.Error())
			w.expectNoDials()
			if len(w.meter().settled) > 0 {
				t.Error("it was settled")
			}
		})
	}
}

func TestASettlementCarriesTheEndOfTheReply(t *testing.T) {
	w := newTestNet(t, metered)
	w.provider(func(out http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(out, strings.Replace(anthropicWhole, "Hi", strings.Repeat("é", 5000)+`.\nWhich one,\n then?\n`, 1))
	})
	w.expect(fetch(w.client(false), modelPost("/v1/messages", hello)), "200")
	if got := await(w, w.meter().settled).LastLine; len(got) > 250 || !strings.HasSuffix(got, "é. Which one, then?") {
		t.Errorf("the last line is %q", got)
	}
}
