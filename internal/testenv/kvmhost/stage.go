package kvmhost

import (
	"encoding/json"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"holdco/internal/testenv/kvmhost/job"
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

func moduleRoot(t testing.TB) string {
	t.Helper()
	for dir := startDir; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	t.Fatalf("%s is not in a Go module; run the test from its package's folder", startDir)
	return ""
}

// stage fills root with what the host has beyond the image.
func stage(t testing.TB, root, image string, programs, testArgs []string) {
	t.Helper()
	self, err := os.Executable()
	check(t, err)
	check(t, copyFile(filepath.Join(root, testFile), self))
	for _, program := range programs {
		check(t, copyFile(filepath.Join(root, binDir, filepath.Base(program)), program))
	}
	check(t, os.CopyFS(filepath.Join(root, imageDir), os.DirFS(image)))
	module := moduleRoot(t)
	check(t, copySource(filepath.Join(root, sourceDir), module))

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
func copySource(to, module string) error {
	return fs.WalkDir(os.DirFS(module), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || name == ".":
			return err
		case entry.IsDir() && (name == "bin" || strings.HasPrefix(name, ".")):
			return fs.SkipDir
		case !entry.Type().IsRegular() || filepath.Ext(name) == ".go":
			return nil
		}
		return copyFile(filepath.Join(to, name), filepath.Join(module, name))
	})
}

func copyFile(to, from string) error {
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer in.Close()
	if err := os.MkdirAll(filepath.Dir(to), 0o755); err != nil {
		return err
	}
	out, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o755)
	if err != nil {
		return err
	}
	defer out.Close()
	if _, err := io.Copy(out, in); err != nil {
		return err
	}
	return out.Close()
}

// build returns the program of a main package.
func build(t testing.TB, name string) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), filepath.Base(name))
	cmd := exec.CommandContext(t.Context(), "go", "build", "-tags=full", "-ldflags=-s -w", "-o", program, name)
	cmd.Dir, cmd.Env = startDir, append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("building %s: %v\n%s", name, err, out)
	}
	return program
}

func writeInitrd(t testing.TB, path, modules string) {
	t.Helper()
	initrd, err := os.Create(path)
	check(t, err)
	defer initrd.Close()
	check(t, vmboot.WriteInitrd(initrd, modules, build(t, "holdco/internal/testenv/kvmhost/init")))
}
