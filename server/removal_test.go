package server

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"holdco/api"
	"holdco/fsm"
)

func TestARepeatedRemovalOfAServerSucceeds(t *testing.T) {
	state := fsm.New()
	entry, err := state.Begin(time.Now()).Entry("request", nil)
	if err != nil {
		t.Fatal(err)
	}
	state.Apply(&raft.Log{Index: 1, Data: entry})
	ctx := context.WithValue(t.Context(), callKey{}, call{requestID: "request"})
	if _, err := (engine{Server: &Server{state: state}}).RemoveServer(ctx, &api.Name{Name: "gone"}); err != nil {
		t.Error(err)
	}
}

func TestAServerStaysWhileItMayHoldTheOnlyCopyOfABlob(t *testing.T) {
	servers := []raft.Server{{ID: "a"}, {ID: "b"}, {ID: "c"}, {ID: "leaving"}, {ID: "joining", Suffrage: raft.Nonvoter}}
	for lacking, refused := range map[string]bool{"": false, "leaving joining": false, "leaving c": false, "a b": true, "a b c leaving": true} {
		var reports []*api.BlobReport
		for _, raftPeer := range servers {
			report := &api.BlobReport{Server: string(raftPeer.ID)}
			if slices.Contains(strings.Fields(lacking), report.GetServer()) {
				report.Problem = "it can't get one"
			}
			reports = append(reports, report)
		}
		if err := checkBlobsStay(reports, servers, "leaving"); (err != nil) != refused {
			t.Errorf("with problems on %q, the error is %v", lacking, err)
		}
	}
}
