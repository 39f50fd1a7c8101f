package simhost

import (
	"crypto/rand"
	"strconv"

	"holdco/office/internal/officerpc"
)

// JudgeTokens is what each request of a simulated judge costs.
const JudgeTokens = 500

// SetScorersGated says whether scorers that start from now on wait for OpenGate before they answer.
func (f *Fleet) SetScorersGated(gated bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.scorerGated = gated
}

// score makes one try at a score. The answer is the name of the scorer's program, or a judge's prompt, if that is a number, and
// otherwise an error.
func (s *sandbox) score() error {
	scorers := officerpc.NewScorersClient(s.host.Conn)
	job, err := scorers.GetScoreJob(s.ctx, s.placement)
	if err != nil {
		return err
	}
	if err := s.waitAtGate(&s.fleet.scorerGated); err != nil {
		return err
	}
	text := job.GetScorer().GetRun().GetName()
	if job.GetBrief() != nil {
		text = job.GetScorer().GetSettings().GetPrompt()
		id := rand.Text()
		if _, err = scorers.AdmitScorer(s.ctx, &officerpc.Admission{Sandbox: s.placement, Id: id, Estimate: JudgeTokens}); err == nil {
			_, err = scorers.SettleScorer(s.ctx, &officerpc.Settlement{Sandbox: s.placement, Id: id, Input: JudgeTokens, Status: 200})
		}
	}
	answer := &officerpc.ScoreAnswer{Sandbox: s.placement}
	if err == nil {
		answer.Score = new(float64)
		*answer.Score, err = strconv.ParseFloat(text, 64)
	}
	if err != nil {
		answer.Score, answer.Error = nil, err.Error()
	}
	_, err = scorers.Scored(s.ctx, answer)
	return err
}
