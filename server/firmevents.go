package server

import (
	"context"
	"strings"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/wire"
)

// This file keeps apart the events of firms that had the same name.

// EventTest reports whether an event under a firm's name is wanted.
type EventTest func(*api.Event) bool

func anyEvent(*api.Event) bool { return true }

// labelled returns a sandbox as its host is told of it.
func labelled(sandbox *wire.Sandbox) *wire.Sandbox {
	if info := sandbox.GetInfo(); info.GetFirmId() != "" {
		sandbox = proto.CloneOf(sandbox)
		sandbox.Info.Firm = wire.FirmLabel(info.GetFirm(), info.GetFirmId())
	}
	return sandbox
}

// decodeEvent returns a stored event as callers see it.
func decodeEvent(data []byte) (*api.Event, error) {
	event, err := wire.DecodeEvent(data)
	event.Firm, event.FirmId = wire.SplitFirmLabel(event.GetFirm())
	return event, err
}

// eventsOf says which events a caller means by a firm's name: those of the firm that has it. If none has, it means those
// of the deleted ones, but for a token that waits for its firm. That gets nil.
func (s *Server) eventsOf(ctx context.Context, view *fsm.View, firm, sandbox string) (EventTest, error) {
	if owner, _, owned := strings.Cut(sandbox, "."); firm == "" && owned { // Only a firm's sandboxes have a dot, after its name.
		firm = owner
	}
	if firm == "" || s.extension == nil {
		return anyEvent, nil
	}
	own, err := s.extension.FirmEvents(ctx, view, firm)
	if own == nil && OwnFirm(ctx) == "" {
		return anyEvent, err
	}
	return own, err
}
