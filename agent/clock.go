package agent

import (
	"context"
	"time"

	"holdco/internal/wire"
)

// firstTimeTimeout is how long an agent that starts waits for the cluster's time. Without it, the record's first event
// has the machine's.
const firstTimeTimeout = 500 * time.Millisecond

// learnTime asks for the cluster's time, unless the agent has it. From then on each renewal of the lease brings it.
func (a *Agent) learnTime(ctx context.Context) {
	if !a.clock.IsSet() {
		asked := time.Now()
		reply, _ := a.servers.Renew(ctx, &wire.RenewRequest{}) // With no assignments in force, it gets no lease.
		a.followTime(reply, asked)
	}
}

func (a *Agent) learnTimeAtStart() error {
	ctx, cancel := context.WithTimeout(a.ctx, firstTimeTimeout)
	defer cancel()
	a.learnTime(ctx)
	return nil
}

// followTime does nothing with the reply of a leader of the first release, which tells no time.
func (a *Agent) followTime(reply *wire.Lease, asked time.Time) {
	if told := reply.GetTime(); told != nil {
		a.clock.Follow(told.AsTime(), asked)
	}
}
