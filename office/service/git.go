package service

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/wire"
	"holdco/office"
	"holdco/office/internal/officerpc"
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
	return &officerpc.Repository{Bundle: office.Bundle(caller), Manifests: caller.production().releasesManifests(), Direct: office.ReleasesDirectly(caller)}, nil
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

// applyGitReport applies, once, a report from the host of a firm's git sandbox. blob is the blob that the command refers to, or
// nil.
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
	push := office.Pushed{Worker: r.GetWorker(), Bundle: r.GetBundle(), Fresh: r.GetFresh()}
	for _, ref := range r.GetRefs() {
		push.Refs = append(push.Refs, office.Ref{Name: ref.GetName(), Old: ref.GetOld(), New: ref.GetNew(), History: ref.GetHistory()})
	}
	return a.applyGitReport(ctx, r.GetSandbox(), r.GetBundle(), push)
}

func (a foremanAPI) PushRefused(ctx context.Context, r *officerpc.PushRefusal) (*emptypb.Empty, error) {
	return a.applyGitReport(ctx, r.GetSandbox(), nil, office.PushRefused{Worker: r.GetWorker(), Reason: r.GetReason(), Admin: r.GetAdmin()})
}

func (a foremanAPI) Released(ctx context.Context, r *officerpc.Release) (*emptypb.Empty, error) {
	return a.applyGitReport(ctx, r.GetSandbox(), r.GetSite(), office.Released{Tag: r.GetTag(), Commit: r.GetCommit(), Site: r.GetSite(), Problem: r.GetProblem()})
}
