package server

import (
	"holdco/api"
	"holdco/fsm"
	"holdco/internal/wire"
)

// This file marks a gap in a host's record among the events of each sandbox that was there. Whoever reads one
// firm's events sees nothing else of the host's.

// noteGap drafts those marks, for a gap after the host's present head.
func noteGap(tx *fsm.Tx, host, reason string) error {
	detail := map[string]any{"host": host, "after": fsm.Get[*wire.RecordHead](tx.View, host).GetSeq(), "reason": reason}
	for _, sandbox := range sandboxesOn(tx.View, host) {
		if err := note(tx, sandbox.GetInfo(), wire.RecordGap, detail); err != nil {
			return err
		}
	}
	return nil
}

// noteGapIn drafts what follows from a gap before or among a host's new events, if there is one.
func noteGapIn(tx *fsm.Tx, segment *wire.Segment, events [][]byte) error {
	host := segment.GetHost()
	if segment.GetAfterGap() && !fsm.Get[*wire.RecordHead](tx.View, host).GetRecovered() {
		return restartFromState(tx, host, "the servers' state is older than its host's, as when their data folders are put back from a copy")
	}
	for _, data := range events {
		if event := decodeIfKind(data, wire.RecordOpened); event != nil && !event.GetDetail().GetFields()["whole"].GetBoolValue() {
			return noteGap(tx, host, "its agent started again without having closed its record")
		}
	}
	return nil
}

// decodeIfKind returns nil for an event of any other kind, most often without decoding it.
func decodeIfKind(data []byte, kind string) *api.Event {
	if !mentions(data, kind) {
		return nil
	}
	if event, err := wire.DecodeEvent(data); err == nil && event.GetKind() == kind {
		return event
	}
	return nil
}
