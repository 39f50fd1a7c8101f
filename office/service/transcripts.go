package service

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/internal/yamlfile"
	"holdco/office"
	"holdco/office/internal/lists"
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

// page collects one page of a worker's turns or transcript. It skips the items up to the position `after`, and then takes items until it
// has limit of them or maxPageBytes. If more remain, next is the last item's position, to give as the next `after`.
type page[T proto.Message] struct {
	// filter selects the worker's events from the record, and record reads them as turns.
	filter *api.ListEventsRequest
	record *turns.Reader
	// gone says that the worker has left or its firm has ended, so that a turn still running will never finish.
	gone bool

	items       []T
	limit, size int
	after, next uint64
}

type pageRequest interface {
	GetName() string
	GetWorker() string
	GetAfter() uint64
	GetLimit() int32
}

func newPage[T proto.Message](ctx context.Context, s *service, r pageRequest, usual, most int32) (*page[T], error) {
	if r.GetLimit() < 0 || r.GetLimit() > most {
		return nil, status.Errorf(codes.InvalidArgument, "limit is from 1 to %d; pass a page's next as after to get the rest", most)
	}
	f, err := s.openFirm(ctx, s.newView(), r.GetName())
	if err != nil {
		return nil, err
	}
	workers := office.View(f).GetWorkers()
	byID := lists.Find(workers, func(w *api.Worker) bool { return w.GetId() == r.GetWorker() })
	w := cmp.Or(byID, lists.Find(workers, func(w *api.Worker) bool { return strings.EqualFold(w.GetName(), r.GetWorker()) }))
	if w == nil {
		return nil, status.Errorf(codes.NotFound, "%s has no worker %s; `holdco firm show %[1]s` lists them", f.name, yamlfile.Quote(r.GetWorker()))
	}
	return &page[T]{
		filter: &api.ListEventsRequest{Firm: f.name, Sandbox: officerpc.SandboxName(f.name, w.GetId())},
		record: turns.NewReader(w.GetId(), office.Founded(f).AsTime()), gone: office.Ended(f) || w.GetState() == "left",
		after: r.GetAfter(), limit: int(cmp.Or(r.GetLimit(), usual)),
	}, nil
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
	page, err := newPage[*api.Turn](ctx, o.service, r, defaultTurns, maxTurns)
	if err != nil {
		return nil, err
	}
	behind, err := o.engine.ReadEvents(ctx, page.filter, func(event *api.Event) error {
		past, _ := page.record.Read(event)
		return page.add(past.GetIndex(), past)
	})
	if last := page.record.Latest(); err == nil && last != nil {
		if page.gone && last.GetEnding() == turns.Running {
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
	page, err := newPage[*api.TranscriptEntry](ctx, o.service, r, defaultEntries, maxEntries)
	if err != nil {
		return nil, err
	}
	behind, err := o.engine.ReadEvents(ctx, page.filter, func(event *api.Event) error {
		switch past, entry := page.record.Read(event); {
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
	if had := page.record.Latest().GetIndex(); r.GetTurn() > had {
		return nil, status.Errorf(codes.NotFound, "the record has %d turns of this worker's, and so no turn %d; `holdco firm turns` lists them", had, r.GetTurn())
	}
	return &api.Transcript{Entries: page.items, Next: page.next, HostsBehind: behind}, nil
}
