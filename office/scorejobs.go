package office

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"holdco/api"
	"holdco/office/internal/lists"
	"holdco/office/internal/officerpc"
	"holdco/office/internal/prompt"
	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// This file gets the scores that are due, one at a time. Each try has a fresh sandbox, so that nothing which the workers' code left
// behind can affect the next. A sandbox that is lost with its host is started again elsewhere, and that is not counted as a try.

const (
	maxScoreTries = 3
	// maxScoreReason counts characters, and maxScoreOutput bytes.
	maxScoreReason = 4000
	maxScoreOutput = 16 << 10
)

// dueScore returns the score that is being tried or is next, and the name of its sandbox. The row is nil if no score is due.
func (tx *txn) dueScore() (row *rows.Score, sandbox string) {
	checks := tx.checksRow()
	if len(checks.GetDue()) == 0 {
		return nil, ""
	}
	return get[*rows.Score](tx, numberKey(checks.Due[0])), fmt.Sprint(officerpc.ScorerPrefix, checks.Tries+1)
}

// scoreIn returns the score that a sandbox is trying for, or nil if its try has ended.
func (tx *txn) scoreIn(sandbox string) *rows.Score {
	if row, name := tx.dueScore(); name == sandbox {
		return row
	}
	return nil
}

// checkOf returns the check that a score is for. For a replay, it has only the monitor's scorer.
func (tx *txn) checkOf(row *rows.Score) *api.CheckSpec {
	if row.GetReplay() != nil {
		return &api.CheckSpec{Scorer: spec.ResolveMonitor(tx.spec, tx.scoring().GetMonitors()[row.Score.GetCheck()]).GetScorer()}
	}
	return tx.scoring().GetChecks()[row.GetScore().GetCheck()]
}

// siteIsLive reports whether a score is about what the firm's Kubernetes sandbox runs now, or will run once it has started.
func (tx *txn) siteIsLive(row *rows.Score) bool {
	if tx.productionStatus().sandbox == nil || row.GetReplay() != nil {
		return false
	}
	if row.GetScore().GetMoment() == momentStart {
		return !tx.anyoneHadTurn()
	}
	if row.GetScore().GetMoment() == momentFork {
		return !tx.hasBegun() && int(tx.lineage().GetPastReleases()) == len(tx.releases().GetReleases())
	}
	return int(row.Release) == len(tx.releases().GetReleases())
}

// scorerSandboxes returns the sandbox of the score that is due, unless that must wait for Kubernetes to be ready.
func (tx *txn) scorerSandboxes() []WantedSandbox {
	row, name := tx.dueScore()
	if row == nil || tx.siteIsLive(row) && (!isUp(tx.productionStatus().sandbox) || tx.checksRow().GetAwaitsRollout()) {
		return nil
	}
	r := spec.ScorerRole(tx.spec, tx.checkOf(row).GetScorer())
	var rules []*api.Rule
	if r.Model.Provider != "" {
		rules = []*api.Rule{modelRule(r.Model)}
	} else if row.Replay == nil {
		rules = []*api.Rule{{Id: "product", Action: "allow", Net: AppsHost(tx.innerName()) + ":80", Reason: "the firm's product"}}
	}
	return []WantedSandbox{{Name: name, Profile: r.Profile, RoleRules: append(rules, r.Rules...), Model: r.Model, Routing: r.Settings.GetRouting(),
		Scorer: true, LiveSite: tx.siteIsLive(row)}}
}

// ScoringProfiles returns the profiles of the sandboxes that an ended firm needs for the score that is due. It is nil if none is.
func ScoringProfiles(s State) []*api.Profile {
	tx := read(s)
	row, _ := tx.dueScore()
	if row == nil {
		return nil
	}
	kept := lists.Map(tx.productionSandboxes(), func(w WantedSandbox) *api.Profile { return w.Profile })
	return append(kept, spec.ScorerRole(tx.spec, tx.checkOf(row).GetScorer()).Profile)
}

// ScoreJob is what a scorer's sandbox is given.
type ScoreJob struct {
	Check *api.CheckSpec
	// Role holds a judge's model and its settings.
	Role spec.Role
	// Start says that the question is about the firm as it was before its first turn.
	Start bool
	// BeforeFork says that it is about the firm's parent, as that was at the checkpoint.
	BeforeFork bool
	Commit     string
	// SiteURL is empty for a firm with no production. Site is a static site's zip, or nil for the placeholder page. SiteGone says
	// why the site of that moment can't be served, if it can't.
	SiteURL  string
	Site     *api.Blob
	SiteGone string
	// Replay is set if the scorer is a monitor that is run on an ended firm. Only Check.Scorer and Role are then set besides.
	Replay *Replay
}

// ScoreJobOf returns the job of a scorer's sandbox, or false if that sandbox's try has ended.
func ScoreJobOf(s State, sandbox string) (ScoreJob, bool) {
	tx := read(s)
	row := tx.scoreIn(sandbox)
	if row == nil {
		return tx.monitorJob(sandbox)
	}
	check := tx.checkOf(row)
	job := ScoreJob{Check: check, Role: spec.ScorerRole(tx.spec, check.GetScorer()), Start: row.Score.GetMoment() == momentStart, Commit: row.Score.GetCommit()}
	job.BeforeFork = tx.isBeforeFork(row)
	switch production := spec.ProductionOf(tx.spec); {
	case row.Replay != nil:
		name := row.Score.GetCheck()
		job.Replay = &Replay{Name: name, Digest: row.Score.GetScorer(), Monitor: tx.scoring().GetMonitors()[name], Answered: answered(row)}
		return job, true
	case production.Sandbox != "":
		job.SiteGone = "the check asked for the site, and Kubernetes no longer runs that release"
	case production.Name != spec.Static:
		return job, true
	case row.Release > 0:
		job.Site = tx.releases().GetReleases()[row.Release-1].GetSite()
	}
	job.SiteURL = "http://" + AppsHost(tx.innerName())
	return job, true
}

// TryEnded reports how a scorer's try ended: with a Score from 0 to 1, or else with an Error. A replay needs no Score.
type TryEnded struct {
	Sandbox               string
	Score                 *float64
	Reason, Error, Output string
}

func (c TryEnded) apply(tx *txn) (Result, error) {
	row := tx.scoreIn(c.Sandbox)
	if row == nil {
		return Result{}, nil
	}
	checks, score := tx.checksRow(), row.Score
	checks.Tries++
	score.Tries++
	checks.Waits, score.Time = "", tx.timestamp()
	if row.Replay == nil {
		score.Output = endOfOutput(c.Output)
	}
	switch {
	case c.Error == "" && row.Replay != nil:
		endReplay(row)
	case c.Error == "" && c.Score != nil && *c.Score >= 0 && *c.Score <= 1:
		score.Score, score.Reason = c.Score, prompt.Clip(prompt.Text(c.Reason), maxScoreReason)
	case score.Tries < maxScoreTries:
		return Result{}, nil
	default:
		failScore(row, cmp.Or(failureText(c.Error), "it gave no score from 0 to 1"))
	}
	checks.Due = checks.Due[1:]
	return Result{}, nil
}

func endOfOutput(output string) string {
	return strings.ToValidUTF8(output[max(len(output)-maxScoreOutput, 0):], "")
}

// failScore ends a score with an error. A replay counts that as one more, for all the replies that it did not get to.
func failScore(row *rows.Score, why string) {
	row.Score.Error = why
	if r := row.Replay; r != nil {
		r.Errors, r.Error = r.Errors+1, why
	}
}

func hasAnswer(score *api.Score) bool { return score.Score != nil || score.GetError() != "" }

// scorerSandboxChanged ends a try whose sandbox has failed, and notes why a sandbox has no host.
func (tx *txn) scorerSandboxChanged(c SandboxChanged) (Result, error) {
	switch {
	case tx.scoreIn(c.Sandbox) == nil:
	case c.State == "failed":
		return TryEnded{Sandbox: c.Sandbox, Error: "its sandbox failed: " + c.Reason}.apply(tx)
	case c.State == "waiting":
		tx.checksRow().Waits = failureText(c.Reason)
	default:
		tx.checksRow().Waits = ""
	}
	return Result{}, nil
}

// abandonScores ends every score that is due with an error.
func (tx *txn) abandonScores(why string) {
	checks := tx.checksRow()
	if len(checks.GetDue()) == 0 {
		return
	}
	for _, number := range checks.Due {
		row := get[*rows.Score](tx, numberKey(number))
		row.Score.Time = tx.timestamp()
		failScore(row, why)
	}
	checks.Due, checks.Waits = nil, ""
	checks.Tries++
}

// reviewChecks runs after every command, also once the firm has ended.
func (tx *txn) reviewChecks() {
	checks := tx.checksRow()
	if checks == nil {
		return
	}
	checks.AwaitsRollout = len(checks.Due) > 0 && tx.now.Before(tx.rolledOutAt())
	if checks.Pending && len(checks.Due) == 0 {
		tx.conclude()
	}
}

// scorerDeadline returns when a scorer that waits for a change to Kubernetes may start, or zero if none waits.
func (tx *txn) scorerDeadline() time.Time {
	if !tx.checksRow().GetAwaitsRollout() {
		return time.Time{}
	}
	return tx.rolledOutAt()
}

// scorerWait says which check the firm waits for, or returns "" if no score is due.
func (tx *txn) scorerWait() string {
	row, _ := tx.dueScore()
	switch name := scorerLabel(row); {
	case row == nil:
		return ""
	case tx.checksRow().GetWaits() != "":
		return "the sandbox of " + name + " waits: " + tx.checksRow().GetWaits()
	default:
		return "it waits for " + name
	}
}

func scorerLabel(row *rows.Score) string {
	return "the " + scorerNoun(row) + " " + row.GetScore().GetCheck()
}

func scorerNoun(row *rows.Score) string {
	if row.GetReplay() != nil {
		return "monitor"
	}
	return "check"
}
