package service

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/internal/yamlfile"
	"holdco/office"
	"holdco/office/internal/officerpc"
	"holdco/office/internal/turns"
)

const (
	defaultTurns, maxTurns     = 100, 1000
	defaultEntries, maxEntries = 1000, 10_000
	maxPageBytes               = 4 << 20
)

// errPageDone stops the reading of the record once a page is full.
var errPageDone = errors.New("the page is done")

// workerRecord selects one worker's events from the record, and reads them as turns.
type workerRecord struct {
	*turns.Reader
	filter *api.ListEventsRequest
	// gone is whether the worker will never end another turn.
	gone bool
}

func (s *service) findRecord(ctx context.Context, name, worker string) (workerRecord, error) {
	f, err := s.openFirm(ctx, s.newView(), name)
	if err != nil {
		return workerRecord{}, err
	}
	workers := office.View(f).GetWorkers()
	i := slices.IndexFunc(workers, func(w *api.Worker) bool { return w.GetId() == worker })
	if i < 0 {
		i = slices.IndexFunc(workers, func(w *api.Worker) bool { return strings.EqualFold(w.GetName(), worker) })
	}
	if i < 0 {
		return workerRecord{}, status.Errorf(codes.NotFound, "%s has no worker %s; `holdco firm show %[1]s` lists them", name, yamlfile.Quote(worker))
	}
	w, founded := workers[i], office.Founded(f).AsTime()
	return workerRecord{
		Reader: turns.NewReader(w.GetId(), founded), gone: office.Ended(f) || w.GetState() == "left",
		filter: &api.ListEventsRequest{Firm: name, Sandbox: officerpc.SandboxName(name, w.GetId())},
	}, nil
}

// page collects the items whose positions are above after, up to a limit on their number and on their bytes.
type page[T proto.Message] struct {
	items       []T
	limit, size int
	after, next uint64
}

func newPage[T proto.Message](after uint64, limit, usual, most int32) (*page[T], error) {
	if limit < 0 || limit > most {
		return nil, status.Errorf(codes.InvalidArgument, "limit is from 1 to %d; pass a page's next as after to get the rest", most)
	}
	return &page[T]{after: after, limit: int(cmp.Or(limit, usual))}, nil
}

func (p *page[T]) add(position uint64, item T) error {
	switch {
	case position <= p.after:
	case len(p.items) == p.limit || p.size >= maxPageBytes:
		p.next = p.after
		return errPageDone
	default:
		p.items, p.size, p.after = append(p.items, item), p.size+proto.Size(item), position
	}
	return nil
}

func (o officeAPI) ListTurns(ctx context.Context, r *api.ListTurnsRequest) (*api.ListTurnsResponse, error) {
	page, err := newPage[*api.Turn](r.GetAfter(), r.GetLimit(), defaultTurns, maxTurns)
	if err != nil {
		return nil, err
	}
	record, err := o.findRecord(ctx, r.GetName(), r.GetWorker())
	if err != nil {
		return nil, err
	}
	behind, err := o.engine.ReadEvents(ctx, record.filter, func(event *api.Event) error {
		past, _ := record.Read(event)
		return page.add(past.GetIndex(), past)
	})
	if last := record.Latest(); err == nil && last != nil {
		if record.gone && last.GetEnding() == turns.Running {
			last.Ending = turns.Interrupted
		}
		err = page.add(last.GetIndex(), last)
	}
	if err != nil && !errors.Is(err, errPageDone) {
		return nil, err
	}
	return &api.ListTurnsResponse{Turns: page.items, Next: page.next, HostsBehind: behind}, nil
}

func (o officeAPI) GetTranscript(ctx context.Context, r *api.GetTranscriptRequest) (*api.Transcript, error) {
	page, err := newPage[*api.TranscriptEntry](r.GetAfter(), r.GetLimit(), defaultEntries, maxEntries)
	if err != nil {
		return nil, err
	}
	record, err := o.findRecord(ctx, r.GetName(), r.GetWorker())
	if err != nil {
		return nil, err
	}
	behind, err := o.engine.ReadEvents(ctx, record.filter, func(event *api.Event) error {
		switch past, entry := record.Read(event); {
		case r.GetTurn() != 0 && past.GetIndex() == r.GetTurn():
			return errPageDone
		case r.GetTurn() == 0 || entry.GetTurn() == r.GetTurn():
			return page.add(entry.GetSeq(), entry)
		}
		return nil
	})
	if err != nil && !errors.Is(err, errPageDone) {
		return nil, err
	}
	if had := record.Latest().GetIndex(); r.GetTurn() > had {
		return nil, status.Errorf(codes.NotFound, "the record has %d turns of this worker's, and so no turn %d; `holdco firm turns` lists them", had, r.GetTurn())
	}
	return &api.Transcript{Entries: page.items, Next: page.next, HostsBehind: behind}, nil
}
