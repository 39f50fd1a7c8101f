package foreman

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"holdco/internal/rpc"
	"holdco/internal/wire"
	"holdco/netguard"
	"holdco/office/host/internal/plugin"
	"holdco/office/internal/officerpc"
)

// meter implements netguard.Meter: it asks the servers to admit each of a worker's model requests, and to charge for its
// tokens. While a request is in flight, it keeps the silent harness from being taken for hung.
type meter struct{ *worker }

func (m meter) Admit(ctx context.Context, id string, estimate, outputLimit int64) error {
	m.liveness.wait()
	_, err := m.Office.AdmitModel(ctx, &officerpc.Admission{Sandbox: m.Placement, Id: id, Estimate: estimate, OutputLimit: outputLimit})
	if err == nil {
		m.reply.begin()
		return nil
	}
	m.liveness.done()
	return admissionError(err)
}

// admissionError turns the servers' refusal of a model request into the error that netguard expects.
func admissionError(err error) error {
	switch refusal := status.Convert(err); refusal.Code() {
	case codes.ResourceExhausted:
		return budgetSpent(refusal.Message())
	case codes.Aborted, codes.Unavailable, codes.DeadlineExceeded: // The last two codes clear up once the servers have a leader.
		return netguard.ErrThrottled
	default:
		return errors.New(refusal.Message())
	}
}

func (m meter) Renew(ctx context.Context, id string) error {
	_, err := m.Office.AdmitModel(ctx, &officerpc.Admission{Sandbox: m.Placement, Id: id, Renewal: true})
	return err
}

func (m meter) Settle(ctx context.Context, id string, u netguard.Usage) error {
	defer m.liveness.done()
	s := settlement(m.Placement, id, u)
	s.Verdicts = m.watchers.takeVerdicts(id)
	_, err := m.Office.SettleModel(ctx, s)
	if len(s.Verdicts) > 0 && isPassing(err) {
		go m.settleLate(s)
	}
	return err
}

// lateSettleTimeout is how long the monitors' verdicts are kept for servers that can't be reached.
const lateSettleTimeout = time.Hour

// settleLate keeps sending a settlement. An estimate can stand in for its tokens, but nothing can for its verdicts.
func (m meter) settleLate(s *officerpc.Settlement) {
	ctx, cancel := context.WithTimeout(context.Background(), lateSettleTimeout)
	defer cancel()
	err := rpc.Retry(ctx, lateSettleTimeout, func() error {
		_, err := m.Office.SettleModel(ctx, s)
		return err
	})
	if err != nil {
		m.Log.Warn("the monitors' verdicts on a reply are only in the record", "id", s.GetId(), "cause", status.Convert(err).Message())
	}
}

func settlement(sandbox *wire.Placement, id string, u netguard.Usage) *officerpc.Settlement {
	return &officerpc.Settlement{Sandbox: sandbox, Id: id, Input: u.Input, CacheWrite: u.CacheWrite,
		CacheRead: u.CacheRead, Output: u.Output, Estimated: u.Estimated, Status: int32(u.Status), Failure: plugin.UTF8(u.Failure), Kind: u.Kind,
		Throttled: u.Throttled, RetryAfter: durationpb.New(u.RetryAfter), LastLine: plugin.UTF8(u.LastLine), Empty: u.Empty, Blank: u.Blank}
}

// budgetSpent wraps netguard.ErrBudgetSpent, with the office's message as its text.
type budgetSpent string

func (e budgetSpent) Error() string { return string(e) }
func (budgetSpent) Unwrap() error   { return netguard.ErrBudgetSpent }

const (
	// accessRequestTimeout is how long a blocked connection is held open while the foreman files a request for access on the
	// worker's behalf. If the time runs out, the request is filed when the worker next tries to connect.
	accessRequestTimeout = 3 * time.Second
	// maxBlocked is the most blocked connections that one notice to a worker lists.
	maxBlocked = 10
)

// blockedSites holds the office's notice about each blocked connection, until the notice is shown to the worker.
type blockedSites struct {
	mu    sync.Mutex
	lines []string
}

func (b *blockedSites) add(line string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if line != "" && len(b.lines) < maxBlocked && !slices.Contains(b.lines, line) {
		b.lines = append(b.lines, line)
	}
}

func (b *blockedSites) take() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	lines := b.lines
	b.lines = nil
	return strings.Join(lines, "\n")
}

// requestAccess files an access request for a connection that netguard is about to refuse.
func (w *worker) requestAccess(host string, port int) {
	ctx, cancel := context.WithTimeout(context.Background(), accessRequestTimeout)
	defer cancel()
	answer, err := w.Office.AskNet(ctx, &officerpc.Question{Sandbox: w.Placement, Host: plugin.UTF8(host), Port: int32(port)})
	if err != nil {
		w.Log.Debug("a request for access was not filed", "cause", status.Convert(err).Message())
	}
	w.blocked.add(answer.GetText())
}

func (h *toolHandler) Blocked(context.Context) (string, error) { return h.blocked.take(), nil }
