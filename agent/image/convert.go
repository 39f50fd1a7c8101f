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

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"holdco/agent/image/rootfs"
	"holdco/internal/channel"
	"holdco/internal/unblock"
	"holdco/internal/usageerror"
)

// Convert makes an image in dir, as Build does, from a folder, a tar, an OCI archive or an OCI reference. Those sources have no
// kernel, so it copies the kernel of donor, an existing image. If donor is nil, it fetches Debian's kernel.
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
	return publish(work, dir, m)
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

// keepEnv stores an OCI image's environment variables in the tree. Without them, the image's programs are often not on PATH.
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

// reader turns a source into a root file system.
type reader struct {
	ctx        context.Context
	work, arch string
	progress   io.Writer
}

func (r reader) read(source string) (*rootfs.Tree, error) {
	info, err := os.Stat(source)
	if err != nil {
		return r.pull(source)
	}
	// A folder or a pipe has no size from which to derive limits, so it gets the highest.
	limits := rootfs.LimitsFor(rootfs.MaxBytes)
	if info.Mode().IsRegular() {
		limits = rootfs.LimitsFor(info.Size())
	}
	fmt.Fprintln(r.progress, "Reading the files")
	tree, err := rootfs.New(r.work, limits)
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		err = tree.AddFolder(r.ctx, source, filepath.Dir(r.work))
	} else {
		err = r.addArchive(tree, source)
	}
	switch {
	case err != nil:
	case len(tree.List("")) == 0:
		err = errors.New("it holds no files")
	case tree.Has("oci-layout") && tree.Has("index.json"):
		defer tree.Close()
		return r.readLayout(tree, limits.Bytes)
	case tree.Has("manifest.json") && !tree.Has("bin") && !tree.Has("usr") && !tree.Has("etc"):
		defer tree.Close()
		return r.readSaved(tree, limits)
	default:
		return tree, nil
	}
	return nil, errors.Join(err, tree.Close())
}

func (r reader) addArchive(tree *rootfs.Tree, path string) error {
	file, err := unblock.Open(r.ctx, path)
	if err != nil {
		return err
	}
	defer file.Close()
	return tree.AddArchive(r.ctx, file)
}

// readSaved reads the older format of `docker save`, which is not an OCI layout. go-containerregistry gets a sanitized copy.
func (r reader) readSaved(archive *rootfs.Tree, limits rootfs.Limits) (*rootfs.Tree, error) {
	clean := filepath.Join(r.work, "saved.tar")
	if err := writeFile(clean, archive.WriteTar); err != nil {
		return nil, err
	}
	defer os.Remove(clean)
	img, err := tarball.ImageFromPath(clean, nil)
	if err != nil {
		return nil, fmt.Errorf("%w; save one image alone, with `docker save NAME:TAG`", err)
	}
	return r.flatten(img, limits, layerForm{v1.Layer.Uncompressed, v1.Layer.DiffID})
}
