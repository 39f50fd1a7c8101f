package server

import (
	"holdco/fsm"
	"holdco/internal/wire"
	"holdco/record"
)

// markGap records that events may be missing after a host's current head. It writes one event for each of the host's
// sandboxes, because a user who reads one firm's events sees none of the events about the host itself.
func markGap(tx *fsm.Tx, host, reason string) error {
	gap := record.Gap{Host: host, After: fsm.Get[*wire.RecordHead](tx.View, host).GetSeq(), Reason: reason}
	for _, sandbox := range sandboxesOn(tx.View, host) {
		if err := addEvent(tx, sandbox.GetInfo(), gap); err != nil {
			return err
		}
	}
	return nil
}

// handleGaps reacts to a gap before or among a host's new events, if there is one.
func handleGaps(tx *fsm.Tx, segment *wire.Segment, events [][]byte) error {
	host := segment.GetHost()
	if segment.GetAfterGap() && !fsm.Get[*wire.RecordHead](tx.View, host).GetRecovered() {
		return restartFromState(tx, host, "the servers' state is older than its host's, as when their data folders are put back from a copy")
	}
	if record.ShowsCrash(events) {
		return markGap(tx, host, "its agent started again without having closed its record")
	}
	return nil
}

// restartFromState replaces a host's movable sandboxes after the servers have lost changes that they had acknowledged.
// A sandbox's disk may be ahead of the servers' state, so the replacement starts from what that state holds.
func restartFromState(tx *fsm.Tx, host, reason string) error {
	for _, sandbox := range sandboxesOn(tx.View, host) {
		if live(sandbox.GetInfo()) && sandbox.GetWiring().GetMovable() {
			Displace(tx, sandbox, reason)
		}
	}
	return markGap(tx, host, reason)
}
