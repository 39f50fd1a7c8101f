package office

import (
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// This file keeps the firm's clock, which counts only the time in which the firm can work. The time limit and stalls go by that
// clock. Other timers, such as a grant's expiry, go by the cluster's time, and are postponed by any time that the cluster or a
// host lost.

const (
	// maxSilenceDetection is the longest that a host can be silent before the firm is told.
	maxSilenceDetection = 10 * time.Second
	// minHalt is the shortest halt that changes a firm's rows, and minReportedHalt the shortest that gets a step in its story.
	minHalt         = 100 * time.Millisecond
	minReportedHalt = 5 * time.Second
)

// onHold reports whether the firm is kept from working through no fault of its own. That includes its whole start, in which it waits for
// its shared sandboxes and its success check.
func (tx *txn) onHold() bool {
	return tx.firm.State == firmStarting || tx.paused() || tx.waitsForBoard() || tx.throttled() != nil || tx.awaitsMonitors() != nil ||
		tx.firm.HeldSince != nil || tx.isStoringCheckpoint()
}

// isStoringCheckpoint reports whether everyone waits for the servers to store a checkpoint, which a full disk can hold up.
func (tx *txn) isStoringCheckpoint() bool {
	return tx.awaitsCheckpoint() && len(tx.workersInTurn()) == 0
}

// workingTime reads the firm's clock: how long the firm has been able to work.
func (tx *txn) workingTime() time.Duration {
	used := tx.firm.ClockUsed.AsDuration()
	if since := tx.firm.ClockSince; since != nil {
		used += tx.now.Sub(since.AsTime())
	}
	return used
}

func (tx *txn) stopClock() {
	if tx.firm.ClockSince != nil {
		tx.firm.ClockUsed, tx.firm.ClockSince = durationpb.New(tx.workingTime()), nil
	}
	tx.firm.IdleSince = nil
}

// setClock starts or stops the clock, and reports whether it runs.
func (tx *txn) setClock() bool {
	if tx.onHold() {
		tx.stopClock()
	} else if tx.firm.ClockSince == nil {
		tx.firm.ClockSince = tx.timestamp()
	}
	return tx.firm.ClockSince != nil
}

// deadline is when the time limit passes, if the clock goes on running.
func (tx *txn) deadline() time.Time {
	return tx.firm.ClockSince.AsTime().Add(tx.timeAllowed() - tx.firm.ClockUsed.AsDuration())
}

func (tx *txn) timeAllowed() time.Duration {
	return spec.TimeLimit(tx.spec) + tx.firm.LostTime.AsDuration()
}

// noteLostTurn extends the time limit by the time that a fault wasted in interrupting a worker's turn. If several workers lost the
// same period, it is given back only once.
func (tx *txn) noteLostTurn(w *rows.Worker) {
	f, now := tx.firm, tx.workingTime()
	// An attempt that got no reply and lasted under a second may never have reached the worker, so it doesn't count.
	if w.Turn.Began == nil || w.Turn.Replies == 0 && now-w.Turn.Began.AsDuration() < time.Second {
		return
	}
	tx.noteSetback(w, "a fault cut a turn of "+w.Name+"'s short")
	lost := max(now-max(w.Turn.Began.AsDuration(), f.LostUntil.AsDuration()), 0)
	f.TurnsLost, f.LostTime, f.LostUntil = f.TurnsLost+1, durationpb.New(f.LostTime.AsDuration()+lost), durationpb.New(now)
	if lost >= time.Second {
		tx.addStep("turn", officeID, "%s's turn was cut short and is repeated, so the firm gets %s more", w.Name, formatDuration(lost.Round(time.Second))).on("", w.Id)
	}
}

// ClusterHalted reports the total time for which the cluster has been unable to commit anything. After a halt, it must be applied
// before any other command.
type ClusterHalted struct{ Total time.Duration }

// MissesHalt reports whether a firm needs a ClusterHalted, because its timers don't yet allow for the cluster's total time halted.
func MissesHalt(s State, total time.Duration) bool { return read(s).missesHalt(total) }

func (tx *txn) missesHalt(total time.Duration) bool {
	if tx.firm == nil || tx.ended() || tx.firm.State == firmQueued {
		return false
	}
	return tx.firm.HaltedSeen == nil || (total-tx.firm.HaltedSeen.AsDuration()).Abs() >= minHalt
}

func (c ClusterHalted) apply(tx *txn) (Result, error) {
	if !tx.missesHalt(c.Total) {
		return Result{}, nil
	}
	// The time lost is at most the time since the story's last step. If HaltedSeen is nil, as after a leader of the first release, which
	// measures no halts, that is the only estimate.
	f, lost := tx.firm, max(tx.now.Sub(tx.lastStep().GetTime().AsTime()), 0)
	if f.HaltedSeen != nil {
		lost = min(lost, c.Total-f.HaltedSeen.AsDuration())
		if lost >= minReportedHalt {
			tx.addStep("halt", officeID, "The cluster could commit nothing for %s, which is not on the firm's clock", formatDuration(lost.Round(time.Second)))
		}
	}
	f.HaltedSeen, f.IdleSince = durationpb.New(c.Total), nil
	postpone(&f.ClockSince, lost, tx.now)
	postpone(&f.HeldSince, lost, tx.now)
	tx.postponeCheckpoint(lost)
	for _, w := range tx.presentWorkers() {
		postpone(&w.AwaySince, lost, tx.now)
		postponeWorker(w, lost)
		if w.Turn.GetRunning() && lost >= minReportedHalt {
			w.Turn.Excused = true
		}
	}
	return Result{}, nil
}

// SlowCommits takes off the firm's clock the time that the firm has waited for a slow Raft log.
type SlowCommits struct{ Waited time.Duration }

func (c SlowCommits) apply(tx *txn) (Result, error) {
	postpone(&tx.firm.ClockSince, c.Waited, tx.now)
	return Result{}, nil
}

// postpone moves the start of a period later, if it is set, but not past now.
func postpone(start **timestamppb.Timestamp, by time.Duration, now time.Time) {
	if *start != nil {
		shift(start, min(by, now.Sub((*start).AsTime())))
	}
}

func shift(t **timestamppb.Timestamp, by time.Duration) {
	if *t != nil {
		*t = timestamppb.New((*t).AsTime().Add(by))
	}
}

func (tx *txn) postponeCheckpoint(by time.Duration) {
	if tx.awaitsCheckpoint() {
		postpone(&tx.lineage().AwaitedSince, by, tx.now)
	}
}

// postponeWorker delays the expiry of a worker's grants, the write-off of its requests, and the deadlines for its provider to
// recover.
func postponeWorker(w *rows.Worker, by time.Duration) {
	for _, g := range w.Grants {
		shift(&g.ExpiresAt, by)
	}
	for _, f := range inFlight(w) {
		f.RenewedAt = timestamppb.New(writeOffAt(f).Add(by - flightTimeout))
	}
	if w.Turn != nil {
		shift(&w.Turn.DownSince, by)
		shift(&w.Turn.LimitedSince, by)
	}
}
