package record

import (
	"context"
	"fmt"
	"math"

	"google.golang.org/grpc/status"

	"holdco/api"
	"holdco/internal/wire"
)

// maxGaps bounds the gaps that Verify lists for one chain.
const maxGaps = 1000

// Verify reads a host's whole stored chain, and checks every link and that the chain ends at head. The result names the first
// problem, and lists the places where events may be missing. hostGone is whether the host is down or has been removed.
func Verify(ctx context.Context, open OpenFunc, segments []*wire.Segment, host string, head *wire.RecordHead, hostGone bool) *api.Chain {
	v := &verifier{result: &api.Chain{Host: host}}
	reader := NewReader(open, segments, 0, math.MaxUint64, Filter{})
	for reader.err == nil && reader.advance(ctx) {
		reader.err = v.check(reader.encoded, reader.afterGap)
	}
	switch {
	case reader.err != nil:
		v.result.Problem = status.Convert(reader.err).Message()
	case v.chain != ChainAt(head):
		v.result.Problem = fmt.Sprintf("the stored events end at %d, and are not those that the log's head, at %d, vouches for", v.chain.Seq, head.GetSeq())
	case hostGone && !v.closed:
		v.addGap("after %d: the host is gone, with any events that it had not shipped", v.chain.Seq)
	}
	v.result.Head = v.chain.Hash
	return v.result
}

type verifier struct {
	result *api.Chain
	chain  Chain
	// closed is whether the last event was of KindClosed.
	closed bool
}

func (v *verifier) addGap(format string, a ...any) {
	if len(v.result.Gaps) < maxGaps {
		v.result.Gaps = append(v.result.Gaps, fmt.Sprintf(format, a...))
	}
}

// check verifies the chain's next event, and notes any gap before it.
func (v *verifier) check(encoded []byte, afterGap bool) error {
	previous := v.chain.Seq
	event, err := decode(encoded)
	if err != nil {
		return fmt.Errorf("the event after %d can't be read: %w", previous, err)
	}
	if !v.chain.accept(event, encoded, afterGap) {
		return fmt.Errorf("event %d does not follow from event %d", event.GetSeq(), previous)
	}
	switch {
	case afterGap:
		v.addGap("%d to %d: the servers lost them, or never got them", previous+1, event.GetSeq()-1)
	case event.GetKind() == KindOpened:
		if opened := Read[Opened](event); opened.Copy && !v.closed {
			v.addGap("after %d: the host went on from a copy of its data folder, without any events that the other copy had not shipped", previous)
		} else if !opened.Copy && !opened.Whole {
			v.addGap("after %d: the agent or its host died, with any events that were not yet on its disk or shipped", previous)
		}
	case event.GetKind() == KindLost:
		v.addGap("after %d: the host dropped %d events", previous, Read[Lost](event).Events)
	}
	v.closed = event.GetKind() == KindClosed
	v.result.Events++
	return nil
}
