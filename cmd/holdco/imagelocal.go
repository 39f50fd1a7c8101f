//go:build linux

package main

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/agent"
	"holdco/agent/driver"
	"holdco/agent/image"
	"holdco/api"
	"holdco/internal/names"
	"holdco/internal/usageerror"
	"holdco/internal/wire"
)

// localImage returns the image in a folder, or the cluster's by that name. It is nil for the host's own
// programs. cluster may be nil.
func localImage(cmd *cobra.Command, cluster *api.Client, name string) (*image.Built, error) {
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
	stored, err := cluster.ListImages(cmd.Context(), &emptypb.Empty{})
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(stored.Images, func(img *api.Image) bool { return img.Name == name })
	if i < 0 {
		return nil, fmt.Errorf("there is no image named %q; make it with `holdco image build`, or name one that `holdco image list` shows", name)
	}
	return fetchImage(cmd, cluster, stored.Images[i])
}

// newestImage returns nil if the cluster has none for this architecture.
func newestImage(cmd *cobra.Command, cluster *api.Client, arch string) (*image.Built, error) {
	stored, err := cluster.ListImages(cmd.Context(), &emptypb.Empty{})
	if err != nil {
		return nil, err
	}
	fitting := slices.DeleteFunc(stored.Images, func(img *api.Image) bool { return img.Arch != arch })
	if len(fitting) == 0 {
		return nil, nil
	}
	return fetchImage(cmd, cluster, slices.MaxFunc(fitting, func(a, b *api.Image) int { return a.CreatedAt.AsTime().Compare(b.CreatedAt.AsTime()) }))
}

func fetchImage(cmd *cobra.Command, cluster *api.Client, stored *api.Image) (*image.Built, error) {
	files, err := agent.FetchImage(cmd.Context(), cluster, cacheDir("images"), stored, func(progress string) { note(cmd, "%s", progress) })
	if err != nil {
		return nil, err
	}
	return &image.Built{Root: files.Root, Kernel: files.Kernel, Modules: files.Modules, KernelVersion: stored.KernelVersion, Arch: stored.Arch}, nil
}

func bootFiles(built *image.Built) *driver.Image {
	if built == nil {
		return nil
	}
	return &driver.Image{Root: built.Root, Kernel: built.Kernel, Modules: built.Modules}
}
