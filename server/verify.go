package server

import (
	"context"
	"fmt"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/wire"
)

// maxGaps bounds the gaps that are listed for one chain.
const maxGaps = 1000

func (e engine) VerifyEvents(ctx context.Context, _ *emptypb.Empty) (*api.VerifyEventsResponse, error) {
	e.flushHosts(ctx)
	view, reply := e.state.View(), &api.VerifyEventsResponse{}
	for _, row := range chains(view) {
		head := row.Value.(*wire.RecordHead)
		v := &verifier{server: e.Server, Chain: &api.Chain{Host: row.Key}}
		err := v.follow(ctx, fsm.List[*wire.Segment](view, row.Key+"/"))
		switch host := fsm.Get[*api.Host](view, row.Key); {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case err != nil:
			v.Problem = status.Convert(err).Message()
		case v.seq != head.GetSeq() || v.Head != head.GetHash():
			v.Problem = fmt.Sprintf("the stored events end at %d, and are not those that the log's head, at %d, vouches for", v.seq, head.GetSeq())
		case row.Key != serversChain && v.last != wire.RecordClosed && (host == nil || host.GetState() == wire.Down):
			v.gap("after %d: the host is gone, with any events that it had not shipped", v.seq)
		}
		reply.Chains = append(reply.Chains, v.Chain)
	}
	return reply, nil
}

// verifier follows one chain.
type verifier struct {
	*api.Chain
	server *Server
	seq    uint64
	// last is the kind of the last event.
	last string
}

func (v *verifier) gap(format string, a ...any) {
	if len(v.Gaps) < maxGaps {
		v.Gaps = append(v.Gaps, fmt.Sprintf(format, a...))
	}
}

func (v *verifier) follow(ctx context.Context, segments []*wire.Segment) error {
	for _, segment := range segments {
		parts, events, err := v.server.openSegment(ctx, segment)
		if err == nil {
			err = v.follow(ctx, parts)
		}
		for i, data := range events {
			if err == nil {
				err = v.take(data, i == 0 && segment.GetAfterGap())
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (v *verifier) take(data []byte, afterGap bool) error {
	event, err := wire.DecodeEvent(data)
	if err != nil {
		return fmt.Errorf("the event after %d can't be read: %w", v.seq, err)
	}
	switch detail := event.GetDetail().AsMap(); {
	case afterGap && event.GetSeq() > v.seq:
		v.gap("%d to %d: the servers lost them, or never got them", v.seq+1, event.GetSeq()-1)
	case event.GetSeq() != v.seq+1 || event.GetPrevious() != v.Head:
		return fmt.Errorf("event %d does not follow from event %d", event.GetSeq(), v.seq)
	case event.GetKind() == wire.RecordOpened && detail["copy"] == true:
		if v.last != wire.RecordClosed {
			v.gap("after %d: the host went on from a copy of its data folder, without any events that the other copy had not shipped", v.seq)
		}
	case event.GetKind() == wire.RecordOpened && detail["whole"] == false:
		v.gap("after %d: the agent or its host died, with any events that were not yet on its disk or shipped", v.seq)
	case event.GetKind() == wire.RecordDropped:
		v.gap("after %d: the host dropped %v events", v.seq, detail["events"])
	}
	v.seq, v.Head, v.last = event.GetSeq(), wire.EventHash(data), event.GetKind()
	v.Events++
	return nil
}
