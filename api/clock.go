package api

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/internal/rpc"
)

// ClockOffset returns a lower bound on how far this machine's clock is ahead of the cluster's time. It works with any token. It
// returns 0 if the cluster does not answer, or runs the first release.
func (c *Client) ClockOffset(ctx context.Context) time.Duration {
	var header metadata.MD
	asked := time.Now()
	if _, err := c.GetCaller(ctx, &emptypb.Empty{}, grpc.Header(&header)); err != nil || len(header.Get(rpc.TimeKey)) == 0 {
		return 0
	}
	told, err := time.Parse(time.RFC3339Nano, header.Get(rpc.TimeKey)[0])
	if err != nil {
		return 0
	}
	return rpc.ClockAhead(told, asked)
}
