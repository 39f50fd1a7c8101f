package foreman

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync/atomic"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"holdco/agent"
	"holdco/api"
	"holdco/internal/channel"
	"holdco/internal/chunks"
	"holdco/internal/pipe"
	"holdco/netguard"
	"holdco/office/guestcmd"
	"holdco/office/host/internal/plugin"
	"holdco/office/host/scorer"
	"holdco/office/internal/officerpc"
	"holdco/office/internal/prompt"
)

// maxEvidence is the most bytes that a judge can be given. It is far more than any model's context holds.
const maxEvidence = 32 << 20

// scorerPlugin is the plugin for a scorer's sandbox. It makes one try at one score, and reports how that ended. It implements
// netguard.Meter for a judge's request.
type scorerPlugin struct {
	plugin.Base
	scorers officerpc.ScorersClient
	// answer is kept once the try has ended, in case the session ends before the servers have it.
	answer   atomic.Pointer[officerpc.ScoreAnswer]
	playbook atomic.Pointer[playbookServer]
	site     atomic.Pointer[scorerSite]
	// siteFailure says why the program could not reach the site. The program's answer is then about that fault, and so is not used.
	siteFailure atomic.Pointer[string]
	// turnedAway says why a judge's latest request did not reach its model. The sandbox sees only an HTTP status for that, or a long wait.
	turnedAway atomic.Pointer[string]
}

// scorerSite is what a host serves at $SITE_URL. It has no handler if gone says why there is no site.
type scorerSite struct {
	handler http.Handler
	gone    string
}

func scorerHooks(base plugin.Base, scorers officerpc.ScorersClient) agent.Hooks {
	s := &scorerPlugin{Base: base, scorers: scorers}
	_, roots := playbookIdentity()
	return agent.Hooks{Run: s.run, Serve: s.serve, Roots: roots, Meter: s, RouteFailed: func(cause string) { s.siteFailure.Store(&cause) }}
}

func (s *scorerPlugin) run(ctx context.Context, guest *channel.Client) {
	if s.answer.Load() == nil && !s.Retry(ctx, "running a scorer", func() error { return s.try(ctx, guest) }) {
		return
	}
	plugin.Call(ctx, &s.Base, "reporting a score", s.scorers.Scored, s.answer.Load())
	<-ctx.Done()
}

// try runs the scorer, and stores its answer. It returns an error, and stores nothing, if the servers or the sandbox were out of reach.
func (s *scorerPlugin) try(ctx context.Context, guest *channel.Client) error {
	job, err := s.scorers.GetScoreJob(ctx, s.Placement)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	run, killsBefore := s.runProgram, s.MemoryKills()
	if job.GetScorer().GetRun() == nil {
		run = s.runJudge
	}
	isReplay := job.GetMonitor() != ""
	if isReplay {
		run = func(ctx context.Context, guest *channel.Client, job *officerpc.ScoreJob) (scorer.Result, error) {
			return scorer.Result{}, s.replay(ctx, guest, job)
		}
	}
	result, err := run(ctx, guest, job)
	if lost := plugin.SessionErr(ctx, guest); lost != nil {
		return lost
	}
	for errors.Unwrap(err) != nil { // The channel wraps an error of the servers in words that would not help a user.
		err = errors.Unwrap(err)
	}
	switch {
	case isPassing(err):
		return err
	case err != nil:
		result.Error = "the scorer could not be given its input: " + status.Convert(err).Message()
	case s.MemoryKills() != killsBefore && !isReplay: // A replay has already counted that against the reply that it hit.
		result.Error = scorer.KilledForMemory
	}
	answer := &officerpc.ScoreAnswer{Sandbox: s.Placement, Error: plugin.UTF8(prompt.Clip(result.Error, maxComplaint)), Output: result.Output}
	if result.Error == "" && !isReplay {
		answer.Score, answer.Reason = &result.Score, plugin.UTF8(result.Reason)
	}
	s.answer.Store(answer)
	return nil
}

// isPassing reports whether an error of the servers will clear up by itself.
func isPassing(err error) bool {
	code := status.Code(err)
	return code == codes.Unavailable || code == codes.DeadlineExceeded || code == codes.Canceled || code == codes.Aborted
}

func (s *scorerPlugin) runProgram(ctx context.Context, guest *channel.Client, job *officerpc.ScoreJob) (scorer.Result, error) {
	// The site is fetched before the program starts, which would take a slow or failed fetch for a fault of the site.
	site := &scorerSite{gone: job.GetSiteGone()}
	if site.gone == "" {
		var err error
		if site.handler, err = openSite(ctx, &s.Base, job.GetProduct()); err != nil {
			return scorer.Result{}, err
		}
	}
	s.site.Store(site)
	s.siteFailure.Store(nil)

	program, blobs := describeProgram(job.GetScorer())
	program.Commit, program.SiteURL = job.GetCommit(), job.GetSiteUrl()
	if program.Commit != "" {
		program.BundleSize, blobs = job.GetBundle().GetSize(), append(blobs, job.GetBundle())
	}
	input, sink := io.Pipe()
	defer input.Close()
	go func() { sink.CloseWithError(s.sendInput(ctx, sink, blobs)) }()
	result, err := scorer.RunProgram(ctx, guest, program, input)
	if cause := s.siteFailure.Load(); cause != nil {
		result.Error = *cause
	}
	return result, err
}

// describeProgram lists a program's files for its sandbox, and returns their blobs in the same order.
func describeProgram(s *api.Scorer) (program guestcmd.Program, blobs []*api.Blob) {
	program.Timeout = s.GetTimeout().AsDuration()
	named := map[string]bool{}
	for _, file := range append([]*api.Reference{s.GetRun()}, s.GetFiles()...) {
		if !named[file.GetName()] {
			named[file.GetName()] = true
			program.Files, blobs = append(program.Files, guestcmd.File{Name: file.GetName(), Size: file.GetBlob().GetSize()}), append(blobs, file.GetBlob())
		}
	}
	return program, blobs
}

func (s *scorerPlugin) sendBlobs(ctx context.Context, to io.Writer, blobs []*api.Blob) error {
	for _, blob := range blobs {
		if blob.GetSize() == 0 {
			continue
		}
		content, err := api.Download(ctx, s.Engine, blob)
		if err != nil {
			return err
		}
		if size, err := io.Copy(to, content); err != nil || size != blob.GetSize() {
			return cmp.Or(err, fmt.Errorf("the blob %s has %d bytes, and not %d", blob.GetDigest(), size, blob.GetSize()))
		}
	}
	return nil
}

// sendInput writes the blobs, and then what the servers give the scorer.
func (s *scorerPlugin) sendInput(ctx context.Context, to io.Writer, blobs []*api.Blob) error {
	if err := s.sendBlobs(ctx, to, blobs); err != nil {
		return err
	}
	stream, err := s.scorers.GetScoreInput(ctx, s.Placement)
	if err == nil {
		_, err = io.Copy(to, chunks.Reader(stream.Recv))
	}
	return err
}

func (s *scorerPlugin) runJudge(ctx context.Context, guest *channel.Client, job *officerpc.ScoreJob) (scorer.Result, error) {
	s.turnedAway.Store(nil)
	stream, err := s.scorers.GetScoreInput(ctx, s.Placement)
	if err != nil {
		return scorer.Result{}, err
	}
	evidence, err := io.ReadAll(io.LimitReader(chunks.Reader(stream.Recv), maxEvidence+1))
	if err != nil {
		return scorer.Result{}, err
	}
	if len(evidence) > maxEvidence {
		return scorer.Result{Error: fmt.Sprintf("the evidence is over %d MiB; list less under reads", maxEvidence>>20)}, nil
	}
	s.playbook.Store(newPlaybookServer(job.GetBrief()))
	result, err := scorer.RunJudge(ctx, guest, turnSettings(s.Sandbox, job.GetBrief()), job.GetScorer().GetSettings().GetPrompt(), evidence,
		job.GetScorer().GetTimeout().AsDuration())
	if cause := s.turnedAway.Load(); cause != nil && result.Error != "" {
		result.Error = *cause
	}
	return result, err
}

func (s *scorerPlugin) serve(ctx context.Context, service, _ string, conn net.Conn) {
	defer conn.Close()
	switch site := s.site.Load(); {
	case service == officerpc.PlaybookService:
		servePlaybook(ctx, conn, s.Sandbox, &s.playbook)
	case service != officerpc.AppsService || site == nil:
	case site.gone != "":
		s.siteFailure.Store(&site.gone)
	default:
		pipe.ServeHTTP(ctx, conn, &http.Server{Handler: site.handler})
	}
}

func (s *scorerPlugin) Admit(ctx context.Context, id string, estimate, outputLimit int64) error {
	if _, err := s.scorers.AdmitScorer(ctx, &officerpc.Admission{Sandbox: s.Placement, Id: id, Estimate: estimate, OutputLimit: outputLimit}); err != nil {
		if refusal := status.Convert(err); refusal.Code() == codes.ResourceExhausted {
			s.turnedAway.Store(new(refusal.Message()))
		}
		return admissionError(err)
	}
	s.turnedAway.Store(nil)
	return nil
}

func (s *scorerPlugin) Renew(ctx context.Context, id string) error {
	_, err := s.scorers.AdmitScorer(ctx, &officerpc.Admission{Sandbox: s.Placement, Id: id, Renewal: true})
	return err
}

func (s *scorerPlugin) Settle(ctx context.Context, id string, u netguard.Usage) error {
	if u.Throttled {
		s.turnedAway.Store(new(fmt.Sprintf("the model's provider turned the request away until the scorer's timeout; score again once it has recovered, "+
			"or raise the timeout (HTTP %d: %s)", u.Status, prompt.Line(u.Failure))))
	}
	_, err := s.scorers.SettleScorer(ctx, settlement(s.Placement, id, u))
	return err
}
