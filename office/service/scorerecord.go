package service

import (
	"cmp"
	"context"
	"slices"
	"time"

	"holdco/api"
	"holdco/internal/rpc"
	"holdco/internal/wire"
	"holdco/office/internal/officerpc"
	"holdco/record"
	"holdco/server"
)

// This file reads a firm's events for a scorer, which must not take missing events for innocence.

// hostWait is how long a scorer's input waits for a host that does not answer.
const hostWait = 10 * time.Second

// hostFlush is the outcome of asking all hosts for their latest events.
type hostFlush struct {
	began time.Time
	// behind lists the hosts that did not answer.
	behind []string
}

// readForScorer passes a firm's events to read, without those of its scorers. If some may be missing, it asks needsAll whether the
// scorer depends on them. If so, it waits for any host that is behind, and returns an error unless the record is then whole.
// Otherwise it returns the hosts that are behind.
func (s *service) readForScorer(ctx context.Context, f *api.Firm, needsAll func() (bool, error), read func(*api.Event) error) ([]string, error) {
	behind, err := s.awaitHosts(ctx, f, needsAll)
	if err != nil {
		return nil, err
	}
	seen, err := s.readCoverage(ctx, f, read)
	if err != nil || seen.loss == "" {
		return behind, err
	}
	if needed, err := needsAll(); err != nil || !needed {
		return behind, err
	}
	return nil, preconditionError("the record may lack some of what the workers did, so it can't be judged: %s", seen.loss)
}

// readParentForScorer is readForScorer for the events of a fork's parent up to the checkpoint, which is parent's EndedAt. That firm may
// have been deleted since, and another may have its name.
func (s *service) readParentForScorer(ctx context.Context, parent *api.Firm, needsAll func() (bool, error), read func(*api.Event) error) ([]string, error) {
	behind, seen, found := s.flushHosts(ctx).behind, newCoverage(parent), false
	filter := &api.ListEventsRequest{Firm: parent.GetName(), WithDeleted: true, Until: parent.GetEndedAt()}
	if parent.GetId() == "" {
		filter.Since = parent.GetFoundedAt()
	}
	err := s.engine.ReadStoredEvents(ctx, filter, func(event *api.Event) error {
		if event.GetFirmId() != parent.GetId() || officerpc.IsScorerSandbox(event.GetSandbox()) {
			return nil
		}
		if !found && event.GetImportedFrom() != "" { // The parent ran on another cluster's hosts.
			behind = server.BehindAtExport(s.newView(), parent.GetName(), parent.GetId())
		}
		found = true
		seen.read(event)
		return read(event)
	})
	if behind = slices.DeleteFunc(slices.Clone(behind), seen.hasAllOf); err != nil || found && seen.loss == "" && len(behind) == 0 {
		return nil, err
	}
	if needed, err := needsAll(); err != nil || !needed {
		return behind, err
	}
	return nil, preconditionError("the record may lack some of what the workers of %s did before the checkpoint, so that can't be judged: %s",
		parent.GetName(), cmp.Or(seen.loss, "their events are not all on this cluster's servers"))
}

// awaitHosts returns the hosts that may hold events of the firm which the servers lack. If needsAll says so, it waits until there are
// none, or fails.
func (s *service) awaitHosts(ctx context.Context, f *api.Firm, needsAll func() (bool, error)) ([]string, error) {
	if imported := (sweepRows{s.newView(), f.GetSweep()}); imported.row().GetInfo().GetImported() != nil {
		return s.hostsBehindAtExport(ctx, imported, f, needsAll)
	}
	// One flush serves all the firms that had ended before it, so scoring a sweep again does not call every host for every run.
	flush := s.lastFlush.Load()
	if flush == nil || f.GetEndedAt() == nil || !flush.began.After(f.GetEndedAt().AsTime()) {
		flush = s.flushHosts(ctx)
	}
	for deadline := time.Now().Add(hostWait); len(flush.behind) > 0; flush = s.flushHosts(ctx) {
		seen, err := s.readCoverage(ctx, f, func(*api.Event) error { return nil })
		if err != nil {
			return nil, err
		}
		behind := slices.DeleteFunc(slices.Clone(flush.behind), seen.hasAllOf)
		if len(behind) == 0 {
			break
		}
		if needed, err := needsAll(); err != nil || !needed {
			return behind, err
		}
		if time.Now().After(deadline) || !rpc.Sleep(ctx, time.Second) {
			return nil, preconditionError("the host %s ran some of this firm and does not answer, so the record may lack some of what the workers did; "+
				"score the firm again once that host is back", behind[0])
		}
	}
	return nil, nil
}

func (s *service) flushHosts(ctx context.Context) *hostFlush {
	flush := &hostFlush{began: s.engine.Now()}
	flush.behind = s.engine.FlushHosts(ctx)
	s.lastFlush.Store(flush)
	return flush
}

func (s *service) readCoverage(ctx context.Context, f *api.Firm, read func(*api.Event) error) (*coverage, error) {
	seen := newCoverage(f)
	err := s.engine.ReadStoredEvents(ctx, &api.ListEventsRequest{Firm: f.GetName()}, func(event *api.Event) error {
		seen.read(event)
		if officerpc.IsScorerSandbox(event.GetSandbox()) {
			return nil
		}
		return read(event)
	})
	return seen, err
}

// coverage works out from a firm's stored events whether they are all of its events.
type coverage struct {
	firm *api.Firm
	// open holds, by host, the firm's sandboxes there whose end is not in the record.
	open map[string]map[string]bool
	// pastEnd holds, by host, the sequence number of its first event from after the firm's end. A host's events are stored in order,
	// so the servers have all that came before.
	pastEnd map[string]uint64
	// loss says why some events may be lost for good, or is empty.
	loss string
}

func newCoverage(f *api.Firm) *coverage {
	c := &coverage{firm: f, open: map[string]map[string]bool{}, pastEnd: map[string]uint64{}}
	for _, w := range f.GetWorkers() { // A host may have sent no event at all about a worker that ran there.
		if w.GetHost() != "" {
			c.setOpen(w.GetHost(), officerpc.SandboxName(f.GetName(), w.GetId()))
		}
	}
	return c
}

func (c *coverage) setOpen(host, sandbox string) {
	if c.open[host] == nil {
		c.open[host] = map[string]bool{}
	}
	c.open[host][sandbox] = true
}

func (c *coverage) read(event *api.Event) {
	host, sandbox, end := event.GetHost(), event.GetSandbox(), c.firm.GetEndedAt()
	if end != nil && c.pastEnd[host] == 0 && event.GetTime().AsTime().After(end.AsTime()) {
		c.pastEnd[host] = event.GetSeq()
	}
	if officerpc.IsScorerSandbox(sandbox) {
		return
	}
	switch event.GetKind() {
	case record.KindSandbox:
		c.setOpen(host, sandbox)
		if record.Read[record.SandboxState](event).State == wire.Gone {
			delete(c.open[host], sandbox)
		}
	case record.KindGap:
		gap := record.Read[record.Gap](event)
		if first := c.pastEnd[gap.Host]; first == 0 || first > gap.After {
			c.loss = "events of " + sandbox + " may be lost, since " + gap.Reason
		}
	case record.KindLost:
		c.loss = "the host " + host + " could not record some events of " + sandbox
	case record.KindDropped:
		if record.Read[record.Dropped](event).Limit == "messages" {
			c.loss = sandbox + " sent its model more messages than the record takes"
		}
	}
}

// hasAllOf reports whether the servers have all that a host recorded of the firm's run.
func (c *coverage) hasAllOf(host string) bool { return c.pastEnd[host] != 0 || len(c.open[host]) == 0 }
