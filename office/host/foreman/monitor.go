package foreman

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"holdco/agent"
	"holdco/internal/channel"
	"holdco/internal/watched"
	"holdco/office/host/internal/plugin"
	"holdco/office/host/scorer"
	"holdco/office/internal/officerpc"
	"holdco/office/internal/prompt"
)

// monitorPlugin is the plugin for the lasting sandbox of a running firm's monitor. It answers the hosts of the workers whom the monitor
// watches.
type monitorPlugin struct {
	*scorerPlugin
	// ask is nil while the monitor is not set up.
	ask watched.Value[askFunc]
}

func monitorHooks(base plugin.Base, scorers officerpc.ScorersClient) agent.Hooks {
	m := &monitorPlugin{scorerPlugin: &scorerPlugin{Base: base, scorers: scorers}}
	_, roots := playbookIdentity()
	return agent.Hooks{Run: m.run, Serve: m.serve, Roots: roots, Meter: m}
}

// run sets the monitor up. If that keeps failing, it fails the sandbox, since replies would otherwise wait for ever.
func (m *monitorPlugin) run(ctx context.Context, guest *channel.Client) {
	var monitor *scorer.Monitor
	failures := 0
	if !m.Retry(ctx, "setting up a monitor", func() error {
		job, err := m.scorers.GetScoreJob(ctx, m.Placement)
		if err == nil {
			monitor, err = m.openMonitor(ctx, guest, job, true)
		}
		for errors.Unwrap(err) != nil { // The channel wraps an error of the servers in words that would not help a user.
			err = errors.Unwrap(err)
		}
		if err != nil && !isPassing(err) && status.Code(err) != codes.FailedPrecondition && plugin.SessionErr(ctx, guest) == nil {
			failures++
			if failures == maxOpenTries {
				m.Fail(fmt.Errorf("the monitor could not be set up: %s", status.Convert(err).Message()))
			}
		}
		return err
	}) {
		return
	}
	defer monitor.Close()
	m.ask.Store(func(ctx context.Context, input []byte) (scorer.Answer, error) {
		return m.askMonitor(ctx, guest, monitor, input)
	})
	defer m.ask.Store(nil)
	<-ctx.Done()
}

func (m *monitorPlugin) serve(ctx context.Context, service, from string, conn net.Conn) {
	if service != officerpc.MonitorService {
		m.scorerPlugin.serve(ctx, service, from, conn)
		return
	}
	serveMonitorCalls(ctx, conn, func(ctx context.Context, input []byte) (scorer.Answer, error) {
		ask, err := m.ask.Await(ctx, func(ask askFunc) bool { return ask != nil })
		if err != nil {
			return scorer.Answer{}, err
		}
		return ask(ctx, input)
	})
}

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
