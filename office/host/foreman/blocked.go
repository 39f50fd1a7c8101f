package foreman

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/status"

	"holdco/office/host/internal/plugin"
	"holdco/office/internal/officerpc"
)

const (
	// accessRequestTimeout is how long a refused connection waits for its access request to be filed. A later try files it too.
	accessRequestTimeout = 3 * time.Second
	// maxBlocked is the most blocked connections that one notice to a worker lists.
	maxBlocked = 10
)

// blockedSites holds the office's notice about each blocked connection, until the worker is shown it.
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
