package server

import (
	"bytes"
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/lazyre"
	"holdco/internal/wire"
)

const maxRunEvents = 10_000

var eventKind = lazyre.New(`^[a-z_]{1,40}$`)

// RecordRun writes in the servers' chain, under a name that no sandbox can have, so what a client says
// never passes for a host's evidence. The events go in a blob, since output is too large for the log.
func (e engine) RecordRun(ctx context.Context, r *api.RecordRunRequest) (*api.Name, error) {
	if count := len(r.GetEvents()); count == 0 || count > maxRunEvents {
		return nil, status.Errorf(codes.InvalidArgument, "a run has from 1 to %d events", maxRunEvents)
	}
	for _, event := range r.GetEvents() {
		if kind := event.GetKind(); !eventKind.MatchString(kind) || slices.Contains([]string{wire.RecordOpened, wire.RecordClosed, wire.RecordDropped, wire.RecordGap}, kind) {
			return nil, status.Errorf(codes.InvalidArgument, "%.60q is no kind of event that a run has", kind)
		}
	}
	name := "run_" + strings.ToLower(rand.Text()[:10])
	reply := &api.Name{}
	return reply, e.UpdateOnce(ctx, reply, func(tx *fsm.Tx) error {
		reply.Name = name
		old := fsm.Get[*wire.RecordHead](tx.View, serversChain)
		head, segment, stored := &wire.RecordHead{Seq: old.GetSeq(), Hash: old.GetHash()}, &wire.Segment{Host: serversChain}, &wire.Events{}
		for _, told := range r.GetEvents() {
			event := &api.Event{Time: timestamppb.New(tx.Now), Host: serversChain, Seq: head.GetSeq() + 1, Previous: head.GetHash(),
				Sandbox: name, Kind: told.GetKind(), Detail: hearsay(told)}
			data, err := proto.Marshal(event)
			if err != nil {
				return err
			}
			head.Seq, head.Hash, stored.Events = event.GetSeq(), wire.EventHash(data), append(stored.Events, data)
			cover(segment, stretchOf(event))
		}
		data, err := proto.Marshal(stored)
		if err != nil {
			return err
		}
		if segment.Blob, err = e.putBlob(ctx, bytes.NewReader(data)); err != nil {
			return err
		}
		tx.Put(segmentKey(serversChain, segment.GetFirst()), "", segment)
		tx.Put(serversChain, "", head)
		return nil
	})
}

// hearsay is an event's detail, with who told of it and when they say that it happened.
func hearsay(told *api.Event) *structpb.Struct {
	fields := map[string]*structpb.Value{}
	maps.Copy(fields, told.GetDetail().GetFields())
	fields["reported_by"] = structpb.NewStringValue("client")
	fields["at"] = structpb.NewStringValue(told.GetTime().AsTime().Format(time.RFC3339Nano))
	return &structpb.Struct{Fields: fields}
}
