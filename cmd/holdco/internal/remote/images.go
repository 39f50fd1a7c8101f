//go:build linux

package remote

import (
	"context"
	"fmt"
	"io"
	"runtime"
	"slices"

	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/agent"
	"holdco/agent/image"
	"holdco/api"
	"holdco/cmd/holdco/internal/console"
	"holdco/cmd/holdco/internal/install"
	"holdco/internal/names"
	"holdco/internal/usageerror"
	"holdco/internal/wire"
)

// FindImage opens the image in the folder of that name, or else downloads the cluster's image of that name. cluster may
// be nil. It returns nil for "" and "host", which mean that a sandbox runs the host's own programs.
func FindImage(ctx context.Context, cluster *api.Client, name string, stderr io.Writer) (*image.Built, error) {
	if name == "" || name == wire.HostImage {
		return nil, nil
	}
	built, err := image.Open(name)
	switch {
	case err == nil:
		return built, nil
	case names.Check("image", name) != nil:
		return nil, usageerror.Errorf("%w", err)
	case cluster == nil:
		return nil, fmt.Errorf("there is no cluster to fetch the image %s from; name a folder that `holdco image build --output` made", name)
	}
	stored, err := cluster.ListImages(ctx, &emptypb.Empty{})
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(stored.Images, func(img *api.Image) bool { return img.Name == name })
	if i < 0 {
		return nil, fmt.Errorf("there is no image named %q; make it with `holdco image build`, or name one that `holdco image list` shows", name)
	}
	return fetchImage(ctx, cluster, stored.Images[i], stderr)
}

// FindImageOrNewest is like FindImage, but for an empty name it downloads the cluster's newest image for this machine's
// architecture. It returns nil if there is none.
func FindImageOrNewest(ctx context.Context, cluster *api.Client, name string, stderr io.Writer) (*image.Built, error) {
	if name != "" || cluster == nil {
		return FindImage(ctx, cluster, name, stderr)
	}
	stored, err := cluster.ListImages(ctx, &emptypb.Empty{})
	if err != nil {
		return nil, err
	}
	fitting := slices.DeleteFunc(stored.Images, func(img *api.Image) bool { return img.Arch != runtime.GOARCH })
	if len(fitting) == 0 {
		return nil, nil
	}
	newest := slices.MaxFunc(fitting, func(a, b *api.Image) int { return a.CreatedAt.AsTime().Compare(b.CreatedAt.AsTime()) })
	return fetchImage(ctx, cluster, newest, stderr)
}

func fetchImage(ctx context.Context, cluster *api.Client, stored *api.Image, stderr io.Writer) (*image.Built, error) {
	files, err := agent.FetchImage(ctx, cluster, install.CacheDir("images"), stored, func(progress string) { console.Note(stderr, "%s", progress) })
	if err != nil {
		return nil, err
	}
	return &image.Built{Root: files.Root, Kernel: files.Kernel, Modules: files.Modules, KernelVersion: stored.KernelVersion, Arch: stored.Arch}, nil
}
