package service

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/office/internal/events"
	"holdco/record"
)

const (
	// maxClockSkew is how far a host's clock may be off before the events of a firm with no id are mistaken for another's.
	maxClockSkew    = time.Hour
	maxCachedStarts = 1024
)

// recordStart is where the events of a firm with no id begin, among those of its name. A worker's host writes down when
// the firm was founded, which marks that sandbox's events as this firm's or an earlier one's whatever the host's clock says.
type recordStart struct {
	founded time.Time
	// lastEarlier and firstOwn are the seqs of such events, by host.
	lastEarlier, firstOwn map[string]uint64
}

func (r *recordStart) includes(event *api.Event) bool {
	host, seq := event.GetHost(), event.GetSeq()
	first, known := r.firstOwn[host]
	switch {
	case event.GetFirmId() != "":
		return false
	case len(r.lastEarlier) == 0, known && seq >= first:
		return true
	}
	return seq > r.lastEarlier[host] && !event.GetTime().AsTime().Before(r.founded)
}

// findRecordStart reads the record of a firm's name up to its founding. That is kept once no more can be added to it.
func (s *service) findRecordStart(ctx context.Context, f firm) (*recordStart, error) {
	founded := f.summary().GetFoundedAt().AsTime()
	if s.engine.Now().Sub(founded) < 2*maxClockSkew {
		return s.readRecordStart(ctx, f.name, founded)
	}
	return s.recordStartCache.get(f.name+" "+founded.String(), func() (*recordStart, error) { return s.readRecordStart(ctx, f.name, founded) })
}

func (s *service) readRecordStart(ctx context.Context, name string, founded time.Time) (*recordStart, error) {
	type location struct{ host, sandbox string }
	type instance struct {
		id      string
		first   uint64
		earlier bool
	}
	start := &recordStart{founded: founded, lastEarlier: map[string]uint64{}, firstOwn: map[string]uint64{}}
	instances := map[location]*instance{}
	filter := &api.ListEventsRequest{Firm: name, WithDeleted: true, Until: timestamppb.New(founded.Add(maxClockSkew))}
	return start, s.engine.ReadStoredEvents(ctx, filter, func(event *api.Event) error {
		at := location{event.GetHost(), event.GetSandbox()}
		sandbox := instances[at]
		id := ""
		if event.GetKind() == record.KindSandbox {
			id = record.Read[record.SandboxState](event).ID
		}
		if sandbox == nil || id != "" && sandbox.id != "" && id != sandbox.id {
			sandbox = &instance{first: event.GetSeq()}
		}
		instances[at], sandbox.id = sandbox, cmp.Or(id, sandbox.id)
		if event.GetKind() == events.KindWorker {
			recorded, err := time.Parse(time.RFC3339Nano, record.Read[events.Worker](event).Founded)
			sandbox.earlier = err == nil && !recorded.Equal(founded)
			if _, known := start.firstOwn[at.host]; !known && !sandbox.earlier {
				start.firstOwn[at.host] = sandbox.first
			}
		}
		if sandbox.earlier && event.GetKind() != record.KindCredential { // The next sandbox's come before the event that has its id.
			start.lastEarlier[at.host] = event.GetSeq()
		}
		return nil
	})
}
