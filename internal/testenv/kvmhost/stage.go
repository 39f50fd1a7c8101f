package kvmhost

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"holdco/agent/image"
	"holdco/internal/testenv/kvmhost/job"
	"holdco/internal/testenv/need"
	"holdco/internal/testenv/testbin"
	"holdco/internal/vmboot"
)

// Places inside the host.
const (
	binDir    = "/usr/local/bin"
	imageDir  = "/opt/kvmhost/image"
	sourceDir = "/opt/kvmhost/source"
	testFile  = "/opt/kvmhost/test"
)

// startDir is taken early, because a test may change its folder.
var startDir, _ = os.Getwd()

// stage fills root with what the host has beyond the image.
func stage(t testing.TB, root, imageFolder string, programs, testArgs []string) {
	t.Helper()
	self, err := os.Executable()
	check(t, err)
	copyFile(t, filepath.Join(root, testFile), self)
	for _, program := range programs {
		copyFile(t, filepath.Join(root, binDir, filepath.Base(program)), program)
	}
	check(t, os.CopyFS(filepath.Join(root, imageDir), os.DirFS(imageFolder)))
	module := testbin.ModuleRoot(t)
	check(t, copySource(t, filepath.Join(root, sourceDir), module))

	j := job.Job{
		Args: append([]string{testFile}, testArgs...),
		Dir:  filepath.Join(sourceDir, strings.TrimPrefix(startDir, module)),
		Env: []string{
			"PATH=" + binDir + ":/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/root", "CI=" + os.Getenv("CI"),
			insideEnv + "=1", ImageEnv + "=" + imageDir, testbin.Env + "=" + binDir,
		},
	}
	text, err := json.Marshal(j)
	check(t, err)
	check(t, os.MkdirAll(filepath.Join(root, j.Dir), 0o755))
	check(t, os.WriteFile(filepath.Join(root, job.File), text, 0o644))
}

// copySource copies the files that a test might read: not code, hidden folders or what make built.
func copySource(t testing.TB, to, module string) error {
	return fs.WalkDir(os.DirFS(module), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || name == ".":
			return err
		case entry.IsDir() && (name == "bin" || strings.HasPrefix(name, ".")):
			return fs.SkipDir
		case entry.Type().IsRegular() && filepath.Ext(name) != ".go":
			copyFile(t, filepath.Join(to, name), filepath.Join(module, name))
		}
		return nil
	})
}

func copyFile(t testing.TB, to, from string) {
	t.Helper()
	data, err := os.ReadFile(from)
	check(t, err)
	check(t, os.MkdirAll(filepath.Dir(to), 0o755))
	check(t, os.WriteFile(to, data, 0o755))
}

// build returns the program of a main package.
func build(t testing.TB, name string) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), filepath.Base(name))
	testbin.Go(t, "build", "-tags=full", "-ldflags=-s -w", "-o", program, name)
	return program
}

func writeInitrd(t testing.TB, path, modules string) {
	t.Helper()
	initrd, err := os.Create(path)
	check(t, err)
	defer initrd.Close()
	check(t, vmboot.WriteInitrd(initrd, modules, build(t, "holdco/internal/testenv/kvmhost/init")))
}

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
	defer testbin.Lock(t, dir).Close()
	if _, err := image.Open(dir); err != nil {
		need.Tool(t, "mmdebstrap")
		need.Tool(t, "tar2sqfs")
		t.Log("building the debian image in", dir)
		_, err = image.Build(t.Context(), "debian", dir, io.Discard)
		check(t, err)
	}
	return dir
}

func imageKey(t testing.TB) string {
	t.Helper()
	source := os.DirFS(testbin.ModuleRoot(t))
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
