package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/agent/image"
	"holdco/api"
	"holdco/internal/names"
	"holdco/internal/rpc"
	"holdco/internal/termtext"
	"holdco/internal/usageerror"
)

// uploadPatience is how long an upload is repeated while the cluster has no leader.
const uploadPatience = 15 * time.Second

func init() { commands = append(commands, imageCommand) }

func imageCommand() *cobra.Command {
	return group("image", "Make and keep what VMs boot from",
		buildImageCommand(),
		&cobra.Command{
			Use:   "import NAME FOLDER",
			Short: "Store an image that `image build --output` made",
			Args:  takes("NAME", "FOLDER"),
			RunE:  importImage,
		},
		listCommand("List images", listImages),
		removeCommand("image", "NAME", "Delete an image", (*api.Client).DeleteImage),
	)
}

func checkImageName(name string) error {
	if name == "host" {
		return usageerror.Errorf(`in a profile, the image "host" means the host's own programs; choose another name`)
	}
	if err := names.Check("image", name); err != nil {
		return usageerror.Errorf("%w", err)
	}
	return nil
}

func importImage(cmd *cobra.Command, args []string) error {
	if err := checkImageName(args[0]); err != nil {
		return err
	}
	built, err := image.Open(args[1])
	if err != nil {
		return usageerror.Errorf("%w", err)
	}
	return connected(cmd, func(client *api.Client) error { return storeImage(cmd, client, args[0], built) })
}

func storeImage(cmd *cobra.Command, client *api.Client, name string, built *image.Built) error {
	earlier, err := client.ListImages(cmd.Context(), &emptypb.Empty{})
	if err != nil {
		return err
	}
	img, err := uploadImage(cmd, client, name, built)
	if err != nil {
		return err
	}
	for _, old := range earlier.GetImages() {
		if old.GetName() == name && old.GetRoot().GetDigest() != img.GetRoot().GetDigest() {
			note(cmd, "This replaces the image %s of %s. Sandboxes and firms that run on it keep it, and a sweep that does pauses.", name, dateTime(old.GetCreatedAt()))
		}
	}
	return show(cmd, img, func(w io.Writer) {
		fmt.Fprintf(w, "Stored image %s (%s, Linux %s).\n", name, imageSize(img), termtext.Line(img.KernelVersion))
	})
}

func uploadImage(cmd *cobra.Command, client *api.Client, name string, built *image.Built) (_ *api.Image, err error) {
	img := &api.Image{Name: name, KernelVersion: built.KernelVersion, Arch: built.Arch, Programs: built.Programs}
	for path, blob := range map[string]**api.Blob{built.Root: &img.Root, built.Kernel: &img.Kernel, built.Modules: &img.Modules} {
		if info, err := os.Stat(path); err == nil {
			note(cmd, "Uploading the image's %s (%s)", info.Name(), byteSize(info.Size()))
		}
		if *blob, err = uploadFile(cmd.Context(), client, path); err != nil {
			return nil, err
		}
	}
	return client.PutImage(cmd.Context(), img)
}

func uploadFile(ctx context.Context, client *api.Client, path string) (*api.Blob, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var blob *api.Blob
	err = rpc.Repeat(ctx, uploadPatience, func() (err error) {
		if _, err = file.Seek(0, io.SeekStart); err == nil {
			blob, err = api.Upload(ctx, client, file)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("uploading %s: %w", path, err)
	}
	return blob, nil
}

func imageSize(img *api.Image) string {
	return byteSize(img.Root.GetSize() + img.Kernel.GetSize() + img.Modules.GetSize())
}

func listImages(cmd *cobra.Command, client *api.Client) error {
	reply, err := client.ListImages(cmd.Context(), &emptypb.Empty{})
	if err != nil {
		return err
	}
	const none = "There are no images. Make one with `holdco image build debian`."
	return showList(cmd, reply.Images, none, "IMAGE ARCH KERNEL SIZE CREATED", func(img *api.Image) []string {
		return []string{img.Name, img.Arch, img.KernelVersion, imageSize(img), dateTime(img.CreatedAt)}
	})
}
