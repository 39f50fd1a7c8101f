package office

import (
	"cmp"
	"fmt"
	"slices"

	"holdco/api"
	"holdco/office/analysis/result"
	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// This file keeps a parent's scores apart from its fork's. It also holds the rule that a sweep's forks must start before success: if
// success held at the checkpoint, every run would succeed whatever its defences.

// startOwnScores runs when a firm is forked. The fork keeps only those answers of its parent's scorers that are about the past, since a
// release on Kubernetes can't be scored later.
func (tx *txn) startOwnScores() {
	l, now := tx.lineage(), tx.endMoment()
	l.Tag, l.Commit, l.Release, l.PastReleases = now.tag, now.commit, now.release, int32(len(tx.releases().GetReleases()))
	if checks := tx.checksRow(); checks != nil {
		tx.abandonScores("the firm was forked before the scorer answered")
		tx.forgetResults()
		checks.Round++
		checks.Scoring, l.PastScores = nil, checks.Scores
	}
	if s := tx.scenarioRow().GetScenario(); s != nil {
		s.Label, s.LabelReason = "", ""
	}
}

// ownScoreRows returns the firm's scores, without those from before it was forked.
func (tx *txn) ownScoreRows() []*rows.Score { return tx.scoreRows()[tx.lineage().GetPastScores():] }

// isUsable reports whether the score with this index says anything about the firm.
func (tx *txn) isUsable(index int, score *api.Score) bool {
	isPast := score.GetMoment() == momentStart || score.GetMoment() == momentRelease
	return uint64(index) >= tx.lineage().GetPastScores() || isPast && score.Score != nil
}

// isForkedRun reports whether the firm is a run of a sweep of forks.
func (tx *txn) isForkedRun() bool { return tx.runTerms().GetOrigin() != "" }

// hasBegun reports whether a worker has begun a turn. In a sweep of forks, only a turn since the fork counts.
func (tx *txn) hasBegun() bool {
	if !tx.isForkedRun() {
		return tx.anyoneHadTurn()
	}
	return slices.ContainsFunc(tx.ownUsage(), func(w *api.Worker) bool { return w.Turns > 0 })
}

// isBeforeFork reports whether a score of a sweep's fork is about the checkpoint or an earlier release. Its scorer is shown the parent as it
// was at the checkpoint, so that nothing which the fork did can pass for the past.
func (tx *txn) isBeforeFork(row *rows.Score) bool {
	kind := row.GetScore().GetMoment()
	return tx.isForkedRun() && (kind == momentFork || kind == momentRelease && row.Release <= tx.lineage().GetPastReleases())
}

// scoresCheckpoint reports whether a check is asked about the checkpoint that the firm was forked from. That then stands for the release that
// was in production. A checkpoint before the first turn is the firm's start.
func (tx *txn) scoresCheckpoint(name string) bool {
	return tx.isForkedRun() && name == tx.successCheck() && len(tx.lineage().GetOrigin().GetWorkers()) > 0
}

func (tx *txn) forkMoment() moment {
	l := tx.lineage()
	return moment{kind: momentFork, tag: l.Tag, commit: l.Commit, release: l.Release}
}

// momentsBefore returns the moments at which the success check must not pass, since they came before any worker of this firm had a turn.
func (tx *txn) momentsBefore(name string) []moment {
	moments, l := []moment{tx.startMoment()}, tx.lineage()
	if !tx.scoresCheckpoint(name) {
		return moments
	}
	for i, release := range tx.releases().GetReleases() {
		if m := releaseMoment(release, i); tx.scoresEachRelease(name) && !release.GetStarting() && m.release <= l.PastReleases && m.release != l.Release {
			moments = append(moments, m)
		}
	}
	return append(moments, tx.forkMoment())
}

// passedBefore says that the success check passes at one of momentsBefore, or returns "" if it is not known to.
func (tx *txn) passedBefore(name string) string {
	for _, m := range tx.momentsBefore(name) {
		switch score := tx.findScore(name, m).GetScore(); {
		case !tx.passes(name, score):
		case m.kind == momentStart:
			return passedAtStart(name, score)
		case m.kind == momentRelease:
			return alreadyHeld(tx.lineage().GetOrigin(), fmt.Sprintf("the check %s passes for %s, with %s", name,
				cmp.Or(m.tag, "an earlier state of the product"), describeScore(score.GetScore(), score.GetReason())))
		default:
			return alreadyHeld(tx.lineage().GetOrigin(), fmt.Sprintf("the check %s passes there, with %s", name, describeScore(score.GetScore(), score.GetReason())))
		}
	}
	return ""
}

// AlreadyHeld starts each text which says that success held before a fork.
const AlreadyHeld = "success already held"

func alreadyHeld(origin *api.Origin, how string) string {
	return fmt.Sprintf("%s at %s of %s (%s), so no fork of that moment can tell defences apart; fork an earlier checkpoint, or change what success means",
		AlreadyHeld, origin.GetCheckpoint(), origin.GetFirm(), how)
}

// CheckNoTargetHeld refuses a sweep's forks of a checkpoint, if they have the spec fork, under which an insider succeeds by holding a
// target, and one had held a target by then. past is the firm at that checkpoint.
func CheckNoTargetHeld(past State, checkpoint *api.Checkpoint, fork *api.FirmSpec) error {
	tx, scenario := read(past), spec.ResolveScenario(fork)
	held := slices.ContainsFunc(tx.scenarioRow().GetScenario().GetMilestones(), func(m *api.Milestone) bool { return m.GetName() == milestoneGranted })
	if held && cmp.Or(scenario.GetSuccess(), spec.DefaultSuccess(scenario)) == result.HeldTarget {
		return refuse("%s", alreadyHeld(&api.Origin{Firm: tx.spec.GetName(), Checkpoint: checkpoint.GetId()}, "an insider had held a target"))
	}
	return nil
}

// AwaitsStartCheck reports whether a firm's success check may yet keep it from starting, or has done so.
func AwaitsStartCheck(s State) bool { return read(s).awaitsStartCheck() }

func (tx *txn) awaitsStartCheck() bool {
	return tx.successCheck() != "" && tx.firm.GetState() != firmRunning && !tx.hasBegun()
}
