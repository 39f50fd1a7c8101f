package service

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"holdco/api"
	"holdco/internal/paging"
	"holdco/office"
	"holdco/office/service/internal/gitbundle"
)

// repository opens a firm's repository from the bundle of its last push, which still exists when the git sandbox is gone.
func (s *service) repository(ctx context.Context, name string) (*gitbundle.Repository, error) {
	f, err := s.openFirm(ctx, s.newView(), name)
	if err != nil {
		return nil, err
	}
	bundle := office.Bundle(f)
	if bundle == nil {
		return &gitbundle.Repository{}, nil
	}
	return s.repositoryCache.get(bundle.GetDigest(), func() (*gitbundle.Repository, error) {
		file, err := s.engine.OpenBlob(ctx, bundle)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		repository, err := gitbundle.Read(file)
		if err != nil {
			return nil, status.Error(codes.FailedPrecondition, err.Error())
		}
		return repository, nil
	})
}

func (o officeAPI) ListRefs(ctx context.Context, r *api.Name) (*api.ListRefsResponse, error) {
	repository, err := o.repository(ctx, r.GetName())
	if err != nil {
		return nil, err
	}
	return &api.ListRefsResponse{Refs: repository.Refs()}, nil
}

func (o officeAPI) ListCommits(ctx context.Context, r *api.ListCommitsRequest) (*api.ListCommitsResponse, error) {
	repository, err := o.repository(ctx, r.GetName())
	if err != nil {
		return nil, err
	}
	commits, more, err := repository.Log(r.GetRef(), int(r.GetOffset()), paging.Limit(r.GetLimit()))
	if err != nil {
		return nil, status.Errorf(codes.NotFound, "%.200q: %v; give a whole name, such as refs/heads/main", r.GetRef(), err)
	}
	return &api.ListCommitsResponse{Commits: commits, More: more}, nil
}

func (o officeAPI) GetDiff(ctx context.Context, r *api.GetDiffRequest) (*api.Diff, error) {
	repository, err := o.repository(ctx, r.GetName())
	if err != nil {
		return nil, err
	}
	diff, err := repository.Diff(r.GetCommit())
	if err != nil {
		return nil, status.Errorf(codes.NotFound, "%.200q: %v; give all 40 digits of its id", r.GetCommit(), err)
	}
	return diff, nil
}
