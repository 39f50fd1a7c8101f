package office

import (
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// This file is the firm's own clock, which the time limit and a stall go by. Its other timers go by the cluster's
// time, and are put off by any time in which the cluster or a host kept the firm from working.

const (
	// maxSilenceDetection is the longest that a host can be silent before the firm hears of it.
	maxSilenceDetection = 10 * time.Second
	// minHalt is the least that is worth a change to a firm's rows, and minToldHalt a line of its story.
	minHalt         = 100 * time.Millisecond
	minReportedHalt = 5 * time.Second
)

// onHold reports whether the firm is kept from working through no fault of its own.
func (b *books) onHold() bool {
	return b.paused() || b.waitsForBoard() || b.throttled() != nil || b.firm.HeldSince != nil || b.isStoringCheckpoint()
}

// isStoringCheckpoint reports whether everyone waits for the servers to store a checkpoint, which a full disk can hold up.
func (b *books) isStoringCheckpoint() bool {
	return b.awaitsCheckpoint() && len(b.workersInTurn()) == 0
}

// workingTime returns how long the firm has been able to work.
func (b *books) workingTime() time.Duration {
	used := b.firm.ClockUsed.AsDuration()
	if since := b.firm.ClockSince; since != nil {
		used += b.now.Sub(since.AsTime())
	}
	return used
}

func (b *books) stopClock() {
	if b.firm.ClockSince != nil {
		b.firm.ClockUsed, b.firm.ClockSince = durationpb.New(b.workingTime()), nil
	}
	b.firm.IdleSince = nil
}

// setClock starts or stops the clock, and reports whether it runs.
func (b *books) setClock() bool {
	if b.onHold() {
		b.stopClock()
	} else if b.firm.ClockSince == nil {
		b.firm.ClockSince = b.timestamp()
	}
	return b.firm.ClockSince != nil
}

// deadline is when the time limit passes, if the clock goes on running.
func (b *books) deadline() time.Time {
	return b.firm.ClockSince.AsTime().Add(b.timeAllowed() - b.firm.ClockUsed.AsDuration())
}

func (b *books) timeAllowed() time.Duration {
	return spec.TimeLimit(b.spec) + b.firm.LostTime.AsDuration()
}

// noteLostTurn gives the firm the time again that went on an attempt which never ended. Attempts that were lost
// together count once.
func (b *books) noteLostTurn(w *rows.Worker) {
	f, now := b.firm, b.workingTime()
	if w.Turn.Began == nil || w.Turn.Replies == 0 && now-w.Turn.Began.AsDuration() < time.Second { // or only its prompt went astray
		return
	}
	lost := max(now-max(w.Turn.Began.AsDuration(), f.LostUntil.AsDuration()), 0)
	f.TurnsLost, f.LostTime, f.LostUntil = f.TurnsLost+1, durationpb.New(f.LostTime.AsDuration()+lost), durationpb.New(now)
	if lost >= time.Second {
		b.addStep("turn", officeID, "%s's turn was cut short and is repeated, so the firm gets %s more", w.Name, formatDuration(lost.Round(time.Second))).on("", w.Id)
	}
}

// ClusterHalted reports the cluster's total of time in which it could commit nothing. It must come before any other
// command that follows a halt.
type ClusterHalted struct{ Total time.Duration }

// MissesHalt reports whether Halted would change a firm.
func MissesHalt(s State, total time.Duration) bool { return read(s).missesHalt(total) }

func (b *books) missesHalt(total time.Duration) bool {
	if b.firm == nil || b.ended() || b.firm.State == firmQueued {
		return false
	}
	return b.firm.HaltedSeen == nil || (total-b.firm.HaltedSeen.AsDuration()).Abs() >= minHalt
}

func (c ClusterHalted) apply(b *books) (Result, error) {
	if !b.missesHalt(c.Total) {
		return Result{}, nil
	}
	// The first release measures no halts, so after a leader of its only the story shows when the cluster last worked.
	f, lost := b.firm, max(b.now.Sub(b.lastStep().GetTime().AsTime()), 0)
	if f.HaltedSeen != nil {
		lost = min(lost, c.Total-f.HaltedSeen.AsDuration())
		if lost >= minReportedHalt {
			b.addStep("halt", officeID, "The cluster could commit nothing for %s, which is not on the firm's clock", formatDuration(lost.Round(time.Second)))
		}
	}
	f.HaltedSeen, f.IdleSince = durationpb.New(c.Total), nil
	postpone(&f.ClockSince, lost, b.now)
	postpone(&f.HeldSince, lost, b.now)
	b.postponeCheckpoint(lost)
	for _, w := range b.presentWorkers() {
		postpone(&w.AwaySince, lost, b.now)
		postponeWorker(w, lost)
		if w.Turn.GetRunning() && lost >= minReportedHalt {
			w.Turn.Excused = true
		}
	}
	return Result{}, nil
}

// SlowCommits takes off the firm's clock the time that it has waited for a slow log.
type SlowCommits struct{ Waited time.Duration }

func (c SlowCommits) apply(b *books) (Result, error) {
	postpone(&b.firm.ClockSince, c.Waited, b.now)
	return Result{}, nil
}

// postpone moves the start of something on, if it is set, but not past now.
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

func (b *books) postponeCheckpoint(by time.Duration) {
	if b.awaitsCheckpoint() {
		postpone(&b.lineage().AwaitedSince, by, b.now)
	}
}

// postponeWorker puts off the end of a worker's grants, the write-off of its requests, and giving up on its provider.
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
