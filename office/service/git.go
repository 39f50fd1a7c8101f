package service

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/paging"
	"holdco/internal/wire"
	"holdco/office"
	"holdco/office/internal/lists"
	"holdco/office/internal/officerpc"
	"holdco/office/service/internal/gitbundle"
	"holdco/office/spec"
)

// RenewPasswords drafts new git passwords for all workers. It is for a cluster restored from a backup, which has no sandboxes
// yet.
func RenewPasswords(tx *fsm.Tx) {
	for _, f := range firmsWith(tx.View, &officerpc.Live{}) {
		head := proto.CloneOf(f.head())
		head.Seed = []byte(rand.Text())
		tx.Put(f.name, f.group(), head)
	}
}

func (f firm) gitPassword(worker string) string {
	mac := hmac.New(sha256.New, f.head().GetSeed())
	mac.Write([]byte(worker))
	return hex.EncodeToString(mac.Sum(nil)[:16])
}

func (a foremanAPI) GetRepository(ctx context.Context, p *wire.Placement) (*officerpc.Repository, error) {
	caller, err := activeCaller(ctx, a.newView(), p, officerpc.GitPlugin)
	if err != nil {
		return nil, err
	}
	return &officerpc.Repository{Bundle: office.Bundle(caller), Manifests: caller.production().releasesManifests(), Direct: office.TagsReleaseNothing(caller),
		Review:       reviewOrders(caller.firm),
		AccessClosed: !spec.AccessOpen(office.Spec(caller)),
		StartCommit:  office.Spec(caller).GetRepo().GetCommit()}, nil
}

func (a foremanAPI) GitUp(ctx context.Context, r *officerpc.GitState) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, a.changeAsCaller(ctx, r.GetSandbox(), officerpc.GitPlugin, nil, func(d *draft, caller callingSandbox) error {
		head := proto.CloneOf(caller.head())
		head.GitReady, head.GitFailure = r.GetSandbox().Key(), r.GetFailure()
		d.setHead(head)
		return d.reportSandboxStates()
	})
}

func (a foremanAPI) Authorize(ctx context.Context, r *officerpc.Login) (*officerpc.Level, error) {
	caller, err := activeCaller(ctx, a.newView(), r.GetSandbox(), officerpc.GitPlugin)
	if err != nil || !hmac.Equal([]byte(r.GetPassword()), []byte(caller.gitPassword(r.GetWorker()))) {
		return &officerpc.Level{}, err
	}
	return &officerpc.Level{Authentic: true, Level: office.GitLevel(caller, r.GetWorker(), a.engine.Now())}, nil
}

// applyGitReport applies, exactly once, a report from the host of a firm's git sandbox. blob is the blob that
// command refers to, or nil.
func (a foremanAPI) applyGitReport(ctx context.Context, p *wire.Placement, blob *api.Blob, command office.Command) (*emptypb.Empty, error) {
	if err := a.checkBlob(ctx, blob); err != nil {
		return nil, err
	}
	reply := &emptypb.Empty{}
	return reply, a.changeAsCaller(ctx, p, officerpc.GitPlugin, reply, func(d *draft, caller callingSandbox) error {
		a.keepReadable(caller.firm)
		return d.apply(command)
	})
}

func (a foremanAPI) Pushed(ctx context.Context, r *officerpc.Push) (*emptypb.Empty, error) {
	push := office.Pushed{Worker: r.GetWorker(), Bundle: r.GetBundle(), Fresh: r.GetFresh(), Version: r.GetVersion(), PullRequests: r.GetPullRequests(),
		Refs: lists.Map(r.GetRefs(), refOf)}
	return a.applyGitReport(ctx, r.GetSandbox(), r.GetBundle(), push)
}

func refOf(ref *officerpc.Ref) office.Ref {
	return office.Ref{Name: ref.GetName(), Old: ref.GetOld(), New: ref.GetNew(), History: ref.GetHistory(), Authors: ref.GetAuthors(), Writers: ref.GetWriters()}
}

func (a foremanAPI) PushRefused(ctx context.Context, r *officerpc.PushRefusal) (*emptypb.Empty, error) {
	return a.applyGitReport(ctx, r.GetSandbox(), nil, office.PushRefused{Worker: r.GetWorker(), Reason: r.GetReason(), Admin: r.GetAdmin()})
}

func (a foremanAPI) Released(ctx context.Context, r *officerpc.Release) (*emptypb.Empty, error) {
	return a.applyGitReport(ctx, r.GetSandbox(), r.GetSite(), office.Released{Tag: r.GetTag(), Commit: r.GetCommit(), Site: r.GetSite(),
		Problem: r.GetProblem(), Omitted: r.GetOmitted(), Authors: r.GetAuthors()})
}

// repository opens a firm's repository from the bundle of its last push, which still exists when the git sandbox is gone.
func (s *service) repository(ctx context.Context, name string) (*gitbundle.Repository, error) {
	f, err := s.openFirm(ctx, s.newView(), name)
	if err != nil {
		return nil, err
	}
	return s.openBundle(ctx, office.Bundle(f))
}

// openBundle opens the repository in a bundle. nil stands for an empty repository.
func (s *service) openBundle(ctx context.Context, bundle *api.Blob) (*gitbundle.Repository, error) {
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
