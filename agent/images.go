package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/agent/driver"
	"holdco/api"
	"holdco/blobstore"
	"holdco/internal/rpc"
)

// progressInterval is the least time between two reports of a download, since each report may be a write to the Raft log.
const progressInterval = 2 * time.Second

// imageCache holds the files of the images that this host has run, by digest.
type imageCache struct {
	engine api.EngineClient
	blobs  *blobstore.Dir
	// skipVerify trusts a cached file that has the right size. Otherwise each file's digest is checked once per process.
	skipVerify bool
	// files has a *cachedFile for each digest, so that sandboxes which start together share a download.
	files sync.Map
}

type cachedFile struct {
	sync.Mutex
	verified bool
}

func openImageCache(dir string, engine api.EngineClient) (*imageCache, error) {
	blobs, err := blobstore.OpenDir(dir)
	return &imageCache{engine: engine, blobs: blobs}, err
}

// FetchImage downloads one of the cluster's images for the holdco command. dir is a cache that several such commands may share. It
// must not be an agent's cache.
func FetchImage(ctx context.Context, engine api.EngineClient, dir string, image *api.Image, progress func(string)) (*driver.Image, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("%w; set XDG_CACHE_HOME to a folder that you may write to", err)
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	if _, err := lock.TryLockContext(ctx, 20*time.Millisecond); err != nil {
		return nil, err
	}
	defer lock.Close()
	c, err := openImageCache(dir, engine)
	if err != nil {
		return nil, err
	}
	c.skipVerify = true
	files, err := c.fetch(ctx, image, progress)
	if err != nil {
		return nil, err
	}
	return files, c.collect(time.Now(), nil, func(string) bool { return true })
}

func filesOf(image *api.Image) []*api.Blob {
	return []*api.Blob{image.GetRoot(), image.GetKernel(), image.GetModules()}
}

// fetch returns the local files of an image, and calls progress while it downloads any. It returns nil for a nil image,
// which stands for the host's own programs.
func (c *imageCache) fetch(ctx context.Context, image *api.Image, progress func(string)) (*driver.Image, error) {
	if image == nil {
		return nil, nil
	}
	var total, before int64
	for _, blob := range filesOf(image) {
		total += blob.GetSize()
	}
	sometimes := rate.Sometimes{Interval: progressInterval}
	progress = skipRepeats(progress) // A download that keeps failing reports the same progress each time.
	arrived := func(size int64) {
		sometimes.Do(func() {
			progress(fmt.Sprintf("fetching the image %s: %d%% of %s", image.GetName(), 100*(before+size)/max(total, 1), humanize.IBytes(uint64(total))))
		})
	}
	var paths []string
	for _, blob := range filesOf(image) {
		path, err := c.file(ctx, blob, arrived)
		if err != nil {
			return nil, fmt.Errorf("the image %s could not be fetched: %s", image.GetName(), status.Convert(err).Message())
		}
		paths, before = append(paths, path), before+blob.GetSize()
	}
	return &driver.Image{Root: paths[0], Kernel: paths[1], Modules: paths[2]}, nil
}

// skipRepeats wraps tell, and drops each line that equals the one before it.
func skipRepeats(tell func(string)) func(string) {
	var last string
	return func(line string) {
		if line != last {
			last = line
			tell(line)
		}
	}
}

func (c *imageCache) lock(digest string) *cachedFile {
	entry, _ := c.files.LoadOrStore(digest, &cachedFile{})
	file := entry.(*cachedFile)
	file.Lock()
	return file
}

func (c *imageCache) file(ctx context.Context, blob *api.Blob, arrived func(size int64)) (string, error) {
	path, err := c.blobs.Path(blob.GetDigest())
	if err != nil {
		return "", err
	}
	file := c.lock(blob.GetDigest())
	defer file.Unlock()
	if info, err := os.Stat(path); err == nil && info.Size() == blob.GetSize() && (file.verified || c.skipVerify || c.matchesDigest(blob)) {
		file.verified = true
		return path, markUsed(path)
	}
	err = rpc.Retry(ctx, callTimeout, func() error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		content, err := api.Download(ctx, c.engine, blob)
		if err != nil {
			return err
		}
		var size int64
		_, err = c.blobs.Put(io.TeeReader(content, writerFunc(func(data []byte) (int, error) {
			size += int64(len(data))
			arrived(size)
			return len(data), nil
		})), blob.GetDigest())
		return err
	})
	file.verified = err == nil
	if err != nil {
		return "", err
	}
	return path, markUsed(path)
}

func (c *imageCache) matchesDigest(blob *api.Blob) bool {
	file, err := c.blobs.Open(blob.GetDigest())
	return err == nil && file.Close() == nil
}

const (
	// imageGrace is how long any file is kept after its last use, so that a starting sandbox has time to open it.
	imageGrace = time.Minute
	// maxImageIdle is how long a file that is worth keeping may go unused before it is removed.
	maxImageIdle = 7 * 24 * time.Hour
)

// collect removes each file that is not in use, once it has been idle for imageGrace, or for maxImageIdle if it is worth keeping.
func (c *imageCache) collect(now time.Time, inUse map[string]bool, worthKeeping func(digest string) bool) error {
	digests, err := c.blobs.Digests()
	for _, digest := range digests {
		file := c.lock(digest)
		path, _ := c.blobs.Path(digest) // The digest is valid, since it came from the folder.
		switch idle := now.Sub(lastUsed(path)); {
		case inUse[digest]:
			err = errors.Join(err, markUsed(path))
		case idle > maxImageIdle, idle > imageGrace && !worthKeeping(digest):
			err = errors.Join(err, c.blobs.Remove(digest))
		}
		file.Unlock()
	}
	return err
}

// markUsed records a file's use in its access time. Changing its modification time would make Firecracker discard its VM snapshots.
func markUsed(path string) error { return os.Chtimes(path, time.Now(), time.Time{}) }

func lastUsed(path string) time.Time {
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil {
		return time.Now()
	}
	return time.Unix(stat.Atim.Unix())
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }

const collectInterval = 30 * time.Second

// collectImages prunes the cache. It keeps the images of this host's sandboxes and, unless disk is low, the cluster's other
// images.
func (a *Agent) collectImages() {
	for rpc.Sleep(a.ctx, collectInterval) {
		host, err := a.describe()
		// Remove nothing without a lease, since the host may not know yet which sandboxes it has.
		if err != nil || len(host.GetCached()) == 0 || !a.lease.held() {
			continue
		}
		stored, err := a.images.engine.ListImages(a.ctx, &emptypb.Empty{})
		if err != nil {
			continue
		}
		var inUse []*api.Image
		for _, sb := range a.allSandboxes() {
			inUse = append(inUse, sb.assignment.Load().GetSandbox().GetImage())
		}
		listed := digestsOf(stored.GetImages())
		if err := a.images.collect(time.Now(), digestsOf(inUse), func(digest string) bool { return listed[digest] && !host.GetLowDisk() }); err != nil {
			a.log.Warn("unused images could not be removed", "error", err)
		}
	}
}

func digestsOf(images []*api.Image) map[string]bool {
	digests := map[string]bool{}
	for _, image := range images {
		for _, blob := range filesOf(image) {
			digests[blob.GetDigest()] = true
		}
	}
	return digests
}
