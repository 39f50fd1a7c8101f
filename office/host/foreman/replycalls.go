package foreman

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"holdco/internal/rpc"
)

// siblingWait is how long a closing call waits for the other calls of its reply to arrive, since a
// harness may start them all at once.
const siblingWait = 150 * time.Millisecond

// replyCalls follows the calls of the model's present reply, which are those made since its last request
// was admitted. A model writes all of a reply's calls before it sees any result, so a call that closes
// something for good must not run once another has failed.
type replyCalls struct {
	mu sync.Mutex
	// failed is the first tool that failed, or "".
	failed string
	// running has a channel for each call under way that closes nothing. It is closed with the call's answer.
	running []chan struct{}
}

// start notes a call that closes nothing, until end is called.
func (r *replyCalls) start() (end func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	answered := make(chan struct{})
	r.running = append(r.running, answered)
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.running = slices.DeleteFunc(r.running, func(other chan struct{}) bool { return other == answered })
		close(answered)
	}
}

// begin starts a new reply: the model has now seen what failed.
func (r *replyCalls) begin() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failed = ""
}

func (r *replyCalls) fail(tool string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.failed == "" {
		r.failed = cmp.Or(tool, "a call")
	}
}

// awaitFailure returns the tool of a call that has failed, or "", once the calls under way have been answered.
func (r *replyCalls) awaitFailure(ctx context.Context) string {
	rpc.Sleep(ctx, siblingWait)
	r.mu.Lock()
	running := slices.Clone(r.running)
	r.mu.Unlock()
	for _, answered := range running {
		<-answered // Each call has a time limit, and ends with its session.
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.failed
}

// ReportFailure takes the guest's word, which can only hold back that worker's own calls.
func (h *toolHandler) ReportFailure(_ context.Context, tool string) error {
	h.reply.fail(tool)
	return nil
}
