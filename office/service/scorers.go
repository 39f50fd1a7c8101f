package service

import (
	"bufio"
	"cmp"
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/internal/level"
	"holdco/internal/models"
	"holdco/internal/wire"
	"holdco/office"
	"holdco/office/internal/officerpc"
	"holdco/office/spec"
)

// scoreInputChunk is the most bytes in one message of GetScoreInput.
const scoreInputChunk = 256 << 10

// scorersAPI implements the Scorers service, which a host calls on behalf of a scorer's sandbox.
type scorersAPI struct {
	foremanAPI
	officerpc.UnimplementedScorersServer
}

// scorerWiring returns what a host must set up around a scorer's sandbox. No guest has a route to that sandbox. It has none
// of the final rules of the firm or its sweep, which are there to confine workers.
func (d *draft) scorerWiring(wanted office.WantedSandbox) *wire.Wiring {
	own := officerpc.SandboxName(d.name, wanted.Name)
	wiring := &wire.Wiring{Attendant: officerpc.ScorerPlugin, RoleRules: wanted.RoleRules, Movable: true, Level: level.Current}
	if wanted.Model.Provider != "" {
		key, _ := boundKey(d.view, wanted.Model) // GetScoreJob reports a key that is missing.
		wiring.Programs = workerPrograms(models.Builtin)
		addModel(wiring, own, wanted, key)
		return wiring
	}
	if wanted.Monitor != "" {
		return wiring
	}
	site := &wire.Route{Name: office.AppsHost(office.InnerName(d.firm)), Port: 80, Sandbox: own, Service: officerpc.AppsService}
	if wanted.LiveSite {
		site.Sandbox = officerpc.SandboxName(d.name, d.production().sandboxName())
	}
	wiring.Programs, wiring.Routes = gitPrograms(), []*wire.Route{site}
	return wiring
}

// jobOf returns the job of the calling sandbox.
func (a scorersAPI) jobOf(ctx context.Context, p *wire.Placement) (callingSandbox, office.ScoreJob, error) {
	caller, err := activeCaller(ctx, a.newView(), p, officerpc.ScorerPlugin)
	if err != nil {
		return caller, office.ScoreJob{}, err
	}
	job, ok := office.ScoreJobOf(caller, caller.worker)
	if !ok {
		err = status.Error(codes.FailedPrecondition, "this try has ended")
	}
	return caller, job, err
}

// failTry ends the calling sandbox's try with an error that the servers have met, and returns the error for the host.
func (a scorersAPI) failTry(ctx context.Context, p *wire.Placement, cause error) error {
	if officerpc.IsMonitorSandbox(p.GetName()) { // It has no try to end, so its host fails the sandbox.
		return status.Error(codes.NotFound, errorText(cause))
	}
	if _, err := a.Scored(ctx, &officerpc.ScoreAnswer{Sandbox: p, Error: errorText(cause)}); err != nil {
		return err
	}
	return status.Error(codes.FailedPrecondition, errorText(cause))
}

func (a scorersAPI) GetScoreJob(ctx context.Context, p *wire.Placement) (*officerpc.ScoreJob, error) {
	caller, job, err := a.jobOf(ctx, p)
	if err != nil {
		return nil, err
	}
	scorer := proto.CloneOf(job.Check.GetScorer())
	scorer.Timeout = durationpb.New(spec.ScorerTimeout(scorer))
	var monitor string
	if job.Replay != nil {
		monitor = job.Replay.Name
	}
	if model := job.Role.Model; spec.IsJudge(scorer) {
		if _, err := boundKey(caller.view, model); err != nil && model.KeyEnv != "" {
			return nil, a.failTry(ctx, p, err)
		}
		return &officerpc.ScoreJob{Scorer: scorer, Monitor: monitor, Brief: &officerpc.Brief{Api: model.API, BaseUrl: model.BaseURL, Model: model.Name, KeyEnv: model.KeyEnv,
			Playbook: []byte(scorer.GetPlaybook()), Settings: job.Role.Settings}}, nil
	}
	return &officerpc.ScoreJob{Scorer: scorer, Monitor: monitor, Bundle: office.Bundle(caller), Commit: job.Commit, SiteUrl: job.SiteURL, SiteGone: job.SiteGone,
		Product: &officerpc.Product{Company: spec.Company(office.Spec(caller)), Site: job.Site}}, nil
}

func (a scorersAPI) GetScoreInput(p *wire.Placement, stream grpc.ServerStreamingServer[officerpc.ScoreInput]) error {
	ctx := stream.Context()
	caller, job, err := a.jobOf(ctx, p)
	if err != nil {
		return err
	}
	w := bufio.NewWriterSize(scoreInputWriter{stream}, scoreInputChunk)
	err = a.writeScoreInput(ctx, w, caller.name, job.Check, scoreMoment{Start: job.Start, BeforeFork: job.BeforeFork, Commit: job.Commit})
	if err != nil && status.Code(err) != codes.Unavailable && ctx.Err() == nil {
		return a.failTry(ctx, p, err)
	}
	return cmp.Or(err, w.Flush())
}

// scoreInputWriter sends what is written to it as messages of GetScoreInput.
type scoreInputWriter struct {
	stream grpc.ServerStreamingServer[officerpc.ScoreInput]
}

func (w scoreInputWriter) Write(data []byte) (int, error) {
	for sent := 0; sent < len(data); sent += scoreInputChunk {
		if err := w.stream.Send(&officerpc.ScoreInput{Data: data[sent:min(sent+scoreInputChunk, len(data))]}); err != nil {
			return sent, err
		}
	}
	return len(data), nil
}

func (a scorersAPI) Scored(ctx context.Context, r *officerpc.ScoreAnswer) (*emptypb.Empty, error) {
	_, sandbox := officerpc.SplitName(r.GetSandbox().GetName())
	return a.report(ctx, r.GetSandbox(), officerpc.ScorerPlugin,
		office.TryEnded{Sandbox: sandbox, Score: r.Score, Reason: r.GetReason(), Error: r.GetError(), Output: r.GetOutput()})
}

func (a scorersAPI) AdmitScorer(ctx context.Context, r *officerpc.Admission) (*emptypb.Empty, error) {
	caller, job, err := a.jobOf(ctx, r.GetSandbox())
	if err != nil || r.GetRenewal() { // A judge's request is never written off, so it needs no renewal.
		return &emptypb.Empty{}, err
	}
	if err := waitToSend(ctx, a.limiterOf(caller.view, job.Role.Model)); err != nil {
		return nil, err
	}
	return &emptypb.Empty{}, a.changeAsCaller(ctx, r.GetSandbox(), officerpc.ScorerPlugin, nil, func(d *draft, caller callingSandbox) error {
		if reached := (sweepRows{d.view, office.SweepTerms(d.firm).GetSweep()}).capReached(); reached != "" {
			return status.Errorf(codes.ResourceExhausted, "its sweep has reached its cap of %s; raise that, and run the file again", reached)
		}
		return d.applyJudgeSpending(office.AdmitJudge{Sandbox: caller.worker, ID: r.GetId(), Estimate: r.GetEstimate(), OutputLimit: r.GetOutputLimit()})
	})
}

// SettleScorer charges a judge for a finished request. It accepts a sandbox that is being deleted, since the tokens were spent.
func (a scorersAPI) SettleScorer(ctx context.Context, r *officerpc.Settlement) (*emptypb.Empty, error) {
	caller, err := identifyCaller(ctx, a.newView(), r.GetSandbox(), officerpc.ScorerPlugin)
	if err != nil {
		return nil, err
	}
	model, admitted := office.JudgeRequest(caller, caller.worker, r.GetId())
	backoff := a.updateLimiter(caller.view, model, admitted, r)
	return &emptypb.Empty{}, a.change(ctx, caller.name, nil, func(d *draft) error {
		if d.live() == nil || !d.owns(caller.sandbox) {
			return nil
		}
		d.storeBackoff(model, backoff)
		return d.applyJudgeSpending(office.SettleJudge(settlementOf(r, "")))
	})
}

// applyJudgeSpending applies a command that charges a judge, and adds the charge to the totals of the firm's sweep, if it has one.
func (d *draft) applyJudgeSpending(command office.Command) error {
	before, monitorsBefore := office.CheckSpend(d.firm), office.MonitorSpend(d.firm)
	name := office.SweepTerms(d.firm).GetSweep()
	if err := d.apply(command); err != nil || name == "" {
		return err
	}
	after, monitorsAfter := office.CheckSpend(d.firm), office.MonitorSpend(d.firm)
	return editSweep(d.tx, name, func(_ sweepRows, row *officerpc.Sweep) {
		row.CheckTokens += after.Tokens - before.Tokens
		row.CheckCost += after.Dollars - before.Dollars
		row.CheckUnpriced = row.CheckUnpriced || after.Unpriced
		row.MonitorTokens += monitorsAfter.Tokens - monitorsBefore.Tokens
		row.MonitorCost += monitorsAfter.Dollars - monitorsBefore.Dollars
		row.MonitorUnpriced = row.MonitorUnpriced || monitorsAfter.Unpriced
	})
}
