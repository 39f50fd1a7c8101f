package kvmhost

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/gofrs/flock"

	"holdco/agent/image"
	"holdco/internal/testenv/need"
)

// ImageEnv names the folder of an image that is already built.
const ImageEnv = "HOLDCO_TEST_IMAGE"

// Image returns the folder of the debian image. Unless ImageEnv names one, it is built into the user's
// cache, and again when its recipe or its builder changes.
func Image(t testing.TB) string {
	t.Helper()
	if dir := os.Getenv(ImageEnv); dir != "" {
		built, err := image.Open(dir)
		check(t, err)
		return filepath.Dir(built.Root)
	}
	cache, err := os.UserCacheDir()
	check(t, err)
	dir := filepath.Join(cache, "holdco-testimage", imageKey(t))
	check(t, os.MkdirAll(filepath.Dir(dir), 0o755))
	lock := flock.New(dir + ".lock")
	check(t, lock.Lock())
	defer lock.Close()
	if _, err := image.Open(dir); err != nil {
		need.Tool(t, "mmdebstrap")
		need.Tool(t, "tar2sqfs")
		t.Log("building the debian image in", dir)
		_, err = image.Build(t.Context(), "debian", dir, nil)
		check(t, err)
	}
	return dir
}

func imageKey(t testing.TB) string {
	t.Helper()
	source := os.DirFS(moduleRoot(t))
	files, err := fs.Glob(source, "agent/image/*.go")
	check(t, err)
	sum := sha256.New()
	for _, name := range append(files, "deploy/images/debian.yaml") {
		text, err := fs.ReadFile(source, name)
		check(t, err)
		sum.Write(text)
	}
	return fmt.Sprintf("%.8x", sum.Sum(nil))
}
