//go:build linux

package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"holdco/agent/image"
	"holdco/api"
	"holdco/cmd/holdco/internal/interrupt"
	"holdco/cmd/holdco/internal/remote"
	"holdco/internal/names"
	"holdco/internal/usageerror"
)

// imageBuild holds the argument and the flags of `image build`.
type imageBuild struct {
	cmd                  *cobra.Command
	source, name, kernel string
}

func buildImageCommand() *cobra.Command {
	var b imageBuild
	var output string
	b.cmd = &cobra.Command{
		Use:   "build SOURCE",
		Short: "Build an image on this machine, and store it in the cluster",
		Long: `Build an image on this machine, and store it in the cluster.

SOURCE is a recipe (` + strings.Join(image.Recipes(), ", ") + `), a folder or a tar of a root file system,
an OCI archive, or an OCI reference with its tag or digest.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			b.source = args[0]
			b.name = cmp.Or(b.name, imageName(b.source))
			if err := image.CheckSource(b.source); err != nil {
				return err
			}
			if err := checkImageName(b.name); err != nil {
				return err
			}
			if b.isRecipe() && b.kernel != "" {
				return usageerror.Errorf("a recipe brings its own kernel; leave out --kernel")
			}
			interrupt.ExpectCleanup()
			if output != "" {
				return b.toFolder(output)
			}
			return connected(cmd, b.toCluster)
		},
	}
	flags := b.cmd.Flags()
	flags.StringVar(&b.name, "name", "", "the image's `name` in the cluster (default the source's)")
	flags.StringVar(&output, "output", "", "leave it in this `folder` instead, which needs no cluster")
	flags.StringVar(&b.kernel, "kernel", "", "take the kernel of this `image`, a folder or a name (default the cluster's newest, or else Debian's)")
	b.cmd.MarkFlagsMutuallyExclusive("name", "output")
	return b.cmd
}

// imageName derives a default name from the last part of a path or an OCI reference, without its extension, tag or digest.
func imageName(source string) string {
	name := filepath.Base(source)
	if end := strings.IndexAny(name, ".:@"); end > 0 {
		name = name[:end]
	}
	return names.From(name, "image")
}

func (b *imageBuild) isRecipe() bool { return slices.Contains(image.Recipes(), b.source) }

// build writes the image to dir. cluster is used only to fetch a kernel, and may be nil.
func (b *imageBuild) build(cluster *api.Client, dir string) (_ *image.Built, err error) {
	progress, flush := untrusted(b.cmd.ErrOrStderr())
	defer func() { err = cmp.Or(err, flush()) }()
	if b.isRecipe() {
		return image.Build(b.cmd.Context(), b.source, dir, progress)
	}
	kernelSource, err := remote.FindImageOrNewest(b.cmd.Context(), cluster, b.kernel, b.cmd.ErrOrStderr())
	if err != nil {
		return nil, err
	}
	return image.Convert(b.cmd.Context(), b.source, kernelSource, dir, progress)
}

func (b *imageBuild) toFolder(dir string) error {
	var cluster *api.Client
	if names.Check("image", b.kernel) == nil {
		if cluster = target(b.cmd).TryConnect(b.cmd.Context(), b.cmd.ErrOrStderr()); cluster != nil {
			defer cluster.Close()
		}
	}
	built, err := b.build(cluster, dir)
	if err != nil {
		return err
	}
	return showLine(b.cmd, map[string]string{"folder": dir, "kernel_version": built.KernelVersion, "arch": built.Arch},
		"Built it. To store it in a cluster, run: holdco image import %s %s", b.name, dir)
}

func (b *imageBuild) toCluster(client *api.Client) error {
	dir, err := os.MkdirTemp("", "holdco-image-")
	if err != nil {
		return fmt.Errorf("%w; set TMPDIR to a folder that you may write to", err)
	}
	built, err := b.build(client, dir)
	if err == nil {
		if err = storeImage(b.cmd, client, b.name, built); err != nil && b.cmd.Context().Err() == nil {
			return fmt.Errorf("%w\nThe build is kept; store it with `holdco image import %s %s`", err, b.name, dir)
		}
	}
	return cmp.Or(err, os.RemoveAll(dir))
}
