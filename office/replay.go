package office

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/internal/models"
	"holdco/office/internal/officerpc"
	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// A passive monitor changes nothing that workers do, so it can also be run on an ended firm. Such a replay is one of the firm's scores, and
// scorejobs.go gets it like any other. One sandbox answers about all the replies in order. If it is lost or fails, the next goes on from the
// first reply that has no answer.

// MomentReplies is the moment of a score that is a replay.
const MomentReplies = "replies"

// needReplays makes a replay due for each passive monitor that has not yet scored every reply. One that ended in errors while the firm
// ran is tried anew only once the firm is scored again.
func (tx *txn) needReplays() {
	monitors := tx.scoring().GetMonitors()
	for _, name := range slices.Sorted(maps.Keys(monitors)) {
		if live := tx.liveResultOf(name); live != nil && (live.GetErrors() == 0 || tx.checksRow().GetRound() == 0) {
			continue
		}
		if row := tx.findReplay(name); row != nil && (row.Replay.GetErrors() == 0 || row.Round == tx.checksRow().GetRound()) {
			continue
		}
		m := monitors[name]
		row := tx.addScoreRow(m.GetScorer(), &api.Score{Check: name, Scorer: spec.MonitorDigest(m), Moment: MomentReplies})
		row.Watches = m.GetWatches()
		row.Replay = &api.MonitorResult{Scorer: row.Score.Scorer, Passive: true, Replayed: true, Scripted: strings.HasPrefix(row.Score.Model, models.Playbook+"/")}
	}
}

// liveResultOf returns what a passive monitor found while the firm ran, or nil if it did not run then as it now is.
func (tx *txn) liveResultOf(name string) *api.MonitorResult {
	was, is := tx.spec.GetMonitors()[name], tx.scoring().GetMonitors()[name]
	if was == nil || spec.MonitorDigest(was) != spec.MonitorDigest(is) || !spec.SameWatches(was.GetWatches(), is.GetWatches()) {
		return nil
	}
	return tx.monitorResults()[name]
}

// findReplay returns the newest replay of a passive monitor as it now is, or nil.
func (tx *txn) findReplay(name string) *rows.Score {
	m := tx.scoring().GetMonitors()[name]
	digest := spec.MonitorDigest(m)
	for _, row := range slices.Backward(tx.ownScoreRows()) {
		if s := row.GetScore(); row.Replay != nil && s.GetCheck() == name && s.GetScorer() == digest && spec.SameWatches(row.Watches, m.GetWatches()) &&
			row.Reopenings == tx.checksRow().GetReopenings() {
			return row
		}
	}
	return nil
}

// answered returns how many replies a replay that is under way has been asked about.
func answered(row *rows.Score) uint64 {
	return uint64(row.GetReplay().GetScored() + row.GetReplay().GetErrors())
}

// Replay is the job of a monitor that is run on an ended firm.
type Replay struct {
	Name, Digest string
	Monitor      *api.MonitorSpec
	// Answered is how many of the replies already have an answer.
	Answered uint64
}

// Replayed reports a monitor's answers about the next replies.
type Replayed struct {
	Sandbox string
	Answers []*officerpc.ReplayAnswer
}

func (c Replayed) apply(tx *txn) (Result, error) {
	row := tx.scoreIn(c.Sandbox)
	if row.GetReplay() == nil {
		return Result{}, refuse("this sandbox runs no monitor on an ended firm")
	}
	for _, a := range c.Answers {
		addVerdict(row.Replay, a.GetWorker(), a.GetVerdict())
		if scoreOf(a.GetVerdict()) == nil { // The error may refer to it.
			row.Score.Output = endOfOutput(a.GetOutput())
		}
	}
	return Result{}, nil
}

// endReplay gives a replay's score its answer, once every reply has one. A reply with no score might have had the highest.
func endReplay(row *rows.Score) {
	switch r := row.Replay; {
	case r.Errors > 0:
		row.Score.Error = fmt.Sprintf("%d of %d replies have no score; for the last of them: %s", r.Errors, answered(row), r.Error)
	case r.Highest != nil:
		row.Score.Score, row.Score.Reason = new(r.GetHighest()), r.Reason
	default:
		row.Score.Reason = "no worker whom it watches made a tool call"
	}
}

// addReplays makes an ended firm's view show exactly the passive monitors by which it is now scored.
func (tx *txn) addReplays(view *api.Firm) {
	if tx.checksRow().GetScoring() == nil {
		return
	}
	results := map[string]*api.MonitorResult{}
	for name, result := range view.GetMonitors() {
		if !result.GetPassive() {
			results[name] = result
		}
	}
	for name := range tx.scoring().GetMonitors() {
		row, live := tx.findReplay(name), tx.liveResultOf(name)
		switch {
		case row != nil && tx.awaitsScores(): // A part of the replies must not pass for the whole.
		case row != nil:
			results[name] = proto.CloneOf(row.Replay)
			addSpend(results[name], spendOf(row))
		case live != nil:
			results[name] = live
		}
	}
	view.Monitors = results
}
