package service

import (
	"cmp"
	"context"
	"crypto/rand"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/wire"
	"holdco/office/internal/events"
	"holdco/office/internal/officerpc"
	"holdco/record"
	"holdco/server"
)

// This file keeps a firm apart from earlier and later firms of the same name. A firm's sandboxes and events carry its id, and its
// tokens are revoked when it is deleted. A firm that has no id is told apart by its recordStart.

// id returns the firm's unique id. It is empty for a firm that was founded while a server ran the first release.
func (f firm) id() string { return f.head().GetId() }

func newFirmID(view *fsm.View) string {
	if server.Level(view) == 0 {
		return ""
	}
	return strings.ToLower(rand.Text()[:16])
}

// owns reports whether a sandbox is this firm's, and not left from a deleted firm of the same name.
func (f firm) owns(sandbox *wire.Sandbox) bool { return sandbox.GetInfo().GetFirmId() == f.id() }

// FirmEvents returns a function that reports whether an event belongs to the firm that now has the name, or nil if no firm has it.
func (s *service) FirmEvents(ctx context.Context, view *fsm.View, name string) (server.EventTest, error) {
	f, err := s.locateFirm(ctx, view, name)
	if err != nil || f.head() == nil {
		return nil, err
	}
	if id := f.id(); id != "" {
		return func(event *api.Event) bool { return event.GetFirmId() == id }, nil
	}
	start, err := s.findRecordStart(ctx, f)
	if err != nil {
		return nil, err
	}
	return start.includes, nil
}

// runTokenCleanup revokes the tokens of deleted firms, since a leader that runs the first release deletes a firm without
// revoking them. It runs when this server becomes leader, and once more when all servers have been upgraded.
func (s *service) runTokenCleanup(ctx context.Context) {
	s.runLoop(ctx, 10*time.Second, func(view *fsm.View) (bool, error) {
		allUpgraded := server.Level(view) > 0
		return allUpgraded, s.engine.Update(ctx, func(tx *fsm.Tx) error { return s.revokeStaleTokens(ctx, tx) })
	}, "the tokens of deleted firms could not be looked for; trying again")
}

func (s *service) revokeStaleTokens(ctx context.Context, tx *fsm.Tx) (err error) {
	for _, row := range tx.Rows(proto.MessageName(&wire.Token{}), "") {
		token := proto.CloneOf(row.Value.(*wire.Token))
		if token.GetFirm() == "" || token.GetEndsWithFirm() || token.GetRevoked() {
			continue
		}
		if token.Revoked, err = s.mayBeForDeletedFirm(ctx, tx.View, token); err != nil {
			return err
		}
		token.EndsWithFirm = server.Level(tx.View) > 0
		if !proto.Equal(token, row.Value) {
			tx.Put(row.Key, "", token)
		}
	}
	return nil
}

// mayBeForDeletedFirm reports whether a token may have been made for a deleted firm: the record has events of a deleted firm of
// that name, and the token is older than the firm that has the name now, if there is one.
func (s *service) mayBeForDeletedFirm(ctx context.Context, view *fsm.View, token *wire.Token) (bool, error) {
	f, err := s.locateFirm(ctx, view, token.GetFirm())
	if err != nil || f.head() != nil && token.GetCreatedAt().AsTime().After(f.summary().GetFoundedAt().AsTime()) {
		return false, err
	}
	own, err := s.FirmEvents(ctx, view, f.name)
	if err != nil {
		return false, err
	}
	earlier := false
	err = s.engine.ReadStoredEvents(ctx, &api.ListEventsRequest{Firm: f.name, WithDeleted: true}, func(event *api.Event) error {
		earlier = earlier || event.GetFirmId() == "" && (own == nil || !own(event))
		return nil
	})
	return earlier, err
}

const (
	// maxClockSkew is how wrong a host's clock may be before the events of a firm with no id are mistaken for another firm's events.
	maxClockSkew    = time.Hour
	maxCachedStarts = 1024
)

// recordStart tells a firm's events from those of deleted firms of the same name, for a firm that has no id because the first
// release founded it. Timestamps alone won't do, since a host's clock may be wrong. But for each worker's sandbox, the host
// records the firm's founding time, which shows which firm that sandbox's events belong to.
type recordStart struct {
	founded time.Time
	// These hold, by host, the sequence numbers of a deleted firm's last event and of this firm's first event.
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

// findRecordStart returns the recordStart of a firm with no id. For a new firm, events that affect the result may still arrive, so the
// result is cached only once the firm is 2*maxClockSkew old.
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
		if event.GetImportedFrom() != "" {
			return nil
		}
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
		// Skip credential events: a new sandbox writes them before the event that gives its id, so they may belong to the next firm.
		if sandbox.earlier && event.GetKind() != record.KindCredential {
			start.lastEarlier[at.host] = event.GetSeq()
		}
		return nil
	})
}

// deleteOperatorRules drafts the deletion of the rules that operators added to deleted firms' sandboxes, so no later firm inherits them.
func deleteOperatorRules(tx *fsm.Tx, deleted func(firm string) bool) {
	server.DeleteSandboxRules(tx, func(sandbox string) bool {
		name, localName := officerpc.SplitName(sandbox)
		return localName != "" && deleted(name)
	})
}
