package remote

import (
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/internal/rpc"
)

// maxSkew is how far a machine's clock may be from the cluster's time before the user is warned.
const maxSkew = 5 * time.Second

// SkewFix is the advice for a WrongClock.
const SkewFix = "have NTP set it. Holdco goes by the cluster's time meanwhile, which drifts toward the servers' clocks by 86 s a day"

// WrongClock is a machine whose clock is far from the cluster's time. Skew reads like "7s behind the cluster's time".
type WrongClock struct{ Machine, Skew string }

// Status returns the cluster's status, and the machines whose clocks are wrong, which may include this machine.
func Status(ctx context.Context, client *api.Client) (*api.Status, []WrongClock, error) {
	asked := time.Now()
	status, err := client.GetStatus(ctx, &emptypb.Empty{})
	// During an upgrade, a server of the first release may answer, and its status leaves out which release each node runs. So ask
	// again a few times, in the hope of reaching an upgraded server.
	hasRelease := func(s *api.Server) bool { return s.GetRelease() != "" }
	for tries := 1; err == nil && tries < rpc.EveryServer && !slices.ContainsFunc(status.GetServers(), hasRelease) && rpc.Sleep(ctx, 20*time.Millisecond); tries++ {
		asked = time.Now()
		status, err = client.GetStatus(ctx, &emptypb.Empty{})
	}
	var wrong []WrongClock
	check := func(machine string, ahead time.Duration) {
		side := "ahead of"
		if ahead < 0 {
			side = "behind"
		}
		if ahead.Abs() > maxSkew {
			wrong = append(wrong, WrongClock{machine, fmt.Sprintf("%s %s the cluster's time", ahead.Abs().Round(time.Second), side)})
		}
	}
	for _, s := range status.GetServers() {
		check("server "+s.GetName(), s.GetClockOffset().AsDuration())
	}
	for _, host := range status.GetHosts() {
		check("host "+host.GetName(), host.GetClockOffset().AsDuration())
	}
	if status.GetTime() != nil {
		check("this machine", rpc.ClockAhead(status.GetTime().AsTime(), asked))
	}
	return status, wrong, err
}

// RefusedCopyText explains that a second agent runs from a copy of the host's data folder, and gives the fix.
func RefusedCopyText(host *api.Host) string {
	return "another copy of its data folder runs at " + host.RefusedCopy + ", and is refused; if that machine is a clone, join it with a --name and an empty --data-dir of its own"
}
