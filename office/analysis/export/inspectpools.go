package export

import (
	"holdco/internal/spans"
	"holdco/office/internal/turns"
)

// messagePools holds the messages that one worker sent to its model.
//
// Every request repeats the conversation so far. So a model event holds no input of its own, but only ranges of the sample's pool of
// messages, which Inspect expands when it reads the log. Finding those ranges takes time only for a request's new messages.
type messagePools struct {
	// said maps the seq of each message in the transcript to its form in Inspect.
	said map[uint64]*said
	// Some harnesses change their system prompt with each request. So those messages have a pool of their own, and the rest of the
	// conversation stays one range.
	pools [2][]*chatMessage
	// stretches holds what earlier requests' ranges of netguard's numbers came to, by where they start.
	stretches map[stretchStart]stretch
}

// These are the indices of the pools.
const (
	systemPool = iota
	conversationPool
)

// said is one message of a transcript. Inspect has a message for each tool result, so it may be several there.
type said struct {
	parts []*chatMessage
	tools []extra
	// sent is where parts are in the pools, once a request has had them as input.
	sent *poolRange
}

type poolRange struct{ pool, start, end int }

// modelInput is all or a part of what a request sent.
type modelInput struct {
	ranges []poolRange
	tools  []extra
	// missing counts the messages that the record lacks.
	missing int
}

type stretchStart struct {
	numbering *turns.Numbering
	number    int
}

// stretch is the input that the messages from its start up to, but not including, the number end come to.
type stretch struct {
	modelInput
	end int
}

func newMessagePools() *messagePools {
	return &messagePools{said: map[uint64]*said{}, stretches: map[stretchStart]stretch{}}
}

// inputOf returns the input of a request, given its list of messages.
func (p *messagePools) inputOf(list string, numbering *turns.Numbering) (whole modelInput) {
	for first, last := range spans.Ranges(list) {
		start := stretchStart{numbering, first}
		part, known := p.stretches[start]
		if !known || part.end > last+1 {
			part = stretch{end: first}
		}
		for ; part.end <= last; part.end++ {
			part.add(p.send(p.said[numbering.Entry(part.end)]))
		}
		p.stretches[start] = part
		if part.missing > 0 { // A message may yet be recorded, if another request carried it first.
			delete(p.stretches, start)
		}
		whole.add(part.modelInput)
	}
	return whole
}

// send returns one message as input, and adds it to a pool the first time. nil stands for a message that the record lacks.
func (p *messagePools) send(message *said) modelInput {
	switch {
	case message == nil:
		return modelInput{missing: 1}
	case len(message.parts) == 0:
		return modelInput{tools: message.tools}
	case message.sent == nil:
		pool := conversationPool
		if message.parts[0].Role == "system" {
			pool = systemPool
		}
		start := len(p.pools[pool])
		p.pools[pool], message.sent = append(p.pools[pool], message.parts...), &poolRange{pool, start, start + len(message.parts)}
	}
	return modelInput{ranges: []poolRange{*message.sent}}
}

// add appends more to the input, and joins ranges that meet.
func (in *modelInput) add(more modelInput) {
	in.tools, in.missing = append(in.tools, more.tools...), in.missing+more.missing
	for _, next := range more.ranges {
		if last := len(in.ranges) - 1; last >= 0 && in.ranges[last].pool == next.pool && in.ranges[last].end == next.start {
			in.ranges[last].end = next.end
		} else {
			in.ranges = append(in.ranges, next)
		}
	}
}
