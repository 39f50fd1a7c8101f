package service

import (
	"context"
	"errors"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/internal/yamlfile"
	"holdco/office"
	"holdco/office/internal/lists"
	"holdco/office/service/internal/gitbundle"
)

// This file shows a firm's pull requests to users and to checks. Diffs come from the stored bundle, so they need no sandbox.

func (o officeAPI) ListPullRequests(ctx context.Context, r *api.Name) (*api.ListPullRequestsResponse, error) {
	f, err := o.openFirm(ctx, o.newView(), r.GetName())
	if err != nil {
		return nil, err
	}
	return &api.ListPullRequestsResponse{PullRequests: office.PullRequests(f)}, nil
}

func (o officeAPI) GetPullRequest(ctx context.Context, r *api.GetPullRequestRequest) (*api.PullRequest, error) {
	f, err := o.openFirm(ctx, o.newView(), r.GetName())
	if err != nil {
		return nil, err
	}
	pull := lists.Find(office.PullRequests(f), func(p *api.PullRequest) bool { return strings.EqualFold(p.GetId(), r.GetId()) })
	if pull == nil {
		return nil, status.Errorf(codes.NotFound, "%s has no pull request %s; `holdco firm pulls %[1]s` lists them", f.name, yamlfile.Quote(r.GetId()))
	}
	return o.withDiff(ctx, f, pull)
}

// withDiff returns a copy of a pull request that has its diff. If its commit can't be read, the diff is empty and incomplete.
func (s *service) withDiff(ctx context.Context, f office.State, pull *api.PullRequest) (*api.PullRequest, error) {
	repository, err := s.openBundle(ctx, office.Bundle(f))
	if err != nil {
		return nil, err
	}
	pull = proto.CloneOf(pull)
	if pull.GetMergeCommit() != "" {
		pull.Diff, err = repository.Diff(pull.GetMergeCommit())
	} else {
		pull.Diff, err = repository.DiffSince(pull.GetBase(), pull.GetHead())
	}
	if errors.Is(err, gitbundle.ErrNoCommit) {
		pull.Diff, err = &api.Diff{Incomplete: true}, nil
	}
	return pull, err
}
