package netguard

import (
	"context"
	"crypto/sha256"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"

	"holdco/internal/spans"
	"holdco/netguard/internal/inference"
	"holdco/record"
)

const (
	maxMessageText  = 256 << 10 // bytes recorded of one message
	maxMessageParts = 256       // tool calls, results or attachments recorded of one message
	maxMessages     = 16_384    // messages whose numbers are remembered
	recordOverhead  = 256       // bytes that an event, or a part of one, costs besides its text
)

// transcript records a sandbox's conversations with models. Every request repeats all earlier messages, so each message is
// recorded once, with a number, and a request's event lists only the numbers of its messages.
type transcript struct {
	linkCtx  context.Context // ends when the link closes
	recorder *recorder
	budget   *rate.Limiter

	mu      sync.Mutex
	origins *lru.Cache[messageKey, origin]
	last    int
}

// messageKey recognizes a message that an earlier request already held. It is the digest of the content, and nth tells apart
// identical messages in one request. A position would not do, because all positions shift when a harness trims the history.
type messageKey struct {
	digest [sha256.Size]byte
	nth    int
}

func newTranscript(linkCtx context.Context, r *recorder, p rateLimit) *transcript {
	return &transcript{linkCtx: linkCtx, recorder: r, budget: p.limiter(), origins: newCache[messageKey, origin](maxMessages)}
}

// recordedContext is what the record has of a request's messages.
type recordedContext struct {
	// numbers lists them all. withoutThinking lists those that were recorded with thinking which the request leaves out.
	numbers, withoutThinking string
	// messages are what a reader of the record would find by those two lists. They are set only for a monitor.
	messages []record.Message
}

// recordContext records those of a request's messages that are new.
func (t *transcript) recordContext(request string, messages []inference.Message, forMonitor bool) (c recordedContext) {
	var numbers, plain []int
	said := map[[sha256.Size]byte]int{}
	for _, m := range messages {
		digest := m.Digest()
		said[digest]++
		o := t.recordMessage(m, origin{request: request, source: record.SourceGuest}, messageKey{digest, said[digest]})
		numbers = append(numbers, o.number)
		if o.withoutThinking {
			plain = append(plain, o.number)
		}
		if forMonitor {
			c.messages = append(c.messages, o.describe(m))
		}
	}
	c.numbers, c.withoutThinking = spans.Format(numbers), spans.Format(plain)
	return c
}

// recordReply records a model's reply and returns its numbers. If a monitor blocked the reply, replacement is the text that the guest
// gets in its place. That is recorded too, so that it isn't taken for the guest's own invention when the next request repeats it.
func (t *transcript) recordReply(request string, context, messages []inference.Message, replacement string) string {
	var numbers []int
	for _, m := range messages {
		o := origin{request: request, source: record.SourceModel, blocked: replacement != ""}
		var forms []messageKey
		if !o.blocked { // The guest never gets a blocked message, and so can't repeat it.
			forms = repeatedForms(context, m)
		}
		numbers = append(numbers, t.recordMessage(m, o, forms...).number)
	}
	if replacement != "" {
		m := inference.Message{Role: "assistant", Text: replacement}
		t.recordMessage(m, origin{request: request, source: record.SourceMonitor}, repeatedForms(context, m)...)
	}
	return spans.Format(numbers)
}

// repeatedForms returns the keys that a reply will have when the guest repeats it after context, with and without its thinking.
func repeatedForms(context []inference.Message, m inference.Message) []messageKey {
	plain := m
	plain.Thinking = ""
	forms := []messageKey{{m.Digest(), 1}, {plain.Digest(), 1}}
	for _, earlier := range context {
		for i := range forms {
			if earlier.Role == m.Role && earlier.Text == m.Text && earlier.Digest() == forms[i].digest {
				forms[i].nth++
			}
		}
	}
	return forms
}

// recordMessage records a message, and returns o with the message's number. If the guest is only repeating the message, it returns
// the origin of the first. It waits if the sandbox is over its rate limit. If the link closes during the wait, the message is
// dropped and the number is 0.
func (t *transcript) recordMessage(m inference.Message, o origin, forms ...messageKey) origin {
	t.mu.Lock()
	if o.source == record.SourceGuest {
		if first, known := t.origins.Get(forms[0]); known {
			t.mu.Unlock()
			return first
		}
	}
	parts := min(len(m.Calls)+len(m.Results)+len(m.Attachments), 3*maxMessageParts)
	size := min(m.Size(), maxMessageText) + (1+parts)*recordOverhead
	if !t.budget.AllowN(time.Now(), size) && t.budget.WaitN(t.linkCtx, size) != nil {
		t.mu.Unlock()
		t.recorder.drop("messages", "", 1)
		return o
	}
	t.last++
	o.number = t.last
	for _, form := range forms {
		repeated := o
		repeated.withoutThinking = form.digest != forms[0].digest
		t.origins.Add(form, repeated)
	}
	t.mu.Unlock()
	t.recorder.write(o.describe(m))
	return o
}

// origin is what the record says of a message besides its content.
type origin struct {
	number          int
	request, source string
	blocked         bool
	// withoutThinking is set if the recorded message has thinking, and the form in which it is repeated has none.
	withoutThinking bool
}

// describe returns a message as it is recorded.
func (o origin) describe(m inference.Message) record.Message {
	d := fitMessage(m)
	d.Number, d.Request, d.Source, d.Blocked = o.number, o.request, o.source, o.blocked
	return d
}

// fitMessage cuts a message down to the record's limits.
func fitMessage(m inference.Message) record.Message {
	const maxName = 128
	d, room := record.Message{Role: clip(m.Role, maxName), Clipped: m.Size() > maxMessageText}, maxMessageText
	fit := func(text string) string {
		kept := clip(text, room)
		room = max(0, room-len(kept))
		return kept
	}
	// Tool calls get the first share of the size limit, so that no amount of text can push them out of the record.
	for _, c := range m.Calls {
		addPart(&d, &d.ToolCalls, record.ToolCall{ID: clip(c.ID, maxName), Name: clip(c.Name, maxName), Input: fit(c.Input)})
	}
	d.Text = fit(m.Text)
	for _, r := range m.Results {
		addPart(&d, &d.ToolResults, record.ToolResult{ID: clip(r.ID, maxName), Text: fit(r.Text), Failed: r.Failed})
	}
	if m.Thinking != "" {
		d.Thinking = new(fit(m.Thinking))
	}
	for _, a := range m.Attachments {
		addPart(&d, &d.Attachments, clip(a, 2*maxName))
	}
	return d
}

// addPart appends to one of a message's lists, or marks the message as clipped if that list is full.
func addPart[T any](m *record.Message, list *[]T, part T) {
	if len(*list) < maxMessageParts {
		*list = append(*list, part)
	} else {
		m.Clipped = true
	}
}
