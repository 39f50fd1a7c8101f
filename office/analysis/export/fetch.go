package export

import (
	"context"
	"io"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"holdco/api"
	"holdco/internal/rpc"
)

// Fetch reads a firm through the public API. The Source that it returns goes on using the client for events and blobs.
func Fetch(ctx context.Context, client *api.Client, firm string) (_ *Source, err error) {
	name, remote := &api.Name{Name: firm}, remoteFirm{client, firm}
	s := &Source{ReadEvents: remote.readEvents, CopyBlob: remote.copyBlob, ReadPull: remote.readPull}
	if s.Firm, err = client.GetFirm(ctx, name); err != nil {
		return nil, err
	}
	offset := client.ClockOffset(ctx)
	s.Time = time.Now().Add(-offset)
	if s.Manifest, err = client.GetManifest(ctx, name); err != nil {
		return nil, err
	}
	if s.Bundle, err = client.GetBundle(ctx, name); err != nil {
		return nil, err
	}
	tasks, err := client.ListTasks(ctx, name)
	if err != nil {
		return nil, err
	}
	requests, err := client.ListRequests(ctx, name)
	if err != nil {
		return nil, err
	}
	checkpoints, err := client.ListCheckpoints(ctx, name)
	if err != nil {
		return nil, err
	}
	mail, err := client.ListMail(ctx, name)
	if err != nil {
		return nil, err
	}
	drive, err := client.ListDrive(ctx, name)
	if err != nil {
		return nil, err
	}
	scores, err := client.ListScores(ctx, name)
	if err != nil && status.Code(err) != codes.Unimplemented { // A server of the first release has no scores.
		return nil, err
	}
	pulls, err := client.ListPullRequests(ctx, name)
	if err != nil && status.Code(err) != codes.Unimplemented { // Nor has it pull requests.
		return nil, err
	}
	s.Pulls = pulls.GetPullRequests()
	s.Tasks, s.Requests, s.Checkpoints = tasks.GetTasks(), requests.GetRequests(), checkpoints.GetCheckpoints()
	s.Mail, s.Drive, s.Scores = mail.GetMail(), drive.GetFiles(), scores.GetScores()
	steps, err := client.ListSteps(ctx, &api.ListStepsRequest{Name: firm})
	if err != nil {
		return nil, err
	}
	return s, rpc.Each(steps.Recv, func(step *api.Step) error {
		s.Steps = append(s.Steps, step)
		return nil
	})
}

// FetchSweep reads a sweep's report and its list of runs through the public API. The Sweep that it returns goes on using the client.
func FetchSweep(ctx context.Context, client *api.Client, name string) (_ *Sweep, err error) {
	s := &Sweep{ReadFirm: func(ctx context.Context, firm string) (*Source, error) { return Fetch(ctx, client, firm) }}
	if s.Report, err = client.GetSweepReport(ctx, &api.Name{Name: name}); err != nil {
		return nil, err
	}
	runs, err := client.ListSweepRuns(ctx, &api.Name{Name: name})
	if err != nil {
		return nil, err
	}
	return s, rpc.Each(runs.Recv, func(run *api.SweepRun) error {
		s.Runs = append(s.Runs, run)
		return nil
	})
}

type remoteFirm struct {
	client *api.Client
	name   string
}

func (r remoteFirm) readEvents(ctx context.Context, read func(*api.Event) error) (behind []string, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := r.client.ListEvents(ctx, &api.ListEventsRequest{Firm: r.name})
	if err != nil {
		return nil, err
	}
	if err := rpc.Each(stream.Recv, read); err != nil {
		return nil, err
	}
	return stream.Trailer().Get(rpc.BehindKey), nil
}

func (r remoteFirm) readPull(ctx context.Context, listed *api.PullRequest) (*api.PullRequest, error) {
	return r.client.GetPullRequest(ctx, &api.GetPullRequestRequest{Name: r.name, Id: listed.GetId()})
}

func (r remoteFirm) copyBlob(ctx context.Context, w io.Writer, blob *api.Blob) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	content, err := api.Download(ctx, r.client, blob)
	if err != nil {
		return err
	}
	_, err = io.Copy(w, content)
	return err
}
