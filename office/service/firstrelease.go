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
	// maxClockSkew is how wrong a host's clock may be before the events of a firm with no id are mistaken for another firm's.
	maxClockSkew    = time.Hour
	maxCachedStarts = 1024
)

// recordStart says where a firm's events begin, among all events under its name. It is for firms founded under the first release,
// which have no id. A worker's host records the firm's founding time, and that assigns the sandbox's events to this firm or to an
// earlier one, whatever the host's clock says.
type recordStart struct {
	founded time.Time
	// By host, lastEarlier is the seq of an earlier firm's last event, and firstOwn is the seq of this firm's first.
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

// findRecordStart reads the events under a firm's name up to its founding. It caches the result once no more can arrive.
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
		if sandbox.earlier && event.GetKind() != record.KindCredential { // The next sandbox's credential events come before the event with its id.
			start.lastEarlier[at.host] = event.GetSeq()
		}
		return nil
	})
}
