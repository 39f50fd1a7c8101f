package server

import (
	"cmp"
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/names"
	"holdco/internal/wire"
	"holdco/internal/yamlfile"
	"holdco/policy"
)

// This file stores what new sandboxes are made from: profiles, and the images that they name.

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

// ImageOf returns the image that a profile names, or nil if the profile uses the host's own programs.
func ImageOf(view *fsm.View, profile *api.Profile) (*api.Image, error) {
	name := cmp.Or(profile.GetImage(), wire.HostImage)
	image := fsm.Get[*api.Image](view, name)
	if image == nil && name != wire.HostImage {
		return nil, status.Errorf(codes.FailedPrecondition,
			"there is no image named %q; make it with `holdco image build`, or name one that `holdco image list` shows", name)
	}
	return image, nil
}

// imageFor is ImageOf for a new sandbox. A firm's sandbox gets the same build of the image as the firm's other sandboxes, so that
// rebuilding an image changes nothing in a running firm.
func imageFor(view *fsm.View, firm string, profile *api.Profile) (*api.Image, error) {
	if firm != "" {
		for _, other := range fsm.List[*wire.Sandbox](view, firm+".") {
			if image := other.GetImage(); image != nil && image.GetName() == profile.GetImage() && other.GetInfo().GetState() != wire.Deleting {
				return image, nil
			}
		}
	}
	return ImageOf(view, profile)
}

// probeImage returns the newest image for a CPU architecture, or nil. Hosts test their VM drivers with it.
func probeImage(view *fsm.View, arch string) (newest *api.Image) {
	for _, image := range fsm.List[*api.Image](view, "") {
		if image.GetArch() == arch && image.GetCreatedAt().AsTime().After(newest.GetCreatedAt().AsTime()) {
			newest = image
		}
	}
	return newest
}

func (e engine) PutImage(ctx context.Context, image *api.Image) (*api.Image, error) {
	if err := names.Check("image", image.GetName()); err != nil {
		return nil, invalid(err)
	}
	if err := yamlfile.OneOf("arch", image.GetArch(), "amd64", "arm64"); err != nil {
		return nil, invalid(err)
	}
	if image.GetName() == wire.HostImage {
		return nil, status.Error(codes.InvalidArgument, `the image name "host" stands for a host's own programs; choose another`)
	}
	for _, blob := range []*api.Blob{image.GetRoot(), image.GetKernel(), image.GetModules()} {
		if err := e.CheckBlob(ctx, blob); err != nil {
			return nil, err
		}
	}
	reply := &api.Image{}
	return reply, e.UpdateOnce(ctx, reply, func(tx *fsm.Tx) error {
		proto.Merge(reply, image)
		reply.CreatedAt = timestamppb.New(tx.Now)
		tx.Put(reply.GetName(), "", proto.CloneOf(reply))
		return nil
	})
}

func (e engine) ListImages(context.Context, *emptypb.Empty) (*api.ListImagesResponse, error) {
	return &api.ListImagesResponse{Images: fsm.List[*api.Image](e.state.View(), "")}, nil
}

func (e engine) DeleteImage(ctx context.Context, r *api.Name) (*emptypb.Empty, error) {
	reply := &emptypb.Empty{}
	return reply, e.UpdateOnce(ctx, reply, func(tx *fsm.Tx) error {
		image, err := find[*api.Image](tx.View, "image", r.GetName())
		if err != nil {
			return err
		}
		for _, sandbox := range fsm.List[*wire.Sandbox](tx.View, "") {
			if sandbox.GetImage().GetName() == r.GetName() {
				return status.Errorf(codes.FailedPrecondition, "the sandbox %s runs on %s; remove it, or end its firm, first", sandbox.GetInfo().GetName(), r.GetName())
			}
		}
		users, err := e.extension.NeedImage(ctx, tx.View, r.GetName())
		if err != nil {
			return err
		}
		if len(users) > 0 {
			return status.Errorf(codes.FailedPrecondition, "the %s needs %s for the sandboxes that it has yet to start; let it end, or cancel it, first", users[0], r.GetName())
		}
		tx.Delete(r.GetName(), image)
		return nil
	})
}
