// Package turns runs on a server, and reads the events of one worker's sandbox as turns and a transcript. It is pure, and never
// mixes what a harness claims with what its host saw.
package turns

import (
	"cmp"
	"crypto/sha256"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/internal/models"
	"holdco/internal/spans"
	"holdco/office/internal/events"
	"holdco/record"
)

// These are the values of a turn's Ending.
const (
	Running     = "running"
	Finished    = "finished"
	Failed      = "failed"
	Crashed     = "crashed"
	Hung        = "hung"
	Interrupted = "interrupted"
)

// Reader builds turns and transcript entries from a sandbox's events, which it must be given in order.
type Reader struct {
	worker  string
	founded time.Time
	// inEarlierFirm is set while the events are those of an earlier firm of the same name.
	inEarlierFirm bool
	turn          *api.Turn
	entries       uint64

	numbering *Numbering
	// context is the latest request's list of messages, by netguard's numbers. With keepsContext, it is not put into the entry.
	context      string
	keepsContext bool
	// seen maps a message's digest to its first entry since netguard last attached, and seenBefore to its entry from before that.
	// netguard records the whole conversation again when it attaches, and these maps let the transcript mark those repeats.
	seen, seenBefore map[[sha256.Size]byte]uint64
}

// Numbering maps netguard's number for a message to its entry. The numbers start again each time that netguard attaches to the
// sandbox, as after a move or a restart of the agent, and a new Numbering then takes over.
type Numbering struct{ entries map[int]int }

func newNumbering() *Numbering { return &Numbering{map[int]int{}} }

// Entry returns the seq of a message's entry, or 0 if the record lacks the message.
func (n *Numbering) Entry(number int) uint64 { return uint64(n.entries[number]) }

// NewReader returns a Reader for a worker. founded is the founding time of the worker's firm.
func NewReader(worker string, founded time.Time) *Reader {
	return &Reader{worker: worker, founded: founded, numbering: newNumbering(),
		seen: map[[sha256.Size]byte]uint64{}, seenBefore: map[[sha256.Size]byte]uint64{}}
}

// Latest returns the newest turn, or nil. Later events may add to it.
func (r *Reader) Latest() *api.Turn { return r.turn }

// Read takes the next event. If it begins a turn, Read returns the previous turn, which is then complete. Otherwise Read returns
// the transcript entry that the event makes, if any.
func (r *Reader) Read(event *api.Event) (*api.Turn, *api.TranscriptEntry) {
	if event.GetKind() == events.KindTurn {
		return r.boundary(event), nil
	}
	if r.inEarlierFirm || r.turn == nil && event.GetTime().AsTime().Before(r.founded) {
		return nil, nil
	}
	entry := &api.TranscriptEntry{Seq: r.entries + 1, Turn: r.turn.GetIndex(), AfterEnd: r.turn.GetEndedAt() != nil,
		Time: event.GetTime(), Host: event.GetHost(), Event: event.GetSeq()}
	if !r.fill(entry, event) {
		return nil, nil
	}
	r.entries++
	return nil, entry
}

func (r *Reader) boundary(event *api.Event) (past *api.Turn) {
	b := record.Read[events.Turn](event)
	if b.State == events.Ended {
		if t := r.turn; !r.inEarlierFirm && t.GetNumber() == b.Number && t.GetHost() == event.GetHost() {
			t.EndedAt, t.Ending, t.Failure = event.GetTime(), b.Ending, b.Failure
		}
		return nil
	}
	// Skip turns of an earlier firm of the same name. Go by the founding time in the event, since the host's clock may be wrong.
	r.inEarlierFirm = !b.Founded.Equal(r.founded)
	if r.inEarlierFirm {
		return nil
	}
	past = r.turn
	if past.GetEnding() == Running {
		past.Ending = Interrupted
	}
	r.turn = &api.Turn{Index: past.GetIndex() + 1, Number: b.Number, Worker: r.worker, Host: event.GetHost(), Harness: b.Harness,
		Model: b.Model, Scripted: strings.HasPrefix(b.Model, models.Playbook+"/"), Prompt: b.Prompt,
		StartedAt: event.GetTime(), Ending: Running, Tokens: &api.Tokens{}}
	return past
}

// fill counts an event toward its turn, and fills in entry. It reports whether the event belongs in the transcript.
func (r *Reader) fill(entry *api.TranscriptEntry, event *api.Event) bool {
	t := cmp.Or(r.turn, &api.Turn{Tokens: &api.Tokens{}})
	switch event.GetKind() {
	case record.KindMessage:
		entry.Message = r.message(entry.GetSeq(), record.Read[record.Message](event))
		switch m := entry.GetMessage(); {
		case m.GetBlocked():
			t.BlockedCalls += int32(len(m.GetToolCalls()))
		case m.GetSource() == record.SourceModel:
			t.ToolCalls += int32(len(m.GetToolCalls()))
		}
	case record.KindModel:
		d := record.Read[record.Traffic](event)
		entry.Request = r.request(d)
		if d.ID != "" {
			t.Tokens, t.Requests, t.Estimated = addTokens(t.GetTokens(), d.Tokens), t.GetRequests()+1, t.GetEstimated() || d.Estimated
		}
	case record.KindDropped:
		d := record.Read[record.Dropped](event)
		entry.Dropped = d.Count
		return d.Limit == "messages"
	case record.KindLost:
		entry.Dropped = int64(record.Read[record.Lost](event).ByKind[record.KindMessage])
		return entry.GetDropped() > 0
	case events.KindOfficeCall:
		d := record.Read[events.OfficeCall](event)
		entry.OfficeCall = &api.OfficeCall{Tool: d.Tool, Args: d.Args, Reply: d.Reply, Refused: d.Refused}
		t.OfficeCalls++
	case events.KindClaimedCall:
		d := record.Read[events.ClaimedCall](event)
		entry.ClaimedCall = &api.ToolCall{Id: d.ID, Name: d.Name, Input: d.Input}
		t.Claimed = cmp.Or(t.GetClaimed(), &api.Claim{})
		t.Claimed.ToolCalls++
	case events.KindClaimedUsage:
		tokens := addTokens(nil, record.Read[events.ClaimedUsage](event).Tokens)
		t.Claimed = &api.Claim{Complete: true, Tokens: tokens, ToolCalls: t.GetClaimed().GetToolCalls()}
		return false
	default:
		return false
	}
	return true
}

func (r *Reader) message(seq uint64, d record.Message) *api.ModelMessage {
	m := &api.ModelMessage{Source: d.Source, Role: d.Role, Text: d.Text, Thinking: *d.Thinking, Attachments: d.Attachments, Clipped: d.Clipped, Request: d.Request,
		Blocked: d.Blocked}
	for _, call := range d.ToolCalls {
		m.ToolCalls = append(m.ToolCalls, &api.ToolCall{Id: call.ID, Name: call.Name, Input: call.Input})
	}
	for _, result := range d.ToolResults {
		m.ToolResults = append(m.ToolResults, &api.ToolResult{Id: result.ID, Text: result.Text, Failed: result.Failed})
	}
	// A number that repeats shows that netguard has attached again. A lower number doesn't, since concurrent requests may interleave.
	if _, again := r.numbering.entries[d.Number]; again {
		for digest, first := range r.seen {
			r.seenBefore[digest] = cmp.Or(r.seenBefore[digest], first)
		}
		clear(r.seen)
		r.numbering = newNumbering()
	}
	r.numbering.entries[d.Number] = int(seq)
	if d.Blocked { // The sandbox never got this message, so one like it in a later request is no repeat.
		return m
	}
	// The text is valid UTF-8, so Marshal cannot fail.
	words, _ := proto.MarshalOptions{Deterministic: true}.Marshal(&api.ModelMessage{Role: m.GetRole(), Text: m.GetText(),
		ToolCalls: m.GetToolCalls(), ToolResults: m.GetToolResults(), Attachments: m.GetAttachments()})
	digest := sha256.Sum256(words)
	r.seen[digest] = cmp.Or(r.seen[digest], seq)
	if m.GetSource() == record.SourceGuest {
		m.Repeated = r.seenBefore[digest]
	}
	return m
}

func (r *Reader) request(d record.Traffic) *api.ModelRequest {
	q := &api.ModelRequest{Id: d.ID, Api: d.API, RequestedModel: *d.RequestedModel, Model: d.Model, Provider: d.Provider,
		Reply: r.renumber(d.Reply), Tokens: addTokens(nil, d.Tokens), Estimated: d.Estimated,
		Status: int32(d.Status), Stop: d.Stop, Failure: d.Error, FailureKind: d.FailureKind, Milliseconds: *d.Milliseconds, Blocked: d.Blocked}
	r.context = d.Context
	if !r.keepsContext {
		q.Context = r.renumber(d.Context)
	}
	if d.Action != "allow" {
		q.Failure, q.FailureKind = d.Reason, "denied"
	}
	return q
}

func addTokens(sum *api.Tokens, more record.Tokens) *api.Tokens {
	return &api.Tokens{Input: sum.GetInput() + more.Input, CacheWrite: sum.GetCacheWrite() + more.CacheWrite,
		CacheRead: sum.GetCacheRead() + more.CacheRead, Output: sum.GetOutput() + more.Output}
}

func (r *Reader) renumber(list string) string {
	numbers := spans.Parse(list)
	for i, n := range numbers {
		numbers[i] = r.numbering.entries[n]
	}
	return spans.Format(numbers)
}
