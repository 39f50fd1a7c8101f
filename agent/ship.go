package agent

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/internal/rpc"
	"holdco/internal/wire"
)

const (
	// shipEvery is the least time between two segments of the record, each of which is a row in Raft.
	shipEvery = time.Second
	// lastShipPatience is how long a stopping agent tries to send the end of its record.
	lastShipPatience = 2 * time.Second
)

func (a *Agent) shipRecord() {
	for {
		select {
		case <-a.life.Done():
			return
		case <-a.record.Added():
		}
		for {
			err := a.record.Ship(a.sender(a.life))
			if err == nil {
				break
			}
			if code := status.Code(err); code != codes.Unavailable && code != codes.PermissionDenied && a.life.Err() == nil {
				a.log.Error("the record could not be shipped; it stays on this host", "cause", status.Convert(err).Message())
			}
			if !rpc.Sleep(a.life, 10*retryAfter) {
				return
			}
		}
		rpc.Sleep(a.life, shipEvery)
	}
}

func (a *Agent) sender(ctx context.Context) func([][]byte) error {
	return func(events [][]byte) error {
		_, err := a.servers.AddEvents(ctx, &wire.Events{Events: events})
		return err
	}
}

func (h hostService) Flush(ctx context.Context, _ *emptypb.Empty) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, h.record.Ship(h.sender(ctx))
}

func (a *Agent) closeRecord() error {
	ctx, cancel := context.WithTimeout(context.Background(), lastShipPatience)
	defer cancel()
	return a.record.Close(a.sender(ctx))
}
