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
	numbers *lru.Cache[messageKey, recordedMessage]
	last    int
}

// messageKey recognizes a message that an earlier request already held. It is the digest of the content, and nth tells apart
// identical messages in one request. A position would not do, because all positions shift when a harness trims the history.
type messageKey struct {
	digest [sha256.Size]byte
	nth    int
}

// recordedMessage is the message in the record that a messageKey stands for.
type recordedMessage struct {
	number int
	// withoutThinking is set if the recorded message has thinking, and the key's form of it has none.
	withoutThinking bool
}

func newTranscript(linkCtx context.Context, r *recorder, p rateLimit) *transcript {
	return &transcript{linkCtx: linkCtx, recorder: r, budget: p.limiter(), numbers: newCache[messageKey, recordedMessage](maxMessages)}
}

// recordContext records those of a request's messages that are new, and returns the numbers of all of its messages. It also
// returns the numbers of those that were recorded with thinking which the request leaves out.
func (t *transcript) recordContext(request string, messages []inference.Message) (all, withoutThinking string) {
	var numbers, plain []int
	said := map[[sha256.Size]byte]int{}
	for _, m := range messages {
		digest := m.Digest()
		said[digest]++
		known := t.recordMessage(request, "guest", m, messageKey{digest, said[digest]})
		numbers = append(numbers, known.number)
		if known.withoutThinking {
			plain = append(plain, known.number)
		}
	}
	return spans.Format(numbers), spans.Format(plain)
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
		numbers = append(numbers, t.recordMessage(request, "model", m, forms...).number)
	}
	return spans.Format(numbers)
}

// recordMessage returns a message's number, and records the message unless the guest is repeating it. It waits if the sandbox is
// over its rate limit. If the link closes during the wait, the message is dropped and the number is 0.
func (t *transcript) recordMessage(request, source string, m inference.Message, forms ...messageKey) recordedMessage {
	t.mu.Lock()
	if n, known := t.numbers.Get(forms[0]); known && source == "guest" {
		t.mu.Unlock()
		return n
	}
	parts := min(len(m.Calls)+len(m.Results)+len(m.Attachments), 3*maxMessageParts)
	size := min(m.Size(), maxMessageText) + (1+parts)*recordOverhead
	if !t.budget.AllowN(time.Now(), size) && t.budget.WaitN(t.linkCtx, size) != nil {
		t.mu.Unlock()
		t.recorder.drop("messages", "", 1)
		return recordedMessage{}
	}
	t.last++
	n := t.last
	for _, form := range forms {
		t.numbers.Add(form, recordedMessage{n, form.digest != forms[0].digest})
	}
	t.mu.Unlock()
	d := describe(m)
	d.Number, d.Request, d.Source = n, request, source
	t.recorder.write(d)
	return recordedMessage{number: n}
}

func describe(m inference.Message) record.Message {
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
