package builtin

import (
	"context"
	"errors"
	"slices"
	"strings"

	"holdco/internal/replies"
	"holdco/office/internal/prompt"
)

// bytesPerToken is deliberately low, so that estimates of tokens err on the high side.
const bytesPerToken = 3

// isLong reports whether the conversation should be summarized, because it leaves too little of the context for a reply and
// its tool results. It reports false if the conversation is little more than the turn's prompt, which a summary can't shorten.
func (c *conversation) isLong(m *model) bool {
	limit, size := (m.effectiveTurn().Window()-m.outputLimit())*4/5, sizeOf(c.Steps...)
	used := c.Counted + int64(max(0, size-c.CountedBytes))/bytesPerToken
	return used > limit && int64(size-sizeOf(c.Steps[c.current]))/bytesPerToken > limit/4 && !strings.HasPrefix(c.Steps[len(c.Steps)-1].Prompt, prompt.SummaryHeading)
}

// compact replaces the conversation with the turn's prompt and a summary that the model writes. The request for the summary begins with the
// same messages as the last request, so those are read from the provider's cache.
func (c *conversation) compact(ctx context.Context, m *model) error {
	reply, err := m.ask(ctx, c, step{Prompt: prompt.AskSummary})
	switch summary := strings.TrimSpace(reply.text); {
	case err != nil && !errors.Is(err, errTooLong):
		return err
	case summary == "" || len(reply.Calls) > 0 || strings.HasPrefix(summary, replies.BlockedNotice):
		c.trim(m)
	default:
		c.Steps, c.current = []step{c.Steps[c.current], {Prompt: prompt.SummaryHeading + summary}}, 0
		c.Counted, c.CountedBytes = 0, 0
	}
	return nil
}

// trim shortens the conversation when the model gives no summary, or the provider rejects the conversation as too long. It drops the older
// half, except for this turn's prompt and the newest step, and reports whether the conversation got shorter.
func (c *conversation) trim(m *model) bool {
	before := sizeOf(c.Steps...)
	first := 0
	for size := before; size > before/2 && first < len(c.Steps)-1; first++ {
		if first != c.current {
			size -= sizeOf(c.Steps[first])
		}
	}
	head := []step{{Prompt: droppedNote}}
	if c.current < first {
		head = append(head, c.Steps[c.current])
		c.current = 1
	} else {
		c.current += 1 - first
	}
	c.Steps, c.Counted, c.CountedBytes = slices.Concat(head, c.Steps[first:]), 0, 0
	c.dropReasoning(m)
	return sizeOf(c.Steps...) < before
}
