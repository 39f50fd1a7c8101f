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
	return uploadContent(ctx, client, path, file)
}

// uploadContent stores the content of the file at path, or what was made of that file, as a blob.
func uploadContent(ctx context.Context, client *api.Client, path string, file io.ReadSeeker) (blob *api.Blob, err error) {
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
	type source struct {
		path    string
		content *io.SectionReader
	}
	uploaded := map[source]*api.Blob{}
	for _, firm := range firms {
		for _, upload := range firm.Uploads {
			from := source{upload.Path, upload.Content}
			switch {
			case uploaded[from] != nil:
			case from.content != nil:
				uploaded[from], err = uploadContent(ctx, client, from.path, from.content)
			default:
				uploaded[from], err = uploadFile(ctx, client, from.path)
			}
			if err != nil {
				return err
			}
			proto.Merge(upload.Blob, uploaded[from])
		}
	}
	return nil
}

// NoteOmissions tells the user, once for each repository that firms start with, what of it the firms won't get.
func NoteOmissions(stderr io.Writer, firms ...*specfile.Firm) {
	noted := map[string]bool{}
	for _, firm := range firms {
		for _, upload := range firm.Uploads {
			for _, text := range upload.Notes {
				if line := upload.Path + ": " + text; !noted[line] {
					noted[line] = true
					console.Note(stderr, "%s", line)
				}
			}
		}
	}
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
