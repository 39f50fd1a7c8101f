package office_test

import (
	"fmt"
	"strings"

	"holdco/api"
	"holdco/office"
	"holdco/office/spec"
)

// addScorers completes the checks of a story's firm. One with no model gets a program of its own, and one with a model gets a question.
func addScorers(checks map[string]*api.CheckSpec) {
	for name, check := range checks {
		if check.Scorer == nil {
			check.Scorer = &api.Scorer{Run: &api.Reference{Name: "check.sh", Blob: blobOf(name)}}
		} else if check.Scorer.GetSettings().GetModel() != "" {
			check.Scorer.Settings.Prompt = "Is it " + name + "?"
		}
	}
}

// scorerSandbox returns the name of the scorer's sandbox that the firm wants now, or "".
func (s *story) scorerSandbox() string {
	for _, sandbox := range office.WantedSandboxes(s, s.Now) {
		if sandbox.Scorer && sandbox.Monitor == "" {
			return sandbox.Name
		}
	}
	return ""
}

// scorer runs the story command "scorer ACT", in which the host of a scorer's sandbox acts.
func (s *story) scorer(act string, args []byte) (string, error) {
	sandbox := s.scorerSandbox()
	job, due := office.ScoreJobOf(s, sandbox)
	if !due {
		return "no scorer runs", nil
	}
	switch act {
	case "admit":
		return report(s, args, office.AdmitJudge{Sandbox: sandbox})
	case "settle":
		return report(s, args, office.SettleJudge{})
	case "sandbox":
		return report(s, args, office.SandboxChanged{Sandbox: sandbox})
	}
	site := "the placeholder"
	switch {
	case office.WantedSandboxes(s, s.Now)[len(office.WantedSandboxes(s, s.Now))-1].LiveSite:
		site = "the live site"
	case job.SiteURL == "" || job.SiteGone != "":
		site = "no site"
	case job.Site != nil:
		site = fmt.Sprintf("a site of %d bytes", job.Site.GetSize())
	}
	_, err := report(s, args, office.TryEnded{Sandbox: sandbox})
	return fmt.Sprintf("%s had the commit %q and %s", sandbox, job.Commit, site), err
}

// rescore runs the story command "rescore", which adds checks to an ended firm.
func (s *story) rescore(args []byte) (string, error) {
	more := request(s, args, &api.Scoring{})
	addScorers(more.GetChecks())
	return s.do(office.Rescore{Scoring: spec.AddScoring(office.Scoring(s), more)})
}

func (s *story) scores() string {
	var lines []string
	for _, score := range office.Scores(s) {
		answer := "error " + score.GetError()
		if score.Score != nil {
			answer = fmt.Sprint(score.GetScore())
		}
		lines = append(lines, fmt.Sprintf("%s at %s %s: %s, after %d tries", score.GetCheck(), score.GetMoment(), score.GetRelease(), answer, score.GetTries()))
	}
	v := office.View(s)
	return strings.Join(append(lines, fmt.Sprintf("the firm spent %d tokens, and its judges %d (%s)", v.GetTokensSpent(), v.GetCheckTokens(), office.Dollars(v.GetCheckCost()))), "\n")
}

// closeTask has the CEO deliver a board pack and close The Board's task, and shows none of the steps before that.
func (s *story) closeTask() (string, error) {
	s.play("ines publish_file {path: board/pack.md, file: pack.md}")
	return s.run("ines", "update_task", []byte(`{"task": "T1", "state": "done", "board_pack": "board/pack.md"}`))
}
