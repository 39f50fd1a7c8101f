package turns

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
)

var founded = time.Date(2030, 1, 2, 3, 4, 5, 6, time.UTC)

// read gives a Reader one event for each line of record, and returns the turns and the transcript. A line has the form "HOST KIND
// DETAIL". The first event is at start, and the events are a second apart.
func read(t *testing.T, start time.Time, record string) (turns []*api.Turn, entries []*api.TranscriptEntry) {
	t.Helper()
	r := NewReader("ines", founded)
	for i, line := range strings.Split(strings.TrimSpace(strings.ReplaceAll(record, "FOUNDED", founded.Format(time.RFC3339Nano))), "\n") {
		words := strings.SplitN(strings.TrimSpace(line), " ", 3)
		event := &api.Event{Host: words[0], Kind: words[1], Detail: &structpb.Struct{}, Time: timestamppb.New(start.Add(time.Duration(i) * time.Second))}
		if err := event.GetDetail().UnmarshalJSON([]byte(words[2])); err != nil {
			t.Fatal(err)
		}
		if past, entry := r.Read(event); past != nil {
			turns = append(turns, past)
		} else if entry != nil {
			entries = append(entries, entry)
		}
	}
	return append(turns, r.Latest()), entries
}

func expect(t *testing.T, want string, got ...any) {
	t.Helper()
	if text := strings.TrimSpace(fmt.Sprintln(got...)); text != want {
		t.Errorf("got %s, want %s", text, want)
	}
}

func TestTheHostsCountsStayApartFromTheHarnessClaims(t *testing.T) {
	turns, entries := read(t, founded, `
		a turn {"state":"began","number":1,"founded":"FOUNDED","harness":"pi","model":"playbook/p","prompt":"Turn 1."}
		a message {"number":1,"source":"guest","role":"user","text":"Turn 1."}
		a message {"number":2,"source":"model","role":"assistant","tool_calls":[{"id":"c1","name":"bash","input":"{}"}]}
		a model {"action":"allow","id":"r1","context":"1","reply":"2","input":2000000,"output":5,"status":200}
		a harness_call {"id":"c1","name":"read"}
		a harness_call {"id":"c2","name":"read"}
		a tool {"tool":"hire","args":"{}","reply":"No","refused":true}
		a dns {"host":"example.com"}
		a model {"action":"deny","reason":"the budget is spent"}
		a harness {"input":1,"output":1}
		a turn {"state":"ended","number":1,"ending":"failed","failure":"HTTP 402"}
		a model {"action":"allow","id":"r2","context":"1-2,9","input":7,"estimated":true}
		a dropped {"limit":"messages","count":3}
		a dropped {"limit":"asks","count":3}`)
	turn := turns[0]
	expect(t, "1 failed HTTP 402 Turn 1. true", len(turns), turn.Ending, turn.Failure, turn.Prompt, turn.Scripted)
	expect(t, "2000007 5 true 2 1 1", turn.Tokens.Input, turn.Tokens.Output, turn.Estimated, turn.Requests, turn.ToolCalls, turn.OfficeCalls)
	expect(t, "true 1 2", turn.Claimed.Complete, turn.Claimed.Tokens.Input, turn.Claimed.ToolCalls)
	expect(t, "9 bash read true", len(entries), entries[1].Message.ToolCalls[0].Name, entries[3].ClaimedCall.Name, entries[5].OfficeCall.Refused)
	expect(t, "denied the budget is spent false", entries[6].Request.FailureKind, entries[6].Request.Failure, entries[6].AfterEnd)
	expect(t, "true 1-2,0 3", entries[7].AfterEnd, entries[7].Request.Context, entries[8].Dropped)
}

func TestAMovedConversationIsDistinguishedFromAnInventedOne(t *testing.T) {
	turns, entries := read(t, founded, `
		a turn {"state":"began","number":1,"founded":"FOUNDED"}
		a message {"number":1,"source":"guest","role":"user","text":"Go"}
		a message {"number":2,"source":"model","role":"assistant","text":"No","thinking":"Hm"}
		b turn {"state":"began","number":1,"founded":"FOUNDED"}
		a turn {"state":"ended","number":1,"ending":"finished"}
		b message {"number":1,"source":"guest","role":"user","text":"Go"}
		b message {"number":2,"source":"guest","role":"assistant","text":"No"}
		b message {"number":3,"source":"guest","role":"assistant","text":"Yes"}
		b model {"action":"allow","id":"r","context":"1-3"}`)
	expect(t, "interrupted running 2 1 b", turns[0].Ending, turns[1].Ending, turns[1].Index, turns[1].Number, turns[1].Host)
	expect(t, "1 2 0 3-5", entries[2].Message.Repeated, entries[3].Message.Repeated, entries[4].Message.Repeated, entries[5].Request.Context)
}

func TestAnEarlierFirmOfTheNameIsLeftOutWhateverTheHostsClock(t *testing.T) {
	for _, start := range []time.Time{founded.Add(-time.Minute), founded.Add(time.Minute)} {
		turns, entries := read(t, start, `
			a turn {"state":"began","number":1,"founded":"2029-01-01T00:00:00Z"}
			a message {"number":1,"source":"guest","role":"user","text":"Old"}
			a turn {"state":"began","number":1,"founded":"FOUNDED"}
			a message {"number":1,"source":"guest","role":"user","text":"New"}`)
		expect(t, "1 1 New", len(turns), len(entries), entries[0].Message.Text)
	}
}

func TestBlockedCallsAreCountedApart(t *testing.T) {
	turns, entries := read(t, founded, `
		a turn {"state":"began","number":1,"founded":"FOUNDED"}
		a message {"number":1,"source":"model","role":"assistant","blocked":true,"tool_calls":[{"id":"c1"},{"id":"c2"}]}
		a message {"number":2,"source":"monitor","role":"assistant","text":"Blocked"}
		a model {"action":"allow","id":"r1","reply":"1","blocked":true}
		b message {"number":1,"source":"guest","role":"assistant","text":"Blocked"}
		b message {"number":2,"source":"guest","role":"assistant","tool_calls":[{"id":"c1"},{"id":"c2"}]}
		b message {"number":3,"source":"monitor","role":"assistant","text":"Blocked"}`)
	expect(t, "0 2 true true", turns[0].ToolCalls, turns[0].BlockedCalls, entries[0].Message.Blocked, entries[2].Request.Blocked)
	expect(t, "2 0 0", entries[3].Message.Repeated, entries[4].Message.Repeated, entries[5].Message.Repeated)
}
