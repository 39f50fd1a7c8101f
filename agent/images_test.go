package agent

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"

	"holdco/api"
)

// blobServer is a fake of the cluster's API that serves blobs, and counts what it sends.
type blobServer struct {
	api.EngineClient
	content map[string]string
	sent    int
}

func (s *blobServer) add(text string) *api.Blob {
	blob := &api.Blob{Digest: fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(text))), Size: int64(len(text))}
	s.content[blob.Digest] = text
	return blob
}

func (s *blobServer) GetBlob(_ context.Context, blob *api.Blob, _ ...grpc.CallOption) (grpc.ServerStreamingClient[api.Chunk], error) {
	s.sent++
	return &oneChunk{data: []byte(s.content[blob.GetDigest()])}, nil
}

type oneChunk struct {
	grpc.ClientStream
	data []byte
}

func (c *oneChunk) Recv() (chunk *api.Chunk, _ error) {
	if c.data == nil {
		return nil, io.EOF
	}
	chunk, c.data = &api.Chunk{Data: c.data}, nil
	return chunk, nil
}

func TestImageCache(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir, server := t.TempDir(), &blobServer{content: map[string]string{}}
	image := &api.Image{Name: "small", Root: server.add("root"), Kernel: server.add("kernel"), Modules: server.add("modules")}
	var progress []string
	var cache *imageCache
	restartAndFetch := func(downloads int) (root string, err error) {
		t.Helper()
		cache, err = openImageCache(dir, server)
		check(err)
		server.sent = 0
		files, err := cache.fetch(t.Context(), image, func(line string) { progress = append(progress, line) })
		if server.sent != downloads {
			t.Fatalf("%d downloads, want %d", server.sent, downloads)
		} else if err != nil {
			return "", err
		}
		return files.Root, nil
	}
	root, err := restartAndFetch(3)
	if check(err); progress[0] != "fetching the image small: 23% of 17 B" {
		t.Errorf("the progress was %q", progress)
	}
	_, err = restartAndFetch(0)
	check(err)

	check(os.Chmod(root, 0o644))
	check(os.WriteFile(root, []byte("rust"), 0o644))
	server.content[image.Root.Digest] = "ruse"
	if _, err := restartAndFetch(1); err == nil || !strings.Contains(err.Error(), "do not match") {
		t.Errorf("with both copies damaged: %v", err)
	}
	server.add("root")
	_, err = restartAndFetch(1)
	check(err)
	if text, _ := os.ReadFile(root); string(text) != "root" {
		t.Errorf("the damaged file is now %q", text)
	}

	for _, step := range []struct {
		after time.Duration
		left  []*api.Blob
	}{{0, filesOf(image)}, {time.Hour, []*api.Blob{image.Root, image.Kernel}}, {2 * maxImageIdle, []*api.Blob{image.Root}}} {
		check(cache.collect(time.Now().Add(step.after), map[string]bool{image.Root.Digest: true}, func(digest string) bool { return digest == image.Kernel.Digest }))
		for _, blob := range filesOf(image) {
			if _, here := cache.blobs.Stored(blob.Digest); here != slices.Contains(step.left, blob) {
				t.Errorf("after %s, %s is here: %t", step.after, server.content[blob.Digest], here)
			}
		}
	}
}
