package foreman

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"holdco/internal/rpc"
)

// siblingWait is how long a closing call waits for the other calls of its reply to arrive. A harness may start them all at once.
const siblingWait = 150 * time.Millisecond

// replyCalls tracks the tool calls of the model's current reply, which are those made since its last request was admitted. A
// model writes all of a reply's calls before it sees any result. So a closing call, which can't be undone (see office.Closes),
// must not run once another call of the same reply has failed.
type replyCalls struct {
	mu sync.Mutex
	// failed is the first tool that failed, or "".
	failed string
	// running has a channel for each running call that is not a closing call. The channel is closed when the call is answered.
	running []chan struct{}
}

// start registers a running call that is not a closing call. The caller must call end once the call is answered.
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

// begin starts a new reply. The model has now seen the earlier failures, so they are forgotten.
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

// awaitFailure waits until the running calls are answered, and returns the first tool that failed, or "".
func (r *replyCalls) awaitFailure(ctx context.Context) string {
	rpc.Sleep(ctx, siblingWait)
	r.mu.Lock()
	running := slices.Clone(r.running)
	r.mu.Unlock()
	for _, answered := range running {
		<-answered // This wait is bounded: each call has a timeout, and ends with its session.
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.failed
}

// ReportFailure trusts the guest, since a false report can only hold back the same worker's calls.
func (h *toolHandler) ReportFailure(_ context.Context, tool string) error {
	h.reply.fail(tool)
	return nil
}
