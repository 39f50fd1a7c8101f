package remote

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"google.golang.org/protobuf/proto"

	"holdco/agent/image"
	"holdco/api"
	"holdco/cmd/holdco/internal/console"
	"holdco/internal/rpc"
	"holdco/office/specfile"
)

// uploadRetryTimeout is how long an upload is retried while the cluster has no leader.
const uploadRetryTimeout = 15 * time.Second

// uploadFile stores a local file in the cluster as a blob.
func uploadFile(ctx context.Context, client *api.Client, path string) (*api.Blob, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var blob *api.Blob
	err = rpc.Retry(ctx, uploadRetryTimeout, func() (err error) {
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

// UploadFiles uploads the files that firm files name, and fills in the blobs in the firms' specs. A file that several firms name
// is uploaded once.
func UploadFiles(ctx context.Context, client *api.Client, firms ...*specfile.Firm) (err error) {
	uploaded := map[string]*api.Blob{}
	for _, firm := range firms {
		for _, upload := range firm.Uploads {
			if uploaded[upload.Path] == nil {
				if uploaded[upload.Path], err = uploadFile(ctx, client, upload.Path); err != nil {
					return err
				}
			}
			proto.Merge(upload.Blob, uploaded[upload.Path])
		}
	}
	return nil
}

// UploadImage stores a built image in the cluster under name.
func UploadImage(ctx context.Context, client *api.Client, name string, built *image.Built, stderr io.Writer) (_ *api.Image, err error) {
	img := &api.Image{Name: name, KernelVersion: built.KernelVersion, Arch: built.Arch, Programs: built.Programs}
	for path, blob := range map[string]**api.Blob{built.Root: &img.Root, built.Kernel: &img.Kernel, built.Modules: &img.Modules} {
		if info, err := os.Stat(path); err == nil {
			console.Note(stderr, "Uploading the image's %s (%s)", info.Name(), console.ByteSize(info.Size()))
		}
		if *blob, err = uploadFile(ctx, client, path); err != nil {
			return nil, err
		}
	}
	return client.PutImage(ctx, img)
}
