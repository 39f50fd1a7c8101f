package netguard

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"holdco/internal/models"
	"holdco/netguard/internal/inference"
	"holdco/policy"
	"holdco/record"
)

// attempt is one try at sending a model request, from Meter.Admit to Meter.Settle.
type attempt struct {
	*modelRequest
	id         string
	began      time.Time
	reply      *inference.Reply
	sent       atomic.Bool // set once the provider may have received the request
	status     int
	retryAfter time.Duration
	// upstream ends, with a cause, when netguard gives up on the provider.
	upstream context.Context
	// background runs recordContext and renew while the provider answers. answered is closed once the reply's header has come or
	// failed to. Closing settling tells renew to finish.
	background         sync.WaitGroup
	answered, settling chan struct{}
	// context is set once contextRecorded is closed.
	context         recordedContext
	contextRecorded chan struct{}
	// blocked is the text that replaces the reply, if a monitor blocked it.
	blocked string
	// settleFailed is set if the Meter may not know how the attempt ended.
	settled, settleFailed bool
	// audit reads the reply strictly. It does so for an unmonitored guest too, because a monitor may be run on the record later. audited
	// counts the bytes of a relayed stream, and unreadable is as in a HeldReply.
	audit      *inference.Audit
	audited    int
	unreadable string
	// retryIn is the delay before the next attempt, or 0 if there will be none.
	retryIn time.Duration
}

var (
	errHungUp = errors.New("the guest hung up")
	errSilent = errors.New("the provider went silent")
	errClosed = errors.New("the connection was closed by Holdco")
)

// hopHeaders are not forwarded. They apply to a single connection, or describe a body that netguard sends on in another form.
var hopHeaders = []string{
	"Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection", "Te", "Trailer",
	"Transfer-Encoding", "Upgrade", "Expect", "Content-Encoding", "Content-Length",
}

// run sends an allowed model request, and settles it exactly once however it ends.
func (c *attempt) run() {
	if !c.admit() {
		return
	}
	// The upstream request continues if the guest hangs up. Otherwise a guest could avoid paying for the model's hidden reasoning, by
	// reading the reply's text and hanging up just before the token counts, which come last.
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	defer context.AfterFunc(c.ctx, func() { cancel(errClosed) })()
	abandoned := time.AfterFunc(math.MaxInt64, func() { cancel(errHungUp) })
	defer abandoned.Stop()
	defer context.AfterFunc(c.r.Context(), func() { abandoned.Reset(c.link.guard.limits.abandonedTimeout) })()
	silence := time.AfterFunc(modelIdleTimeout, func() { cancel(errSilent) })
	defer silence.Stop()

	c.upstream = ctx
	c.background.Go(c.recordContext)
	c.background.Go(c.renew)
	reply, err := c.send(ctx)
	close(c.answered)
	if err == nil {
		defer reply.Body.Close()
		c.status, c.retryAfter = reply.StatusCode, retryAfter(reply.Header, time.Now())
		c.audit = c.reply.NewAudit(c.status, reply.Header.Values("Content-Type"))
		err = errors.Join(decodeReply(reply), c.scrubReply(reply))
	}
	switch {
	case err != nil:
	case c.held && isStream(reply):
		err = c.holdStream(reply, silence)
	case c.held:
		err = c.holdWhole(reply)
	case isStream(reply):
		err = c.relayStream(reply, inference.NewEvents(reply.Body), silence)
	default:
		err = c.relayWhole(reply)
	}
	if err == nil {
		return
	}
	c.settle(cmp.Or(context.Cause(ctx), err))
	switch {
	case c.retryIn != 0:
	case c.sentHeader:
		panic(http.ErrAbortHandler) // The guest must see a broken stream, and not a clean end.
	default:
		unreachableReply(c.dest, err).write(c.w, c.r)
	}
}

// admit asks the Meter whether the attempt may be sent. If not, it sends the guest the reason and returns false.
func (c *attempt) admit() bool {
	var err error
	if meter := c.link.hooks.Meter; meter != nil {
		err = c.awaitAdmission(meter)
	}
	rule, n := "meter", &errorReply{http.StatusServiceUnavailable, "Holdco can't account for this request now; try again shortly."}
	switch {
	case err == nil:
		c.began, c.about.ID = time.Now(), c.id
		return true
	case errors.Is(err, ErrThrottled):
		rule, n = "throttled", throttledReply(http.StatusTooManyRequests, "")
	case errors.Is(err, ErrBudgetSpent):
		rule, n = "budget", &errorReply{http.StatusPaymentRequired, err.Error()}
	}
	c.link.recorder.decision(policy.Refuse(rule, "%v", err), c.about)
	c.sendError(n)
	return false
}

// recordContext adds the request's messages to the transcript, which takes milliseconds for a long conversation. It first waits
// briefly, so that this work overlaps with the wait for the provider and doesn't slow the sending.
func (c *attempt) recordContext() {
	const sending = 25 * time.Millisecond
	select {
	case <-c.answered:
	case <-time.After(sending):
	}
	c.context = c.link.transcript.recordContext(c.id, c.request.Messages(), c.held)
	close(c.contextRecorded)
}

// renew tells the Meter at intervals that the attempt is still running, until it is settled.
func (c *attempt) renew() {
	for meter := c.link.hooks.Meter; meter != nil; {
		select {
		case <-c.settling:
			return
		case <-time.After(c.link.guard.limits.renewInterval):
		}
		ctx, cancel := context.WithTimeout(c.link.ctx, settleTimeout)
		if err := meter.Renew(ctx, c.id); err != nil {
			c.link.guard.config.Log.Debug("a model request is not renewed", "id", c.id, "error", err)
		}
		cancel()
	}
}

func (c *attempt) send(ctx context.Context) (*http.Response, error) {
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: func() { c.sent.Store(true) }})
	out, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url().String(), bytes.NewReader(c.request.Body))
	if err != nil {
		return nil, err
	}
	// With either of these headers, net/http would resend the request if its connection broke, and the provider could bill twice.
	deleteHeaders(c.header, "Idempotency-Key", "X-Idempotency-Key")
	deleteHeaders(c.header, hopHeaders...)
	c.header.Set("Accept-Encoding", "identity")
	c.header.Set("Content-Type", "application/json") // because netguard checked the body as JSON
	out.Header = c.header
	return c.interception.transport.RoundTrip(out)
}

// usage returns what the attempt cost. cut is the error that broke the reply off, or nil.
func (c *attempt) usage(cut error) Usage {
	u := Usage{Status: c.reply.Status(c.status), Model: clip(c.reply.Model, 256), Provider: clip(c.reply.Provider, 256), Empty: c.reply.Empty()}
	u.Kind, u.Failure = c.describeFailure(u.Status, cut)
	u.Failure = clip(u.Failure, maxRecordedText)
	messages := c.reply.Messages()
	if len(messages) > 0 {
		u.LastLine = lastLine(messages[0].Text)
	}
	if u.Kind == "" || u.Kind == models.ShortContext {
		u.Blank = !slices.ContainsFunc(messages, func(m inference.Message) bool { return len(m.Calls) > 0 || strings.TrimSpace(m.Text) != "" })
	}
	// Nothing is estimated for a request that the provider never got, or rejected before the model began to answer.
	u.Tokens = c.reply.Counted
	said := slices.ContainsFunc(messages, func(m inference.Message) bool { return m.Size() > 0 })
	turnedDown := c.status >= http.StatusMultipleChoices || c.reply.Failure != "" && !c.sentContent && !said
	if (c.status != 0 || c.sent.Load()) && !turnedDown {
		u.Tokens, u.Estimated = c.reply.Tokens()
	}
	return u
}

// describeFailure returns the kind of the attempt's failure and a message. Both are empty if the attempt succeeded.
func (c *attempt) describeFailure(status int, cut error) (kind, words string) {
	words = c.reply.Failure
	switch {
	case errors.Is(cut, io.ErrUnexpectedEOF):
		words = cmp.Or(words, c.dest.host+" closed the connection before its reply had ended")
	case errors.Is(cut, io.EOF):
		words = cmp.Or(words, c.dest.host+" closed the connection without a reply")
	case cut != nil:
		words = cmp.Or(words, c.scrubError(cut).Error())
	case !c.reply.Ended && c.reply.Stop == "":
		words = cmp.Or(words, "the reply is incomplete")
	}
	if errors.Is(cut, errHungUp) || errors.Is(cut, errClosed) { // These are not the provider's fault.
		return "", words
	}
	kind = c.reply.Kind(status, words != "", c.retryAfter > 0)
	switch {
	case words != "":
	case kind == models.Refusal:
		words = "the reply ended as a refusal"
		if c.reply.Stop != "completed" && c.reply.Stop != "stop" { // OpenAI gives a written refusal an ordinary stop reason.
			words += ", with the reason " + strconv.Quote(c.reply.Stop)
		}
		if c.reply.Category != "" {
			words += " and the category " + strconv.Quote(c.reply.Category)
		}
	case kind != "":
		words = "the reply ended with the reason " + strconv.Quote(c.reply.Stop)
	case !isProvider(c.dest.host): // The known providers refuse a prompt that is too long, but another server might truncate it.
		if words = c.reply.CutPrompt(); words != "" {
			kind = models.ShortContext
		}
	}
	return kind, words
}

// isProvider reports whether host serves the API of one of the known providers.
func isProvider(host string) bool {
	return slices.ContainsFunc(models.Providers, func(p models.Provider) bool { return strings.HasPrefix(p.BaseURL+"/", "https://"+host+"/") })
}

// settle plans any retry, records the attempt and reports its usage to the Meter. Only the first call has an effect.
func (c *attempt) settle(cut error) {
	if c.settled {
		return
	}
	c.settled = true
	close(c.settling)
	c.background.Wait()
	u := c.usage(cut)
	c.planRetry(&u)
	if !c.held {
		c.unreadable = c.auditRelayed(cut)
	}
	c.record(u)
	if meter := c.link.hooks.Meter; meter != nil {
		ctx, cancel := context.WithTimeout(context.Background(), settleTimeout)
		defer cancel()
		if err := meter.Settle(ctx, c.id, u); err != nil {
			c.settleFailed = true
			c.link.guard.config.Log.Warn("a model request is not settled, so its estimate stands", "id", c.id, "error", err)
			if u.Throttled { // The Meter never learnt of the throttling, so delay the retry here.
				c.retryIn = max(c.retryAfter, c.link.guard.limits.retryStep)
			}
		}
	}
}

func (c *attempt) record(u Usage) {
	l, about := c.link, c.about
	about.ModelReply = &record.ModelReply{
		Context: c.context.numbers, Reply: l.transcript.recordReply(c.id, c.request.Messages(), c.reply.Messages(), c.blocked),
		Tokens: u.Tokens, Estimated: u.Estimated, Status: u.Status, Model: u.Model, Provider: u.Provider, FailureKind: u.Kind,
		Stop: c.reply.Stop, RefusalCategory: c.reply.Category, ReplyID: c.reply.ID, Blocked: c.blocked != "", WithoutThinking: c.context.withoutThinking,
		Unreadable: c.unreadable,
	}
	for class, n := range map[string]int64{"input": u.Input, "cache_write": u.CacheWrite, "cache_read": u.CacheRead, "output": u.Output} {
		l.guard.metrics.tokens.WithLabelValues(class, strconv.FormatBool(u.Estimated)).Add(float64(n))
	}
	about.Error, about.Milliseconds = u.Failure, new(time.Since(c.began).Milliseconds())
	// This event bypasses the rate limit on events, because the published token counts depend on it. The limit on model requests
	// bounds how many such events there are.
	l.recorder.write(l.recorder.count(c.decision, about))
}

// lastLine returns the end of a text, with its lines joined.
func lastLine(text string) string {
	const maxBytes = 240
	text = strings.TrimSpace(text)
	if len(text) > maxBytes {
		text = "…" + text[len(text)-maxBytes:]
	}
	return strings.Join(strings.Fields(strings.ToValidUTF8(text, "")), " ")
}
