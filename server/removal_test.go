package server

import (
	"context"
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
