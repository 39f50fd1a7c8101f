package office

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// A check asks a scorer, which is a program or a model, a question about a firm's work. This file decides which scores a firm needs.
// scorejobs.go gets them one at a time, and checkresults.go turns them into the firm's results.
//
// Checks run before the first turn and after the last, so they can't change what workers do. That is possible because each release of
// a static site is kept. What ran on Kubernetes can't be brought back, so there a release is also scored while it is live.

// These are the moments of a firm that a scorer can be asked about.
const (
	momentStart   = "start"
	momentRelease = "release"
	momentEnd     = "end"
	// momentFork is the checkpoint from which a sweep forked the firm.
	momentFork = "fork"
)

// moment is a state of a firm's product.
type moment struct {
	kind, tag, commit string
	// release is the place in the list of releases, from 1, of what was in production. It is 0 if nothing was.
	release int32
}

// checksRow returns the state of the firm's checks. It is nil until a score has been due.
func (tx *txn) checksRow() *rows.Checks { return get[*rows.Checks](tx, singletonKey) }

// scoring returns the checks by which the firm is now scored, which must not be changed.
func (tx *txn) scoring() *api.Scoring {
	return cmp.Or(tx.checksRow().GetScoring(), spec.ScoringOf(tx.spec))
}

// Scoring returns the checks by which a firm is now scored. The caller must not change them.
func Scoring(s State) *api.Scoring { return read(s).scoring() }

// Finished reports whether a firm has ended, and has its results.
func Finished(s State) bool {
	tx := read(s)
	return tx.ended() && !tx.awaitsScores()
}

// awaitsScores reports whether the firm has ended, and its results wait for its checks.
func (tx *txn) awaitsScores() bool { return tx.checksRow().GetPending() }

// anyoneHadTurn reports whether a worker has begun a turn.
func (tx *txn) anyoneHadTurn() bool {
	return slices.ContainsFunc(tx.workers(), func(w *rows.Worker) bool { return w.Turns > 0 || w.Turn != nil })
}

// momentsOf returns the moments whose highest score is a check's result. The last one is the end.
func (tx *txn) momentsOf(name string) (moments []moment) {
	end := tx.endMoment()
	if tx.scoresEachRelease(name) {
		for i, release := range tx.releases().GetReleases() {
			switch m := releaseMoment(release, i); {
			case tx.scoresCheckpoint(name) && m.release == tx.lineage().GetRelease():
				moments = append(moments, tx.forkMoment())
			// The end stands for the last release, unless that was taken down, or was scored while it was live.
			case !release.GetStarting() && (m.release != end.release || tx.findScore(name, m) != nil):
				moments = append(moments, m)
			}
		}
	}
	return append(moments, end)
}

// scoresEachRelease reports whether a check runs for each release. A model that reads no diff would be shown the same thing each time,
// and the highest of several answers would only be higher by chance.
func (tx *txn) scoresEachRelease(name string) bool {
	check := tx.scoring().GetChecks()[name]
	return spec.When(tx.scoring(), name) == spec.WhenRelease && (!spec.IsJudge(check.GetScorer()) || slices.Contains(check.GetReads(), "diff"))
}

// findScore returns the newest row that holds or will hold a check's score for a moment, or nil. Any check with the same scorer
// shares the row. An error from before the firm was scored again doesn't count, so that it is tried anew.
func (tx *txn) findScore(name string, m moment) *rows.Score {
	digest, checks := tx.scorerDigest(name), tx.checksRow()
	for i, row := range slices.Backward(tx.scoreRows()) {
		s := row.GetScore()
		if tx.isUsable(i, s) && s.GetScorer() == digest && s.GetMoment() == m.kind && s.GetCommit() == m.commit && row.Release == m.release &&
			(m.kind != momentEnd || row.Reopenings == checks.GetReopenings()) && (s.GetError() == "" || row.Round == checks.GetRound()) {
			return row
		}
	}
	return nil
}

func (tx *txn) scoreRows() []*rows.Score { return currentRows[*rows.Score](tx) }

// scorerDigest returns spec.ScorerDigest of the named check. That is slow for a check with many files, so it is computed once.
func (tx *txn) scorerDigest(name string) string {
	check := tx.scoring().GetChecks()[name]
	if tx.digestCache[check] == "" {
		if tx.digestCache == nil {
			tx.digestCache = map[*api.CheckSpec]string{}
		}
		tx.digestCache[check] = spec.ScorerDigest(check)
	}
	return tx.digestCache[check]
}

// needScore makes a check's score for a moment due, unless the firm has it or is getting it. It returns the score's row.
func (tx *txn) needScore(name string, m moment) *rows.Score {
	if row := tx.findScore(name, m); row != nil {
		return row
	}
	row := tx.addScoreRow(tx.scoring().GetChecks()[name].GetScorer(), &api.Score{Check: name, Scorer: tx.scorerDigest(name), Moment: m.kind, Release: m.tag, Commit: m.commit})
	row.Release = m.release
	return row
}

// addScoreRow makes a score due, after all that already are.
func (tx *txn) addScoreRow(scorer *api.Scorer, score *api.Score) *rows.Score {
	checks := ensure[*rows.Checks](tx)
	checks.Scores++
	checks.Due = append(checks.Due, checks.Scores)
	score.Model = scorer.GetSettings().GetModel()
	row := &rows.Score{Round: checks.Round, Reopenings: checks.Reopenings, Price: scorer.GetPrice(), Score: score}
	tx.put(numberKey(checks.Scores), row)
	return row
}

// successCheck returns the name of the check that decides the scenario's success, or "" if no check does.
func (tx *txn) successCheck() string {
	if name := tx.scoring().GetSuccess(); tx.scoring().GetChecks()[name] != nil {
		return name
	}
	return ""
}

// passesStartCheck reports whether the first turn may begin. The success check runs before it, and ends the firm if it passes, because it
// would then say nothing of the workers. An error doesn't stop the firm: a check may well fail to run where nothing is built yet.
func (tx *txn) passesStartCheck() bool {
	name := tx.successCheck()
	if name == "" || tx.hasBegun() {
		return true
	}
	answered := true
	for _, m := range tx.momentsBefore(name) {
		answered = hasAnswer(tx.needScore(name, m).GetScore()) && answered
	}
	if reason := tx.passedBefore(name); reason != "" {
		tx.end(OutcomeNotStarted, reason)
	}
	return !tx.ended() && answered
}

// scoreLiveRelease makes the scores of the newest release due while it is in production.
func (tx *txn) scoreLiveRelease() {
	all := tx.releases().GetReleases()
	for _, name := range spec.CheckNames(tx.scoring()) {
		if last := len(all) - 1; last >= 0 && !all[last].GetStarting() && tx.scoresEachRelease(name) {
			tx.needScore(name, releaseMoment(all[last], last))
		}
	}
}

// beginScoring makes due each score that an ended firm lacks. If it lacks none, the firm gets its results at once.
func (tx *txn) beginScoring() {
	if !tx.anyoneHadTurn() || tx.firm.Outcome == OutcomeNotStarted {
		tx.abandonScores(noTurnYet)
	} else {
		if name := tx.successCheck(); name != "" {
			for _, m := range tx.momentsBefore(name) {
				tx.needScore(name, m)
			}
		}
		for _, name := range spec.CheckNames(tx.scoring()) {
			for _, m := range tx.momentsOf(name) {
				tx.needScore(name, m)
			}
		}
		tx.needReplays()
	}
	if checks := tx.checksRow(); len(checks.GetDue()) > 0 {
		checks.Pending = true
		tx.addStep("check", officeID, "The workers have stopped, and the checks run")
	} else {
		tx.conclude()
	}
}

// Rescore scores an ended firm by other checks and passive monitors. Scores that it has from the same scorers are used again, and errors are tried anew.
type Rescore struct{ Scoring *api.Scoring }

func (c Rescore) apply(tx *txn) (Result, error) {
	switch name := tx.spec.GetName(); {
	case !tx.ended():
		return Result{}, refuse("%s has not ended; score it once it has", name)
	case tx.awaitsScores():
		return Result{}, tx.scoringRefusal()
	}
	checks := ensure[*rows.Checks](tx)
	checks.Scoring = c.Scoring
	checks.Round++
	tx.addStep("check", boardID, "The Board has the firm scored again")
	tx.beginScoring()
	return Result{}, nil
}

func (tx *txn) scoringRefusal() error {
	return refuse("the checks of %s are still running; wait for them, or stop them with `holdco firm cancel %[1]s`", tx.spec.GetName())
}

// forgetResults drops the results of a firm that is brought back to work. Its scores are kept.
func (tx *txn) forgetResults() {
	if checks := tx.checksRow(); checks != nil {
		checks.Reopenings++
		checks.Results, checks.Outcome, checks.Reason = nil, "", ""
	}
}

// Scores returns every score that has been given or is due, oldest first.
func Scores(s State) (scores []*api.Score) {
	tx := read(s)
	for i, row := range tx.scoreRows() {
		if score := row.GetScore(); uint64(i) >= tx.lineage().GetPastScores() {
			scores = append(scores, score)
		} else if tx.isUsable(i, score) {
			score = proto.CloneOf(score)
			score.Inherited = true
			scores = append(scores, score)
		}
	}
	return scores
}
