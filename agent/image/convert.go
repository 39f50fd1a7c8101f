package image

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"holdco/agent/image/rootfs"
	"holdco/internal/channel"
	"holdco/internal/usageerror"
)

// Convert makes an image in dir, as Build does, from a folder, a tar, an OCI archive or an OCI reference. Those sources
// have no kernel, so it takes the kernel of the image donor or, if donor is nil, fetches Debian's.
func Convert(ctx context.Context, source string, donor *Built, dir string, progress io.Writer) (*Built, error) {
	if err := errors.Join(CheckSource(source), checkTarget(dir)); err != nil {
		return nil, err
	}
	if donor == nil {
		if err := checkHost(); err != nil {
			return nil, fmt.Errorf("%w; or take the kernel of an image that you have, with --kernel", err)
		}
	} else if _, err := exec.LookPath("tar2sqfs"); err != nil {
		return nil, errors.New("building an image needs tar2sqfs on PATH; on Debian or Ubuntu, run `apt-get install squashfs-tools-ng`")
	}
	work, release, err := lockFolder(dir)
	if err != nil {
		return nil, err
	}
	defer release()
	m := manifest{Version: formatVersion, Arch: "amd64"}
	if donor != nil {
		m.Arch = donor.Arch
	}
	tree, err := reader{ctx: ctx, work: work, arch: m.Arch, progress: progress}.read(source)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source, err)
	}
	defer tree.Close()
	if !tree.Has("bin/sh") {
		fmt.Fprintln(progress, "This image has no /bin/sh, so its sandboxes can run only the programs that they name")
	}
	if err := addStandardFolders(tree); err != nil {
		return nil, fmt.Errorf("%s: %w", source, err)
	}
	fmt.Fprintln(progress, "Packing the root file system")
	if m.Programs, err = pack(ctx, filepath.Join(work, rootFile), tree.WriteTar); err != nil {
		return nil, err
	}
	if m.KernelVersion, err = takeKernel(ctx, donor, work, progress); err != nil {
		return nil, err
	}
	if err := publish(work, dir, m); err != nil {
		return nil, err
	}
	return Open(dir)
}

// CheckSource returns an error if source is neither a recipe nor something that Convert accepts. It contacts no registry.
func CheckSource(source string) error {
	_, err := os.Stat(source)
	switch {
	case err == nil || slices.Contains(Recipes(), source):
		return nil
	case !strings.ContainsAny(source, ":/@."):
		return usageerror.Errorf("%.100q is no recipe (%s), file or folder; for an OCI image, give its tag too, as in %.100[1]s:latest", source, strings.Join(Recipes(), ", "))
	case isReference(source):
		_, err = parseReference(source)
	}
	if err != nil {
		return usageerror.Errorf("%w; give a recipe, a folder, a tar, an OCI archive, or an OCI reference with its tag", err)
	}
	return nil
}

// isReference reports whether source looks like an OCI reference, so that a mistyped path is never sent to a registry.
func isReference(source string) bool {
	archive := slices.Contains([]string{".tar", ".tgz", ".gz", ".zst", ".bz2", ".xz"}, filepath.Ext(source))
	return !archive && !strings.HasPrefix(source, ".") && !filepath.IsAbs(source) && strings.ContainsAny(source, ":@")
}

// addStandardFolders adds the folders that a guest expects, where the source lacks them.
func addStandardFolders(tree *rootfs.Tree) error {
	for name, mode := range map[string]int64{"dev": 0o755, "etc": 0o755, "proc": 0o755, "run": 0o755, "sys": 0o755, "tmp": 0o1777, "var/tmp": 0o1777} {
		if !tree.Has(name) {
			if err := tree.Add(&tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: mode}, nil); err != nil {
				return err
			}
		}
	}
	return nil
}

// keepEnv stores an OCI image's variables, without which its programs are often not on PATH.
func keepEnv(tree *rootfs.Tree, env []string) error {
	text := strings.Join(env, "\x00")
	if len(text) > channel.MaxImageEnv {
		return fmt.Errorf("its variables take %d bytes, and the limit is %d", len(text), channel.MaxImageEnv)
	}
	return tree.Add(&tar.Header{Typeflag: tar.TypeReg, Name: channel.ImageEnv, Mode: 0o644, Size: int64(len(text))}, strings.NewReader(text))
}

func takeKernel(ctx context.Context, donor *Built, work string, progress io.Writer) (version string, err error) {
	if donor != nil {
		return donor.KernelVersion, errors.Join(copyFile(donor.Kernel, filepath.Join(work, kernelFile)), copyFile(donor.Modules, filepath.Join(work, modulesFile)))
	}
	fmt.Fprintln(progress, "Fetching Debian's kernel")
	r, err := loadRecipe("debian")
	if err != nil {
		return "", err
	}
	tree := filepath.Join(work, "kernel.tar")
	if err := bootstrap(ctx, &recipe{Suite: r.Suite, Kernel: r.Kernel, Packages: []string{"kmod"}}, tree, progress); err != nil {
		return "", err
	}
	return extractBootFiles(tree, work)
}

func copyFile(from, to string) error {
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer in.Close()
	return writeFile(to, func(w io.Writer) error { _, err := io.Copy(w, in); return err })
}

func writeFile(path string, write func(io.Writer) error) error {
	out, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(write(out), out.Close())
}
