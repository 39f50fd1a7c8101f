package main

import (
	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/agent/image"
	"holdco/api"
	"holdco/cmd/holdco/internal/console"
	"holdco/cmd/holdco/internal/remote"
	"holdco/internal/names"
	"holdco/internal/usageerror"
)

func imageCommand() *cobra.Command {
	return group("image", "Make and keep what VMs boot from",
		buildImageCommand(),
		command("import NAME FOLDER", "Store an image that `image build --output` made", importImage),
		listCommand("List images", callWithNoArgs((*api.Client).ListImages, showImages)),
		removeCommand("NAME", "Delete an image", callWithName((*api.Client).DeleteImage, showRemoved)),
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
	img, err := remote.UploadImage(cmd.Context(), client, name, built, cmd.ErrOrStderr())
	if err != nil {
		return err
	}
	for _, old := range earlier.GetImages() {
		if old.GetName() == name && old.GetRoot().GetDigest() != img.GetRoot().GetDigest() {
			note(cmd, "This replaces the image %s of %s. Sandboxes and firms that run on it keep it, and a sweep that does pauses.", name, dateTime(old.GetCreatedAt()))
		}
	}
	return showLine(cmd, img, "Stored image %s (%s, Linux %s).", name, imageSize(img), img.KernelVersion)
}

func imageSize(img *api.Image) string {
	return console.ByteSize(img.Root.GetSize() + img.Kernel.GetSize() + img.Modules.GetSize())
}

func showImages(cmd *cobra.Command, reply *api.ListImagesResponse) error {
	const none = "There are no images. Make one with `holdco image build debian`."
	return showList(cmd, reply.Images, none, "IMAGE ARCH KERNEL SIZE CREATED", func(img *api.Image) []string {
		return []string{img.Name, img.Arch, img.KernelVersion, imageSize(img), dateTime(img.CreatedAt)}
	})
}
