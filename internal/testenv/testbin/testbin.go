// Package testbin gives tests the project's programs, built from the source that is being tested. It is
// never linked into those programs.
package testbin

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gofrs/flock"
)

// Env is the environment variable that can name a folder of prebuilt programs, for machines that have no Go toolchain.
const Env = "HOLDCO_TEST_BIN"

// firstCommit is the git commit of the first release.
const firstCommit = "8b7bed9"

var (
	// These are read when the process starts, because a test may change the working directory or the environment.
	startDir, _ = os.Getwd()
	startEnv    = os.Environ()
	prebuilt    = os.Getenv(Env)

	builtMu sync.Mutex
	built   = map[string]string{} // maps the name of each program that this process has built to its path
)

// Guest returns the path of holdco-guest.
func Guest(t testing.TB) string {
	t.Helper()
	return build(t, "holdco-guest", "holdco-guest", "-ldflags=-s -w")
}

// Builtin returns the path of holdco-builtin.
func Builtin(t testing.TB) string {
	t.Helper()
	return build(t, "holdco-builtin", "holdco-builtin", "-ldflags=-s -w")
}

// Holdco returns the path of holdco. holdco-guest and holdco-builtin are in the same folder.
func Holdco(t testing.TB) string {
	t.Helper()
	Guest(t)
	Builtin(t)
	return build(t, "holdco", "holdco", "-ldflags=-s -w")
}

// WrongClock returns the path of a holdco, for amd64 only, whose wall clock is shifted. The variable HOLDCO_TEST_CLOCK_SHIFT names a
// file that holds the shift in seconds, as a little-endian int64.
func WrongClock(t testing.TB) string {
	t.Helper()
	Holdco(t)
	// The linker must let package wrongclock reach into the runtime.
	return build(t, "holdco-wrongclock", "holdco", "-tags=wrongclock", "-ldflags=-s -w -checklinkname=0")
}

// build builds a command under the given name, once for each process. All test processes of a user and checkout share one output
// folder. A folder for each process would never be removed, since no single test owns it, and sharing lets go build skip linking
// when the program is up to date.
func build(t testing.TB, name, command string, flags ...string) string {
	t.Helper()
	if prebuilt != "" {
		_, err := os.Stat(filepath.Join(prebuilt, name))
		check(t, err)
		return filepath.Join(prebuilt, name)
	}
	builtMu.Lock()
	defer builtMu.Unlock()
	if path, ok := built[name]; ok {
		return path
	}
	path := cachePath(t, fmt.Sprintf("%.8x/%s", sha256.Sum256([]byte(Go(t, "env", "GOMOD"))), name))
	defer Lock(t, path).Close()
	Go(t, slices.Concat([]string{"build"}, flags, []string{"-o", path + ".next", "holdco/cmd/" + command})...)
	// Replace the program atomically, since the tests of another package may be running it.
	check(t, os.RemoveAll(path+".link"))
	check(t, os.Link(path+".next", path+".link"))
	check(t, os.Rename(path+".link", path))
	built[name] = path
	return path
}

// FirstRelease returns the path of the first release's holdco, which has its holdco-guest beside it. It builds them from the
// repository's history, and keeps them, since that commit never changes.
func FirstRelease(t testing.TB) string {
	t.Helper()
	dir := cachePath(t, firstCommit)
	defer Lock(t, dir).Close()
	path := filepath.Join(dir, "bin", "holdco")
	if _, err := os.Stat(path); err == nil {
		return path
	}
	check(t, os.MkdirAll(dir, 0o755))
	source, err := os.MkdirTemp(dir, "source")
	check(t, err)
	defer os.RemoveAll(source)
	archive := filepath.Join(source, "source.tar")
	for _, line := range [][]string{{"git", "-C", ModuleRoot(t), "archive", "-o", archive, firstCommit}, {"tar", "-xf", archive, "-C", source}} {
		if out, err := exec.Command(line[0], line[1:]...).CombinedOutput(); err != nil {
			t.Fatalf("can't get commit %s (%v: %s); in a shallow clone, run `git fetch --unshallow`", firstCommit, err, out)
		}
	}
	Go(t, "build", "-C", source, "-buildvcs=false", "-ldflags=-s -w", "-o", "built/", "./cmd/holdco", "./cmd/holdco-guest")
	check(t, os.Rename(filepath.Join(source, "built"), filepath.Dir(path)))
	return path
}

// cachePath returns a path beside Go's build cache.
func cachePath(t testing.TB, name string) string {
	return filepath.Join(filepath.Dir(strings.TrimSpace(Go(t, "env", "GOCACHE"))), "holdco-testbin", name)
}

// ModuleRoot returns the folder of go.mod.
func ModuleRoot(t testing.TB) string { return filepath.Dir(strings.TrimSpace(Go(t, "env", "GOMOD"))) }

// Lock takes a file lock that keeps other test processes from building path, until it is closed. It creates path's parent folder.
func Lock(t testing.TB, path string) io.Closer {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	lock := flock.New(path + ".lock")
	check(t, lock.Lock())
	return lock
}

// Go runs the go command, with cgo off, and returns its output.
func Go(t testing.TB, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Env, cmd.Stderr = startDir, append(slices.Clone(startEnv), "CGO_ENABLED=0"), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("go %s: %v\n%s", strings.Join(args, " "), err, &stderr)
	}
	return string(out)
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
