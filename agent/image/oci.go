package image

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"golang.org/x/time/rate"

	"holdco/agent/image/rootfs"
)

const (
	maxLayers = 256
	// maxIndexes bounds the OCI indexes in an archive, since indexes may list each other.
	maxIndexes = 16
)

func parseReference(source string) (name.Reference, error) {
	return name.ParseReference(strings.TrimPrefix(source, "docker://"))
}

func (r reader) pull(source string) (*rootfs.Tree, error) {
	ref, err := parseReference(source)
	if err != nil {
		return nil, err
	}
	fmt.Fprintln(r.progress, "Asking", ref.Context().RegistryStr(), "for the image")
	img, err := remote.Image(ref, remote.WithContext(r.ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain),
		remote.WithPlatform(v1.Platform{OS: "linux", Architecture: r.arch}))
	if refusal, ok := errors.AsType[*transport.Error](err); ok && refusal.StatusCode == http.StatusNotFound {
		return nil, errors.New("the registry has no such image; check its name and its tag")
	} else if ok && (refusal.StatusCode == http.StatusUnauthorized || refusal.StatusCode == http.StatusForbidden) {
		return nil, errors.New("the registry refuses it; check its name, or sign in with `docker login`")
	} else if err != nil {
		return nil, fmt.Errorf("%w; check the name and the network, or pass an archive of the image", err)
	}
	return r.flattenPacked(img, rootfs.MaxBytes)
}

// readLayout reads an OCI layout. It copies the blobs to a new folder for go-containerregistry to read, so that no symbolic link
// in the source is ever followed on this machine.
func (r reader) readLayout(archive *rootfs.Tree, limit int64) (*rootfs.Tree, error) {
	dir, blobs := filepath.Join(r.work, "layout"), filepath.Join("blobs", "sha256")
	if err := os.MkdirAll(filepath.Join(dir, blobs), 0o700); err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	files, left := []string{"index.json"}, limit
	for _, blob := range archive.List(blobs) {
		files = append(files, filepath.Join(blobs, blob))
	}
	for _, file := range files {
		content := archive.Open(file)
		if content == nil {
			continue
		}
		left -= content.Size()
		if left < 0 { // Links can give one large file many names.
			return nil, fmt.Errorf("its blobs take more than %s, the limit for a source of its size", humanize.IBytes(uint64(limit)))
		}
		if err := writeFile(filepath.Join(dir, file), func(w io.Writer) error { _, err := io.Copy(w, content); return err }); err != nil {
			return nil, err
		}
	}
	index, err := layout.ImageIndexFromPath(dir)
	if err != nil {
		return nil, err
	}
	img, err := r.pick(index)
	if err != nil {
		return nil, err
	}
	return r.flattenPacked(img, limit-left)
}

// pick returns the only image for this architecture in an index, or an error if there are none or several.
func (r reader) pick(top v1.ImageIndex) (v1.Image, error) {
	found := map[v1.Hash]v1.ImageIndex{}
	indexes := []v1.ImageIndex{top}
	for i := 0; i < len(indexes); i++ {
		list, err := indexes[i].IndexManifest()
		if err != nil {
			return nil, err
		}
		for _, entry := range list.Manifests {
			switch p := entry.Platform; {
			case entry.MediaType.IsIndex() && len(indexes) == maxIndexes:
				return nil, fmt.Errorf("it has more than %d lists of images", maxIndexes)
			case entry.MediaType.IsIndex():
				inner, err := indexes[i].ImageIndex(entry.Digest)
				if err != nil {
					return nil, err
				}
				indexes = append(indexes, inner)
			case entry.MediaType.IsImage() && (p == nil || p.OS == "linux" && p.Architecture == r.arch):
				found[entry.Digest] = indexes[i]
			}
		}
	}
	for digest, index := range found {
		if len(found) == 1 {
			return index.Image(digest)
		}
	}
	return nil, fmt.Errorf("it holds %d images for linux/%s; save just one", len(found), r.arch)
}

// flattenPacked merges an image's compressed layers into one tree. To stop a decompression bomb, it limits the unpacked size in
// proportion to the layer sizes in the image's manifest. A manifest can overstate those, so their sum is capped at the argument most.
func (r reader) flattenPacked(img v1.Image, most int64) (*rootfs.Tree, error) {
	m, err := img.Manifest()
	if err != nil {
		return nil, err
	}
	var packed int64
	for _, layer := range m.Layers {
		if len(layer.URLs) > 0 {
			return nil, errors.New("one of its layers is to be fetched from elsewhere, which is not done; use an image that holds all its layers")
		}
		packed += min(max(layer.Size, 0), rootfs.MaxBytes)
	}
	fmt.Fprintf(r.progress, "It has %d layers, of %s in all\n", len(m.Layers), humanize.IBytes(uint64(packed)))
	return r.flatten(img, rootfs.LimitsFor(min(packed, most)), layerForm{v1.Layer.Compressed, v1.Layer.Digest})
}

// layerForm reads a layer's bytes in one form, compressed or not, and the digest that those bytes must have.
type layerForm struct {
	open   func(v1.Layer) (io.ReadCloser, error)
	digest func(v1.Layer) (v1.Hash, error)
}

func (r reader) flatten(img v1.Image, limits rootfs.Limits, form layerForm) (_ *rootfs.Tree, err error) {
	config, err := img.ConfigFile()
	if err != nil {
		return nil, err
	}
	if config.OS != "" && config.OS != "linux" || config.Architecture != "" && config.Architecture != r.arch {
		return nil, fmt.Errorf("it is for %.20q on %.20q; use an image for linux/%s", config.OS, config.Architecture, r.arch)
	}
	layers, err := img.Layers()
	if err != nil {
		return nil, err
	} else if len(layers) == 0 || len(layers) > maxLayers {
		return nil, fmt.Errorf("it has %d layers, and an image may have from 1 to %d", len(layers), maxLayers)
	}
	tree, err := rootfs.New(r.work, limits)
	if err != nil {
		return nil, err
	}
	for i, layer := range layers {
		label := fmt.Sprintf("Layer %d of %d", i+1, len(layers))
		if err := r.addLayer(tree, layer, form, label); err != nil {
			return nil, errors.Join(fmt.Errorf("layer %d: %w", i+1, err), tree.Close())
		}
	}
	if err := keepEnv(tree, config.Config.Env); err != nil {
		return nil, errors.Join(err, tree.Close())
	}
	return tree, nil
}

func (r reader) addLayer(tree *rootfs.Tree, layer v1.Layer, form layerForm, label string) error {
	want, err := form.digest(layer)
	if err != nil {
		return err
	}
	content, err := form.open(layer)
	if err != nil {
		return err
	}
	defer content.Close()
	hash, count := sha256.New(), &progressWriter{to: r.progress, label: label, now: rate.Sometimes{Interval: progressInterval}}
	hashed := io.TeeReader(io.LimitReader(content, rootfs.MaxBytes), io.MultiWriter(hash, count))
	if err := tree.AddLayer(r.ctx, hashed); err != nil {
		return err
	}
	if _, err := io.Copy(io.Discard, hashed); err != nil {
		return err
	}
	if fmt.Sprintf("sha256:%x", hash.Sum(nil)) != want.String() {
		return errors.New("its bytes do not match its digest; fetch or save the image again")
	}
	return nil
}

const progressInterval = 2 * time.Second

// progressWriter prints, at intervals, how many bytes have been written to it.
type progressWriter struct {
	to    io.Writer
	label string
	now   rate.Sometimes
	size  uint64
}

func (c *progressWriter) Write(p []byte) (int, error) {
	c.size += uint64(len(p))
	c.now.Do(func() { fmt.Fprintf(c.to, "%s: %s read\n", c.label, humanize.IBytes(c.size)) })
	return len(p), nil
}
