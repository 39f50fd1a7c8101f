package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"holdco/agent/image/rootfs"
	"holdco/internal/unblock"
)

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

// readSaved reads the format of `docker save` from before Docker adopted the OCI layout. The library gets a sanitized copy.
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
	return r.flatten(img, limits, func(layer v1.Layer) (io.ReadCloser, v1.Hash, error) {
		content, err := layer.Uncompressed()
		if err != nil {
			return nil, v1.Hash{}, err
		}
		digest, err := layer.DiffID()
		return content, digest, err
	})
}
