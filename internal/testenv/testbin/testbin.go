// Package testbin gives tests the project's programs, built from the source that is being tested. It is
// never linked into those programs.
package testbin

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gofrs/flock"
)

// Env names a folder of programs that are already built, for where there is no Go toolchain.
const Env = "HOLDCO_TEST_BIN"

var (
	guest   = sync.OnceValues(func() (string, error) { return build("holdco-guest") })
	builtin = sync.OnceValues(func() (string, error) { return build("holdco-builtin") })
	holdco  = sync.OnceValues(func() (string, error) { return build("holdco") })
	// The linker must let package wrongclock reach into the runtime.
	wrongClock = sync.OnceValues(func() (string, error) {
		return buildAs("holdco-wrongclock", "holdco", "-tags=wrongclock", "-ldflags=-s -w -checklinkname=0")
	})
	// Taken early, because a test may change its folder or its environment.
	startDir, _ = os.Getwd()
	startEnv    = os.Environ()
	prebuilt    = os.Getenv(Env)
)

// Guest returns the path of holdco-guest.
func Guest(t testing.TB) string {
	t.Helper()
	return must(t, guest)
}

// Builtin returns the path of holdco-builtin.
func Builtin(t testing.TB) string {
	t.Helper()
	return must(t, builtin)
}

// Holdco returns the path of holdco, which has the other two beside it.
func Holdco(t testing.TB) string {
	t.Helper()
	Guest(t)
	Builtin(t)
	return must(t, holdco)
}

// WrongClock is Holdco with a wall clock that is ahead by the seconds in the file that HOLDCO_TEST_CLOCK_SHIFT names,
// as 8 bytes, the lowest first. It is for amd64.
func WrongClock(t testing.TB) string {
	t.Helper()
	Holdco(t)
	return must(t, wrongClock)
}

func must(t testing.TB, get func() (string, error)) string {
	t.Helper()
	path, err := get()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func build(name string) (string, error) { return buildAs(name, name, "-ldflags=-s -w") }

// buildAs uses one folder per user and checkout. A test process has no moment at which to remove a folder
// of its own, and go build links nothing if what it finds there is current.
func buildAs(name, command string, flags ...string) (string, error) {
	if prebuilt != "" {
		path := filepath.Join(prebuilt, name)
		_, err := os.Stat(path)
		return path, err
	}
	where, err := goTool("env", "GOCACHE", "GOMOD")
	if err != nil {
		return "", err
	}
	cache, module, _ := strings.Cut(where, "\n")
	dir := filepath.Join(filepath.Dir(cache), "holdco-testbin", fmt.Sprintf("%.8x", sha256.Sum256([]byte(module))))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	path := filepath.Join(dir, name)
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()
	if _, err := goTool(slices.Concat([]string{"build"}, flags, []string{"-o", path + ".next", "holdco/cmd/" + command})...); err != nil {
		return "", err
	}
	return path, publish(path+".next", path)
}

// publish swaps the program in at once, since the tests of another package may be running it.
func publish(built, path string) error {
	link := path + ".link"
	if err := os.RemoveAll(link); err != nil {
		return err
	}
	if err := os.Link(built, link); err != nil {
		return err
	}
	return os.Rename(link, path)
}

func goTool(args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Stderr = startDir, &stderr
	cmd.Env = append([]string{}, startEnv...)
	cmd.Env = append(cmd.Env, "CGO_ENABLED=0")
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w\n%s", strings.Join(args, " "), err, &stderr)
	}
	return string(out), nil
}
