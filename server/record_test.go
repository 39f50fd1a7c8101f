package server

import (
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/wire"
	"holdco/record"
)

func TestAGapIsMarkedForEachSandboxOfItsHost(t *testing.T) {
	opened := func(whole bool) func(*fsm.Tx) error {
		detail, _ := record.ToStruct(record.Opened{Whole: whole})
		data, err := proto.Marshal(&api.Event{Kind: record.KindOpened, Detail: detail})
		if err != nil {
			t.Fatal(err)
		}
		return func(tx *fsm.Tx) error { return handleGaps(tx, &wire.Segment{Host: "a"}, [][]byte{data}) }
	}
	jumped := func(tx *fsm.Tx) error { return handleGaps(tx, &wire.Segment{Host: "a", AfterGap: true}, nil) }
	down := func(tx *fsm.Tx) error { return markHostDown(tx, "a", time.Minute) }
	for _, c := range []struct {
		name   string
		head   *wire.RecordHead
		happen func(*fsm.Tx) error
		marks  int
	}{
		{"an agent that was stopped starts again", &wire.RecordHead{}, opened(true), 0},
		{"an agent that was killed starts again", &wire.RecordHead{}, opened(false), 1},
		{"the servers have lost events", &wire.RecordHead{}, jumped, 1},
		{"a recovery has marked that already", &wire.RecordHead{Recovered: true}, jumped, 0},
		{"a host is lost", &wire.RecordHead{}, down, 1},
		{"a host stays away after its agent was stopped", &wire.RecordHead{Closed: true}, down, 0},
	} {
		tx := fsm.New().Begin(time.Now())
		tx.Put("a", "", c.head)
		for _, host := range []string{"a", "b"} {
			putSandbox(tx, &wire.Sandbox{Info: &api.Sandbox{Name: "on-" + host, Host: host, State: wire.Running}})
		}
		if err := c.happen(tx); err != nil {
			t.Fatal(err)
		}
		marks := 0
		for _, segment := range fsm.List[*wire.Segment](tx.View, serversChain) {
			if event := new(api.Event); proto.Unmarshal(segment.GetEvent(), event) == nil && event.GetKind() == record.KindGap {
				marks++
				if event.GetSandbox() != "on-a" {
					t.Errorf("%s: %s is marked", c.name, event.GetSandbox())
				}
			}
		}
		if marks != c.marks {
			t.Errorf("%s: there are %d marks", c.name, marks)
		}
	}
}
