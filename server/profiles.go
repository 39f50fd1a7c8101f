package server

import (
	"cmp"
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

func findProfile(view *fsm.View, name string) (*api.Profile, error) {
	if profile := fsm.Get[*api.Profile](view, name); profile != nil {
		return profile, nil
	}
	return nil, status.Errorf(codes.NotFound, "there is no profile named %.80q; `holdco profile list` shows those there are", name)
}

func (e engine) ApplyProfile(ctx context.Context, profile *api.Profile) (*api.Profile, error) {
	if err := cmp.Or(names.Check("profile", profile.GetName()), policy.CheckProfile(profile)); err != nil {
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
	return findProfile(e.state.View(), r.GetName())
}

func (e engine) ListProfiles(context.Context, *emptypb.Empty) (*api.ListProfilesResponse, error) {
	return &api.ListProfilesResponse{Profiles: fsm.List[*api.Profile](e.state.View(), "")}, nil
}

func (e engine) DeleteProfile(ctx context.Context, r *api.Name) (*emptypb.Empty, error) {
	reply := &emptypb.Empty{}
	return reply, e.UpdateOnce(ctx, reply, func(tx *fsm.Tx) error {
		profile, err := findProfile(tx.View, r.GetName())
		if err == nil {
			tx.Delete(r.GetName(), profile)
		}
		return err
	})
}
