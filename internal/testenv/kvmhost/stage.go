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

// Paths inside the emulated host.
const (
	binDir    = "/usr/local/bin"
	imageDir  = "/opt/kvmhost/image"
	sourceDir = "/opt/kvmhost/source"
	testFile  = "/opt/kvmhost/test"
)

// startDir is the working directory when the process starts, before any test can change it.
var startDir, _ = os.Getwd()

// stage fills the folder root with the files that the emulated host needs on top of its image: the test, its programs and its job.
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

// copySource copies the module's files that a test might read. It skips Go code, hidden folders and bin/.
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

// build compiles the named main package, and returns the program's path.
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

// ImageEnv is the environment variable that can name the folder of an image that is already built.
const ImageEnv = "HOLDCO_TEST_IMAGE"

// Image returns the folder of the debian image. Unless ImageEnv is set, the image is built in the user's cache folder, and is rebuilt
// when its recipe or the code in agent/image changes.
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
