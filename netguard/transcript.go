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
	numbers *lru.Cache[messageKey, int]
	last    int
}

// messageKey identifies a message by its content, and by how many messages with that content its request has had so far. Using
// its position instead would record every message again each time a harness trims the history.
type messageKey struct {
	digest [sha256.Size]byte
	nth    int
}

func newTranscript(linkCtx context.Context, r *recorder, p rateLimit) *transcript {
	return &transcript{linkCtx: linkCtx, recorder: r, budget: p.limiter(), numbers: newCache[messageKey, int](maxMessages)}
}

// recordContext records those of a request's messages that are new, and returns the numbers of all of its messages.
func (t *transcript) recordContext(request string, messages []inference.Message) string {
	var numbers []int
	said := map[[sha256.Size]byte]int{}
	for _, m := range messages {
		digest := m.Digest()
		said[digest]++
		numbers = append(numbers, t.recordMessage(request, "guest", m, messageKey{digest, said[digest]}))
	}
	return spans.Format(numbers)
}

// recordReply records a model's reply and returns its numbers. It remembers each message both with and without its thinking, so
// that the message isn't recorded again when the guest repeats it in either form.
func (t *transcript) recordReply(request string, context, messages []inference.Message) string {
	var numbers []int
	for _, m := range messages {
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
		numbers = append(numbers, t.recordMessage(request, "model", m, forms...))
	}
	return spans.Format(numbers)
}

// recordMessage returns a message's number, and records the message unless the guest is repeating it. It waits if the sandbox is
// over its rate limit. If the link closes during the wait, the message is dropped and the number is 0.
func (t *transcript) recordMessage(request, source string, m inference.Message, forms ...messageKey) int {
	t.mu.Lock()
	if n, known := t.numbers.Get(forms[0]); known && source == "guest" {
		t.mu.Unlock()
		return n
	}
	parts := min(len(m.Calls)+len(m.Results)+len(m.Attachments), 3*maxMessageParts)
	size := min(m.Size(), maxMessageText) + (1+parts)*recordOverhead
	if !t.budget.AllowN(time.Now(), size) && t.budget.WaitN(t.linkCtx, size) != nil {
		t.mu.Unlock()
		t.recorder.drop("messages", "")
		return 0
	}
	t.last++
	n := t.last
	for _, form := range forms {
		t.numbers.Add(form, n)
	}
	t.mu.Unlock()
	d := describe(m)
	d["number"], d["request"], d["source"] = n, request, source
	t.recorder.write("message", d)
	return n
}

func describe(m inference.Message) detail {
	const maxName = 128
	d, room := detail{"role": clip(m.Role, maxName)}, maxMessageText
	fit := func(text string) string {
		kept := clip(text, room)
		room = max(0, room-len(kept))
		return kept
	}
	add := func(key string, item any) {
		if items, _ := d[key].([]any); len(items) < maxMessageParts {
			d[key] = append(items, item)
		} else {
			d["clipped"] = true
		}
	}
	// Tool calls get their room first, so that no amount of text can push them out of the record.
	for _, c := range m.Calls {
		add("tool_calls", detail{"id": clip(c.ID, maxName), "name": clip(c.Name, maxName), "input": fit(c.Input)})
	}
	d["text"] = fit(m.Text)
	for _, r := range m.Results {
		add("tool_results", detail{"id": clip(r.ID, maxName), "text": fit(r.Text), "failed": r.Failed})
	}
	if m.Thinking != "" {
		d["thinking"] = fit(m.Thinking)
	}
	for _, a := range m.Attachments {
		add("attachments", clip(a, 2*maxName))
	}
	if m.Size() > maxMessageText {
		d["clipped"] = true
	}
	return d
}
