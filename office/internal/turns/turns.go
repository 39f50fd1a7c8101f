// Package turns reads the record of one worker's sandbox as turns and a transcript. It takes events
// and nothing else, and never mixes what a harness claims with what its host saw.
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
	"holdco/internal/wire"
)

// Reader takes a sandbox's events in order.
type Reader struct {
	worker  string
	founded time.Time
	// inEarlierFirm is set amid the events of an earlier firm of the same name.
	inEarlierFirm bool
	turn          *api.Turn
	entries       uint64

	// entryByNumber gives the entry for each of netguard's numbers, which start again at each attachment.
	entryByNumber map[int]int
	// seen holds the messages of this attachment, and saidBefore those of earlier ones.
	seen, seenBefore map[[sha256.Size]byte]uint64
}

// NewReader is for a worker of the firm that was founded at that time.
func NewReader(worker string, founded time.Time) *Reader {
	return &Reader{worker: worker, founded: founded, entryByNumber: map[int]int{},
		seen: map[[sha256.Size]byte]uint64{}, seenBefore: map[[sha256.Size]byte]uint64{}}
}

// Latest returns the newest turn, or nil. Later events may add to it.
func (r *Reader) Latest() *api.Turn { return r.turn }

// Read returns the turn that an event leaves behind, or the entry that it makes, or neither.
func (r *Reader) Read(event *api.Event) (*api.Turn, *api.TranscriptEntry) {
	if event.GetKind() == KindTurn {
		return r.boundary(event), nil
	}
	if r.inEarlierFirm || r.turn == nil && event.GetTime().AsTime().Before(r.founded) {
		return nil, nil
	}
	entry := &api.TranscriptEntry{Seq: r.entries + 1, Turn: r.turn.GetIndex(), AfterEnd: r.turn.GetEndedAt() != nil,
		Time: event.GetTime(), Host: event.GetHost(), Event: event.GetSeq()}
	if !r.fill(entry, event.GetKind(), event.GetDetail().AsMap()) {
		return nil, nil
	}
	r.entries++
	return nil, entry
}

func (r *Reader) boundary(event *api.Event) (past *api.Turn) {
	var b Boundary
	convert(event.GetDetail().AsMap(), &b)
	if b.State == Ended {
		if t := r.turn; !r.inEarlierFirm && t.GetNumber() == b.Number && t.GetHost() == event.GetHost() {
			t.EndedAt, t.Ending, t.Failure = event.GetTime(), b.Ending, b.Failure
		}
		return nil
	}
	// The time alone won't do, as it is by the host's clock.
	if r.inEarlierFirm = !b.Founded.Equal(r.founded); r.inEarlierFirm {
		return nil
	}
	if past = r.turn; past.GetEnding() == Running {
		past.Ending = Interrupted
	}
	r.turn = &api.Turn{Index: past.GetIndex() + 1, Number: b.Number, Worker: r.worker, Host: event.GetHost(), Harness: b.Harness,
		Model: b.Model, Scripted: strings.HasPrefix(b.Model, models.Playbook+"/"), Prompt: b.Prompt,
		StartedAt: event.GetTime(), Ending: Running, Tokens: &api.Tokens{}}
	return past
}

// fill counts an event toward its turn, and reports whether it is an entry.
func (r *Reader) fill(entry *api.TranscriptEntry, kind string, detail map[string]any) bool {
	t := cmp.Or(r.turn, &api.Turn{Tokens: &api.Tokens{}})
	switch kind {
	case "message":
		if entry.Message = r.message(entry.GetSeq(), detail); entry.GetMessage().GetSource() == "model" {
			t.ToolCalls += int32(len(entry.GetMessage().GetToolCalls()))
		}
	case "model":
		if entry.Request = r.request(detail); entry.GetRequest().GetId() != "" {
			sum, more := t.GetTokens(), entry.GetRequest().GetTokens()
			t.Tokens = Tokens{sum.GetInput() + more.GetInput(), sum.GetCacheWrite() + more.GetCacheWrite(),
				sum.GetCacheRead() + more.GetCacheRead(), sum.GetOutput() + more.GetOutput()}.message()
			t.Requests, t.Estimated = t.GetRequests()+1, t.GetEstimated() || entry.GetRequest().GetEstimated()
		}
	case "dropped":
		count, _ := detail["count"].(float64)
		entry.Dropped = int64(count)
		return detail["limit"] == "messages"
	case wire.RecordDropped:
		kinds, _ := detail["kinds"].(map[string]any)
		count, _ := kinds["message"].(float64)
		entry.Dropped = int64(count)
		return count > 0
	case KindOffice:
		convert(detail, &entry.OfficeCall)
		t.OfficeCalls++
	case KindCall:
		convert(detail, &entry.ClaimedCall)
		t.Claimed = cmp.Or(t.GetClaimed(), &api.Claim{})
		t.Claimed.ToolCalls++
	case KindClaim:
		var claim Claim
		convert(detail, &claim)
		t.Claimed = &api.Claim{Complete: true, Tokens: claim.message(), ToolCalls: t.GetClaimed().GetToolCalls()}
		return false
	default:
		return false
	}
	return true
}

func (r *Reader) message(seq uint64, detail map[string]any) *api.ModelMessage {
	m := &api.ModelMessage{}
	convert(detail, m)
	number, _ := detail["number"].(float64)
	// Requests that run side by side may record their numbers out of order, but never one twice.
	if _, again := r.entryByNumber[int(number)]; again {
		for digest, first := range r.seen {
			r.seenBefore[digest] = cmp.Or(r.seenBefore[digest], first)
		}
		clear(r.seen)
		clear(r.entryByNumber)
	}
	r.entryByNumber[int(number)] = int(seq)
	words, _ := proto.MarshalOptions{Deterministic: true}.Marshal(&api.ModelMessage{Role: m.GetRole(), Text: m.GetText(), // It came from JSON.
		ToolCalls: m.GetToolCalls(), ToolResults: m.GetToolResults(), Attachments: m.GetAttachments()})
	digest := sha256.Sum256(words)
	if r.seen[digest] = cmp.Or(r.seen[digest], seq); m.GetSource() != "model" {
		m.Repeated = r.seenBefore[digest]
	}
	return m
}

func (r *Reader) request(detail map[string]any) *api.ModelRequest {
	var more struct {
		Tokens
		Action, Reason, Error string
	}
	q := &api.ModelRequest{}
	convert(detail, q)
	convert(detail, &more)
	q.Tokens, q.Failure, q.Context, q.Reply = more.message(), more.Error, r.renumber(q.GetContext()), r.renumber(q.GetReply())
	if more.Action != "allow" {
		q.Failure, q.FailureKind = more.Reason, "denied"
	}
	return q
}

func (r *Reader) renumber(list string) string {
	numbers := spans.Parse(list)
	for i, n := range numbers {
		numbers[i] = r.entryByNumber[n]
	}
	return spans.Format(numbers)
}
