package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/agent/image"
	"holdco/api"
	"holdco/internal/names"
	"holdco/internal/rpc"
	"holdco/internal/termtext"
	"holdco/internal/usage"
	"holdco/internal/yamlfile"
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

func buildImageCommand() *cobra.Command {
	var name, output string
	cmd := &cobra.Command{
		Use:   "build RECIPE",
		Short: "Build an image on this machine, and store it in the cluster",
		Long:  "Build an image on this machine, and store it in the cluster.\n\nRecipes: " + strings.Join(image.Recipes(), ", "),
		Example: `  holdco image build debian
  holdco image build debian --output ./debian-image`,
		Args: takes("RECIPE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			recipe := args[0]
			if err := yamlfile.OneOf("RECIPE", recipe, image.Recipes()...); err != nil {
				return usage.Errorf("%w", err)
			}
			if output != "" {
				return buildToFolder(cmd, recipe, output)
			}
			name := cmp.Or(name, recipe)
			if err := checkImageName(name); err != nil {
				return err
			}
			return connected(cmd, func(client *api.Client) error { return buildToCluster(cmd, client, recipe, name) })
		},
	}
	cmd.Flags().StringVar(&name, "name", "", "the image's `name` in the cluster (default the recipe's)")
	cmd.Flags().StringVar(&output, "output", "", "leave it in this `folder` instead, which needs no cluster")
	cmd.MarkFlagsMutuallyExclusive("name", "output")
	return cmd
}

func checkImageName(name string) error {
	if name == "host" {
		return usage.Errorf(`in a profile, the image "host" means the host's own programs; choose another name`)
	}
	if err := names.Check("image", name); err != nil {
		return usage.Errorf("%w", err)
	}
	return nil
}

func buildToFolder(cmd *cobra.Command, recipe, dir string) error {
	built, err := image.Build(cmd.Context(), recipe, dir, cmd.ErrOrStderr())
	if err != nil {
		return err
	}
	return show(cmd, map[string]string{"folder": dir, "kernel_version": built.KernelVersion, "arch": built.Arch}, func(w io.Writer) {
		fmt.Fprintf(w, "Built it. To store it in a cluster, run: holdco image import %s %s\n", recipe, termtext.Line(dir))
	})
}

func buildToCluster(cmd *cobra.Command, client *api.Client, recipe, name string) error {
	dir, err := os.MkdirTemp("", "holdco-image-")
	if err != nil {
		return fmt.Errorf("%w; set TMPDIR to a folder that you may write to", err)
	}
	built, err := image.Build(cmd.Context(), recipe, dir, cmd.ErrOrStderr())
	if err == nil {
		if err = storeImage(cmd, client, name, built); err != nil && cmd.Context().Err() == nil {
			return fmt.Errorf("%w\nThe build is kept; store it with `holdco image import %s %s`", err, name, dir)
		}
	}
	return cmp.Or(err, os.RemoveAll(dir))
}

func importImage(cmd *cobra.Command, args []string) error {
	if err := checkImageName(args[0]); err != nil {
		return err
	}
	built, err := image.Open(args[1])
	if err != nil {
		return usage.Errorf("%w", err)
	}
	return connected(cmd, func(client *api.Client) error { return storeImage(cmd, client, args[0], built) })
}

func storeImage(cmd *cobra.Command, client *api.Client, name string, built *image.Built) error {
	img, err := uploadImage(cmd, client, name, built)
	if err != nil {
		return err
	}
	return show(cmd, img, func(w io.Writer) {
		fmt.Fprintf(w, "Stored image %s (%s, Linux %s).\n", name, imageSize(img), termtext.Line(img.KernelVersion))
	})
}

func uploadImage(cmd *cobra.Command, client *api.Client, name string, built *image.Built) (_ *api.Image, err error) {
	note(cmd, "Uploading the image")
	img := &api.Image{Name: name, KernelVersion: built.KernelVersion, Arch: built.Arch}
	for path, blob := range map[string]**api.Blob{built.Root: &img.Root, built.Kernel: &img.Kernel, built.Modules: &img.Modules} {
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
