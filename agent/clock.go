package agent

import (
	"context"
	"time"

	"holdco/internal/wire"
)

// firstTimeTimeout is how long a starting agent waits for the cluster's time. After that, its first events get the
// machine's time.
const firstTimeTimeout = 500 * time.Millisecond

// learnTime asks for the cluster's time, unless the agent already has it. Each renewal of the lease then updates it.
func (a *Agent) learnTime(ctx context.Context) {
	if !a.clock.IsSet() {
		asked := time.Now()
		reply, _ := a.servers.Renew(ctx, &wire.RenewRequest{}) // An empty request is granted no lease.
		a.followTime(reply, asked)
	}
}

func (a *Agent) learnTimeAtStart() error {
	ctx, cancel := context.WithTimeout(a.ctx, firstTimeTimeout)
	defer cancel()
	a.learnTime(ctx)
	return nil
}

// followTime sets the agent's clock from a reply. A leader of the first release sends no time, and then nothing changes.
func (a *Agent) followTime(reply *wire.Lease, asked time.Time) {
	if told := reply.GetTime(); told != nil {
		a.clock.Follow(told.AsTime(), asked)
	}
}
