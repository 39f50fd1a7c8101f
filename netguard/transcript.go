package netguard

import (
	"context"
	"crypto/sha256"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"holdco/internal/spans"
	"holdco/netguard/internal/inference"
)

const (
	maxMessageText  = 256 << 10 // recorded of one message
	maxMessageParts = 256       // calls, results or attachments recorded of one message
	maxMessages     = 16_384    // remembered
	recordOverhead  = 256       // bytes that a record, or a part of one, costs besides its text
)

// transcript records a sandbox's conversations. Every request repeats all that went before, so each
// message is recorded once, with a number, and a request's record lists the numbers of its context.
type transcript struct {
	linkCtx  context.Context // the link's
	recorder *recorder
	budget   *rate.Limiter

	mu      sync.Mutex
	numbers recent[messageKey, int]
	last    int
}

// messageKey is the nth message of a context to say the same. Going by position instead would
// record everything again each time a harness trims the history.
type messageKey struct {
	digest [sha256.Size]byte
	nth    int
}

func newTranscript(life context.Context, r *recorder, p rateLimit) *transcript {
	return &transcript{linkCtx: life, recorder: r, budget: p.limiter(), numbers: recent[messageKey, int]{size: maxMessages}}
}

// recordContext records the messages of a request that are new, and returns the numbers of all.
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

// recordReply records what a model said, so that it isn't recorded again when the guest repeats it, with
// or without its thinking.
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

// recordMessage returns a message's number. Over the sandbox's pace it waits, and returns 0 for a message that is dropped since
// the link has closed meanwhile.
func (t *transcript) recordMessage(request, source string, m inference.Message, forms ...messageKey) int {
	t.mu.Lock()
	if n, known := t.numbers.get(forms[0]); known && source == "guest" {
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
		t.numbers.put(form, n)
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
	// What a model does comes first, so that no amount of talk can push it out.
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
