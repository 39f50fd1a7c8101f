package service

import (
	"context"
	"crypto/rand"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/wire"
	"holdco/server"
)

// This file keeps a firm apart from earlier and later firms of the same name. A firm's sandboxes and events carry its id, and its
// tokens are revoked when it is deleted. firstrelease.go handles the firms that have no id.

// id is empty for a firm that was founded while a server ran the first release.
func (f firm) id() string { return f.head().GetId() }

func newFirmID(view *fsm.View) string {
	if server.Level(view) == 0 {
		return ""
	}
	return strings.ToLower(rand.Text()[:16])
}

// owns reports whether a sandbox is this firm's, and not left from a deleted firm of the same name.
func (f firm) owns(sandbox *wire.Sandbox) bool { return sandbox.GetInfo().GetFirmId() == f.id() }

// FirmEvents returns a test for the events of the firm that now has the name. The test is nil if there is no such firm.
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

// runTokenCleanup revokes the tokens of deleted firms, which a leader of the first release left valid. It runs at the start of a
// leader's term, and for the last time when all servers have been upgraded.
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
