package agent

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/internal/diskroom"
	"holdco/internal/rpc"
	"holdco/internal/wire"
)

const (
	// shipInterval is the least time between two uploads of the record, since each adds a row to the Raft state.
	shipInterval = time.Second
	// finalShipTimeout is how long a stopping agent tries to send the end of its record.
	finalShipTimeout = 2 * time.Second
)

func (a *Agent) shipRecord() {
	for {
		select {
		case <-a.ctx.Done():
			return
		case <-a.record.Added():
		}
		for err := a.ship(a.ctx); err != nil; err = a.ship(a.ctx) {
			toldElsewhere := diskroom.Full(err) || slices.Contains([]codes.Code{codes.Unavailable, codes.PermissionDenied, codes.AlreadyExists}, status.Code(err))
			if !toldElsewhere && a.ctx.Err() == nil {
				a.log.Error("the record could not be shipped; it stays on this host", "cause", status.Convert(err).Message())
			}
			if !rpc.Sleep(a.ctx, 2*retryInterval) {
				return
			}
		}
		rpc.Sleep(a.ctx, shipInterval)
	}
}

// ship sends the servers the events that they lack. If the data folder was restored from an old copy, the servers may already hold
// other events with the same sequence numbers. ship then renumbers the local events to follow the servers' last one.
func (a *Agent) ship(ctx context.Context) error {
	a.shipping.Lock()
	defer a.shipping.Unlock()
	err := a.record.Ship(a.sender(ctx))
	for _, detail := range status.Convert(err).Details() {
		if fork, ok := detail.(*wire.RecordFork); ok {
			a.log.Warn("this data folder is a copy, and older than the host's record, which now goes on from its end", "record_ends_at", fork.GetHead().GetSeq())
			if err := a.record.Rechain(fork); err != nil {
				return err
			}
			return a.record.Ship(a.sender(ctx))
		}
	}
	return err
}

func (a *Agent) sender(ctx context.Context) func([][]byte) error {
	return func(events [][]byte) error {
		_, err := a.servers.AddEvents(ctx, &wire.Events{Events: events})
		return err
	}
}

func (h hostService) Flush(ctx context.Context, _ *emptypb.Empty) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, h.ship(ctx)
}

// leave closes the record, and tells the servers that this agent has stopped. The next agent in this folder then gets a lease at
// once, even after a reboot or a move. If the call fails, the next agent waits for the old lease to end. Call lease.stop first.
func (a *Agent) leave() error {
	ctx, cancel := context.WithTimeout(context.Background(), finalShipTimeout)
	defer cancel()
	err := a.record.Close(a.sender(ctx))
	a.config.Folder.LastRun = a.runID
	if a.config.Folder.Save() == nil {
		_, _ = a.servers.Leave(ctx, &emptypb.Empty{})
	}
	return err
}
