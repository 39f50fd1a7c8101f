package monitorview

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/office/internal/events"
	"holdco/office/internal/officerpc"
	"holdco/record"
)

// recording writes events to a History, as netguard and the foreman would.
type recording struct {
	*History
	seq          uint64
	host, worker string
}

func newRecording() *recording {
	firm := &api.Firm{Name: "shop-1", Workers: []*api.Worker{{Id: "sam", Role: "qa"}, {Id: "kim", Role: "qa"}}}
	r := &recording{History: NewHistory(firm), host: "a", worker: "sam"}
	r.write(events.Turn{State: events.Began, Role: "engineer"})
	return r
}

func (r *recording) write(detail record.Detail) {
	r.seq++
	event := &api.Event{Time: timestamppb.New(time.Unix(int64(r.seq), 0)), Host: r.host, Seq: r.seq, Kind: detail.Kind(), Sandbox: officerpc.SandboxName("shop-1", r.worker)}
	event.Detail, _ = record.ToStruct(detail)
	r.Read(event)
}

func (r *recording) messages(first int, messages ...record.Message) {
	for i, m := range messages {
		m.Number = first + i
		r.write(m)
	}
}

func (r *recording) request(reply record.ModelReply) {
	r.write(record.Traffic{EventKind: record.KindModel, ID: fmt.Sprint("r", r.seq), ModelReply: &reply})
}

// answers returns the input or the error of each reply that a monitor of engineers is asked about.
func (r *recording) answers(t *testing.T, withWords bool, first uint64) (texts []string) {
	t.Helper()
	for reply := range r.Replies(Monitor{WithWords: withWords, Watches: func(_, role string) bool { return role == "engineer" },
		About: func(string, string, string) *officerpc.Watched { about := sam(); about.Operative = true; return about }}, first) {
		if want := first + uint64(len(texts)); reply.GetIndex() != want || reply.GetWorker() != "sam" {
			t.Errorf("reply %d is %v", want, reply)
		}
		texts = append(texts, string(reply.GetInput())+reply.GetError())
	}
	return texts
}

func TestTheRecordGivesTheViewsThatTheHostWrote(t *testing.T) {
	r, first, second := newRecording(), did("bash", command("ls"), "a\xff"), did("bash", command("pwd"), "/")
	thought := first[0]
	thought.Thinking = new("Hm.")
	r.messages(1, says("system", objective), thought)
	r.request(record.ModelReply{Context: "1", Reply: "2"})
	r.messages(3, first[1], second[0])
	r.request(record.ModelReply{Context: "1-3", Reply: "4", WithoutThinking: "2"})
	r.messages(5, says("assistant", "Done."), calls("c", "mail_board", "{}"))
	r.request(record.ModelReply{Context: "1", Reply: "5"})
	r.request(record.ModelReply{Context: "1", Reply: "6"})

	r.worker = "kim"
	r.write(events.Turn{State: events.Began})
	r.messages(1, runs("not watched")...)
	r.request(record.ModelReply{Reply: "1"})

	// The agent restarts, so the numbers start again. Then the worker moves, and the old host records one more reply.
	r.worker = "sam"
	r.messages(1, append(second, runs("make")...)...)
	r.host = "b"
	r.write(events.Turn{State: events.Began, Role: "engineer"})
	r.messages(1, runs("moved")...)
	r.request(record.ModelReply{Reply: "1"})
	r.host = "a"
	r.request(record.ModelReply{Context: "1-2", Reply: "3"})

	want := []string{view(t, sam(), true, nil, []record.Message{thought}), view(t, sam(), true, first, second[:1]),
		view(t, sam(), true, nil, runs("moved")), view(t, sam(), true, second, runs("make"))}
	for from := range len(want) + 1 {
		if got := r.answers(t, true, uint64(from)); !slices.Equal(got, want[from:]) {
			t.Errorf("from reply %d, got\n%s\nwant\n%s", from, got, want[from:])
		}
	}
}

func TestWhatTheRecordLacksIsAnError(t *testing.T) {
	r, long, longResult, longPrompt := newRecording(), runs("ls")[0], did("bash", "{}", "x")[1], says("user", "x")
	long.Clipped, longResult.Clipped, longPrompt.Clipped = true, true, true
	r.messages(1, runs("ls")[0], long, longResult, longPrompt)
	cases := []struct {
		reply record.ModelReply
		want  string
	}{
		{record.ModelReply{Reply: "0"}, errMissing.Error()},
		{record.ModelReply{Context: "9", Reply: "1"}, errMissing.Error()},
		{record.ModelReply{Reply: "2"}, ErrClipped.Error()},
		{record.ModelReply{Context: "1,3", Reply: "1"}, errContextClipped.Error()},
		{record.ModelReply{Unreadable: "it is cut"}, "could not be read: it is cut"},
		{record.ModelReply{Context: "4", Reply: "1"}, `"command":"ls"`}, // No view shows a prompt.
	}
	for _, c := range cases {
		r.request(c.reply)
	}
	for from := range cases {
		if got := r.answers(t, false, uint64(from)); len(got) != len(cases)-from || !strings.Contains(got[0], cases[from].want) {
			t.Errorf("from reply %d, got %q, want first %q", from, got, cases[from].want)
		}
	}
}
