package agent

import (
	"context"
	"fmt"
	"os"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"holdco/agent/driver"
	"holdco/api"
	"holdco/internal/blobdir"
	"holdco/internal/rpc"
)

// imageCache holds the files of the images that this host has run, by digest.
type imageCache struct {
	engine api.EngineClient
	blobs  *blobdir.Dir
	// fetching has a mutex for each digest, so that sandboxes which start together share a download.
	fetching sync.Map
}

func openImageCache(dir string, conn grpc.ClientConnInterface) (*imageCache, error) {
	blobs, err := blobdir.Open(dir)
	return &imageCache{engine: api.NewEngineClient(conn), blobs: blobs}, err
}

// fetch returns nil for a nil image, which stands for the host's own programs.
func (c *imageCache) fetch(ctx context.Context, image *api.Image) (*driver.Image, error) {
	if image == nil {
		return nil, nil
	}
	files := &driver.Image{}
	for path, blob := range map[*string]*api.Blob{&files.Root: image.GetRoot(), &files.Kernel: image.GetKernel(), &files.Modules: image.GetModules()} {
		var err error
		if *path, err = c.file(ctx, blob); err != nil {
			return nil, fmt.Errorf("the image %s could not be fetched: %s", image.GetName(), status.Convert(err).Message())
		}
	}
	return files, nil
}

func (c *imageCache) file(ctx context.Context, blob *api.Blob) (string, error) {
	path, err := c.blobs.Path(blob.GetDigest())
	if err != nil {
		return "", err
	}
	lock, _ := c.fetching.LoadOrStore(path, &sync.Mutex{})
	lock.(*sync.Mutex).Lock()
	defer lock.(*sync.Mutex).Unlock()
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	return path, rpc.Repeat(ctx, patience, func() error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		content, err := api.Download(ctx, c.engine, blob)
		if err == nil {
			_, err = c.blobs.Put(content, blob.GetDigest())
		}
		return err
	})
}
