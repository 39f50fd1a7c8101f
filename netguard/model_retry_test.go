package netguard

import (
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

const slowDown = `{"type":"error","error":{"type":"rate_limit_error","message":"slow down"}}`

func TestGuestSeesNoRateLimit(t *testing.T) {
	bothVersions(t, func(w *testNet, c *http.Client) {
		var tries atomic.Int32
		w.provider(func(rw http.ResponseWriter, _ *http.Request) {
			if tries.Add(1) > 2 {
				_, _ = io.WriteString(rw, anthropicWhole)
				return
			}
			rw.Header().Set("Retry-After", "0.15")
			http.Error(rw, slowDown, http.StatusTooManyRequests)
		})
		w.expect(fetch(c, modelPost("/v1/messages", hello)), "200", "msg_1")
		for try := range 3 {
			u := await(w, w.meter().settled)
			if limited := try < 2; u.Throttled != limited || (u.RetryAfter == 150*time.Millisecond) != limited || (u.Input == 0) != limited {
				w.Errorf("try %d is settled as %+v", try, u)
			}
		}
		if d := w.awaitRecord("model", "status=200"); d["error"] != nil {
			w.Errorf("the last try's record is %v", d)
		}
	}, metered)
}

func TestThrottledRequestIsNotHeldForEver(t *testing.T) {
	for name, refuse := range map[string]error{"by the provider": nil, "by the meter": ErrThrottled} {
		t.Run(name, func(t *testing.T) {
			w := newTestNet(t, metered, func(w *testNet) { w.guard.limits.holdTimeout, w.meter().refuse = 50*time.Millisecond, refuse })
			w.provider(func(rw http.ResponseWriter, _ *http.Request) {
				rw.Header().Set("Retry-After", "3600")
				http.Error(rw, slowDown, http.StatusTooManyRequests)
			})
			w.expect(fetch(w.client(true), modelPost("/v1/messages", hello)), "429", "rate_limit_error", "Holdco is holding")
		})
	}
}

// cannedReply is a prepared reply from a fake provider. If status is 0, the body is sent as a stream of events.
type cannedReply struct {
	status           int
	body, retryAfter string
}

// serveInOrder makes the provider give these replies in order, and then repeat the last. It returns the count of requests.
func (w *testNet) serveInOrder(answers ...cannedReply) *atomic.Int32 {
	var tries atomic.Int32
	w.provider(func(out http.ResponseWriter, _ *http.Request) {
		a := answers[min(int(tries.Add(1)), len(answers))-1]
		out.Header().Set("Retry-After", a.retryAfter)
		if a.status == 0 {
			stream(out, a.body)
			return
		}
		out.WriteHeader(a.status)
		_, _ = io.WriteString(out, a.body)
	})
	return &tries
}

func TestGuestSeesNoFailureThatPasses(t *testing.T) {
	const upstream = `{"error":{"code":429,"message":"Provider returned error","metadata":{"raw":"rate-limited upstream"}}}`
	for name, c := range map[string]struct {
		failure cannedReply
		status  int
		paced   bool
		words   string
	}{
		"408":           {cannedReply{408, "slow", ""}, 408, true, "slow"},
		"529":           {cannedReply{529, "Overloaded", ""}, 529, true, "Overloaded"},
		"500":           {cannedReply{500, "Oops", ""}, 500, false, "Oops"},
		"402":           {cannedReply{402, `{"error":{"code":402,"message":"in-flight requests"}}`, "2"}, 402, true, "in-flight"},
		"in a 200":      {cannedReply{200, "\n  \n" + upstream, ""}, 429, true, "Provider returned error: rate-limited upstream"},
		"first event":   {cannedReply{0, events(upstream), ""}, 429, true, "rate-limited upstream"},
		"in a list":     {cannedReply{503, `[{"error":{"code":503,"message":"High demand","status":"UNAVAILABLE"}}]`, ""}, 503, true, "High demand"},
		"empty stream":  {cannedReply{0, "", ""}, 200, false, "incomplete"},
		"garbled reply": {cannedReply{500, `{"error":{"code":500,"message":"Failed to parse tool call arguments as JSON"}}`, ""}, 500, false, "Failed to parse"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newTestNet(t, metered)
			w.serveInOrder(c.failure, cannedReply{0, openAIStart + openAICount + openAIEnd, ""})
			if got := fetch(w.client(true), modelPost("/v1/chat/completions", helloStream)); got != "200 "+openAIStart+openAIEnd {
				t.Errorf("the guest got %q", got)
			}
			if u := await(w, w.meter().settled); u.Status != c.status || u.Throttled != c.paced || !strings.Contains(u.Failure, c.words) {
				t.Errorf("the first try is settled as %+v", u)
			}
		})
	}
}

func TestAStreamThatFailsBeforeItsContentGoesOnWithTheNextTry(t *testing.T) {
	failed := cannedReply{0, events(responsesCreated, `{"type":"response.failed","response":{"error":{"code":"rate_limit_exceeded","message":"Wait"}}}`), ""}
	good := events(responsesCreated, `{"type":"response.completed","response":`+responsesWhole+`}`)
	bothVersions(t, func(w *testNet, c *http.Client) {
		w.serveInOrder(failed, cannedReply{0, good, ""}, failed, cannedReply{400, `{"error":{"message":"No such tool"}}`, ""})
		if got := fetch(c, modelPost("/v1/responses", responsesHello)); got != "200 "+good {
			w.Errorf("the guest got %q", got)
		}
		w.expectUsage(Usage{Status: 429, Kind: "outage", Failure: "Wait", Throttled: true, Model: "m-1"})
		w.expectUsage(exactUsage)
		w.expect(fetch(c, modelPost("/v1/responses", responsesHello)), "200 "+events(responsesCreated)+"event: error\n", "No such tool")
	}, metered)
}

func TestWhatWillNotPassIsGivenBack(t *testing.T) {
	for name, c := range map[string]struct {
		failure cannedReply
		tries   int32
		got     string
	}{
		"always 500":    {cannedReply{500, "Oops", ""}, maxLimitedAttempts, "500 Oops"},
		"400":           {cannedReply{400, "No", ""}, 1, "400 No"},
		"402":           {cannedReply{402, "Pay", ""}, 1, "402 Pay"},
		"too long":      {cannedReply{500, "Context size has been exceeded.", ""}, 1, "500 Context"},
		"after content": {cannedReply{0, anthropicStart + events(slowDown), ""}, 1, "200 " + anthropicStart + events(slowDown)},
	} {
		t.Run(name, func(t *testing.T) {
			w := newTestNet(t, metered)
			tries := w.serveInOrder(c.failure)
			w.expect(fetch(w.client(true), modelPost("/v1/messages", helloStream)), c.got)
			if tries.Load() != c.tries {
				t.Errorf("it was sent %d times", tries.Load())
			}
		})
	}
}

func TestEmptyAccountIsNoRateLimit(t *testing.T) {
	w := newTestNet(t, metered)
	w.provider(func(rw http.ResponseWriter, _ *http.Request) {
		http.Error(rw, `{"error":{"code":"insufficient_quota","message":"pay up"}}`, http.StatusTooManyRequests)
	})
	w.expect(fetch(w.client(true), modelPost("/v1/messages", hello)), "429", "pay up")
	if u := await(w, w.meter().settled); u.Throttled {
		t.Errorf("it is settled as %+v", u)
	}
}

func TestRetryAfter(t *testing.T) {
	now := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		value, date string
		want        time.Duration
	}{
		{"7", "", 7 * time.Second}, {"", "", 0}, {"-3", "", 0}, {"NaN", "", 0}, {"soon", "", 0}, {"1e30", "", maxRetryAfter},
		{"Tue, 01 Jan 2030 12:00:30 GMT", "", 30 * time.Second},
		{"Tue, 01 Jan 2030 11:00:30 GMT", "", 0},
		{"Tue, 01 Jan 2030 11:00:30 GMT", "Tue, 01 Jan 2030 11:00:00 GMT", 30 * time.Second},
	} {
		if got := retryAfter(http.Header{"Retry-After": {c.value}, "Date": {c.date}}, now); got != c.want {
			t.Errorf("%q, sent at %q, is read as %s", c.value, c.date, got)
		}
	}
}
