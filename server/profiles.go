package server

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/names"
	"holdco/policy"
)

const maxProfiles = 1000

func (e engine) ApplyProfile(ctx context.Context, profile *api.Profile) (*api.Profile, error) {
	if err := names.Check("profile", profile.GetName()); err != nil {
		return nil, invalid(err)
	}
	if err := policy.CheckProfile(profile); err != nil {
		return nil, invalid(err)
	}
	return profile, e.UpdateOnce(ctx, &emptypb.Empty{}, func(tx *fsm.Tx) error {
		if fsm.Get[*api.Profile](tx.View, profile.GetName()) == nil && len(tx.Rows(proto.MessageName(profile), "")) >= maxProfiles {
			return status.Errorf(codes.FailedPrecondition, "a cluster holds at most %d profiles; remove one with `holdco profile rm`", maxProfiles)
		}
		tx.Put(profile.GetName(), "", proto.CloneOf(profile))
		return nil
	})
}

func (e engine) GetProfile(_ context.Context, r *api.Name) (*api.Profile, error) {
	return find[*api.Profile](e.state.View(), "profile", r.GetName())
}

func (e engine) ListProfiles(context.Context, *emptypb.Empty) (*api.ListProfilesResponse, error) {
	return &api.ListProfilesResponse{Profiles: fsm.List[*api.Profile](e.state.View(), "")}, nil
}

func (e engine) DeleteProfile(ctx context.Context, r *api.Name) (*emptypb.Empty, error) {
	reply := &emptypb.Empty{}
	return reply, e.UpdateOnce(ctx, reply, func(tx *fsm.Tx) error {
		profile, err := find[*api.Profile](tx.View, "profile", r.GetName())
		if err == nil {
			tx.Delete(r.GetName(), profile)
		}
		return err
	})
}
