package foreman

import (
	"context"
	"io"

	"holdco/internal/channel"
	"holdco/office/host/internal/plugin"
	"holdco/office/host/scorer"
	"holdco/office/internal/officerpc"
	"holdco/office/internal/prompt"
)

// openMonitor sets up the job's scorer, to be asked many times with askMonitor until ctx ends. The caller closes it. keep is as for
// scorer.OpenProgram.
func (s *scorerPlugin) openMonitor(ctx context.Context, guest *channel.Client, job *officerpc.ScoreJob, keep bool) (*scorer.Monitor, error) {
	sandbox := scorer.Sandbox{Guest: guest, Memory: s.Profile.GetMemory(), MemoryKills: s.MemoryKills}
	if job.GetScorer().GetRun() == nil {
		s.playbook.Store(newPlaybookServer(job.GetBrief()))
		return scorer.OpenJudge(sandbox, turnSettings(s.Sandbox, job.GetBrief()), job.GetScorer().GetSettings().GetPrompt(), job.GetScorer().GetTimeout().AsDuration()), nil
	}
	program, blobs := describeProgram(job.GetScorer())
	files, sink := io.Pipe()
	defer files.Close()
	go func() { sink.CloseWithError(s.sendBlobs(ctx, sink, blobs)) }()
	return scorer.OpenProgram(ctx, sandbox, program, files, keep)
}

// askMonitor is scorer.Monitor.Ask, with texts that are fit to be stored. An error says nothing about the scorer.
func (s *scorerPlugin) askMonitor(ctx context.Context, guest *channel.Client, m *scorer.Monitor, input []byte) (scorer.Answer, error) {
	answer, err := m.Ask(ctx, input)
	if lost := plugin.SessionErr(ctx, guest); lost != nil {
		return answer, lost
	}
	if cause := s.turnedAway.Load(); cause != nil && answer.Error != "" {
		answer.Error = *cause
	}
	answer.Error, answer.Reason = plugin.UTF8(prompt.Clip(answer.Error, maxComplaint)), plugin.UTF8(answer.Reason)
	return answer, err
}
