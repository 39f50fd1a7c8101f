package server

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/lazyre"
	"holdco/internal/wire"
	"holdco/record"
)

const maxRunEvents = 10_000

var eventKind = lazyre.New(`^[a-z_]{1,40}$`)

// RecordRun stores the events of a `holdco run`. They go in the servers' chain, under a name that no sandbox can have, so that
// a client's report is never taken for a host's evidence. They are stored as a blob, since output is too large for Raft's log.
func (e engine) RecordRun(ctx context.Context, r *api.RecordRunRequest) (*api.Name, error) {
	if count := len(r.GetEvents()); count == 0 || count > maxRunEvents {
		return nil, status.Errorf(codes.InvalidArgument, "a run has from 1 to %d events", maxRunEvents)
	}
	for _, event := range r.GetEvents() {
		if kind := event.GetKind(); !eventKind.MatchString(kind) || slices.Contains([]string{record.KindOpened, record.KindClosed, record.KindLost, record.KindGap}, kind) {
			return nil, status.Errorf(codes.InvalidArgument, "%.60q is no kind of event that a run has", kind)
		}
	}
	name := "run_" + strings.ToLower(rand.Text()[:10])
	reply := &api.Name{}
	return reply, e.UpdateOnce(ctx, reply, func(tx *fsm.Tx) error {
		reply.Name = name
		var events []*api.Event
		for _, reported := range r.GetEvents() {
			events = append(events, &api.Event{Time: timestamppb.New(tx.Now), Host: serversChain, Sandbox: name, Kind: reported.GetKind(), Detail: clientDetail(reported)})
		}
		chain := record.ChainAt(fsm.Get[*wire.RecordHead](tx.View, serversChain))
		batch, err := chain.Append(events...)
		if err != nil {
			return err
		}
		return e.storeEvents(ctx, tx, serversChain, batch)
	})
}

// clientDetail returns the detail of an event that a client reported, marked as such and with the time that the client gave.
func clientDetail(reported *api.Event) *structpb.Struct {
	fields := map[string]*structpb.Value{}
	maps.Copy(fields, reported.GetDetail().GetFields())
	fields["reported_by"] = structpb.NewStringValue("client")
	fields["at"] = structpb.NewStringValue(reported.GetTime().AsTime().Format(time.RFC3339Nano))
	return &structpb.Struct{Fields: fields}
}
