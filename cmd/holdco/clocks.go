package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/internal/rpc"
)

// maxSkew is how far a machine's clock may be from the cluster's time without a word.
const maxSkew = 5 * time.Second

const skewFix = "have NTP set it. Holdco goes by the cluster's time meanwhile, which drifts toward the servers' clocks by 86 s a day"

// getStatus also returns how far this machine's clock is ahead of the cluster's time, at the least.
func getStatus(ctx context.Context, client *api.Client) (*api.Status, time.Duration, error) {
	asked := time.Now()
	status, err := client.GetStatus(ctx, &emptypb.Empty{})
	// A server of the first release tells no release, so the others are asked too.
	tells := func(s *api.Server) bool { return s.GetRelease() != "" }
	for tries := 1; err == nil && tries < rpc.EveryServer && !slices.ContainsFunc(status.GetServers(), tells) && rpc.Sleep(ctx, 20*time.Millisecond); tries++ {
		asked = time.Now()
		status, err = client.GetStatus(ctx, &emptypb.Empty{})
	}
	if status.GetTime() == nil {
		return status, 0, err
	}
	return status, rpc.ClockAhead(status.GetTime().AsTime(), asked), err
}

// wrongClock is a machine whose clock is far from the cluster's time.
type wrongClock struct {
	machine string
	offset  time.Duration
}

func (c wrongClock) String() string {
	side := "ahead of"
	if c.offset < 0 {
		side = "behind"
	}
	return fmt.Sprintf("%s %s the cluster's time", c.offset.Abs().Round(time.Second), side)
}

func wrongClocks(status *api.Status, own time.Duration) (wrong []wrongClock) {
	check := func(machine string, offset *durationpb.Duration) {
		if offset.AsDuration().Abs() > maxSkew {
			wrong = append(wrong, wrongClock{machine, offset.AsDuration()})
		}
	}
	for _, s := range status.GetServers() {
		check("server "+s.GetName(), s.GetClockOffset())
	}
	for _, host := range status.GetHosts() {
		check("host "+host.GetName(), host.GetClockOffset())
	}
	check("this machine", durationpb.New(own))
	return wrong
}
