// Package need is for tests only, and lets a test say what it needs from the machine. If that is missing the test is skipped, or fails
// if the variable CI is set, so that a broken installation can't look like a passing run.
package need

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"testing"
)

// Tool requires a program on PATH, and returns its path.
func Tool(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		lack(t, name+" on PATH")
	}
	return path
}

// File requires that an environment variable names an existing file, and returns the file's path.
func File(t testing.TB, variable string) string {
	t.Helper()
	path := os.Getenv(variable)
	if _, err := os.Stat(path); err != nil {
		lack(t, variable+" to name a file")
	}
	return path
}

// Root requires that the test runs as root.
func Root(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		lack(t, "root")
	}
}

// Firecracker returns the path of firecracker. If it is missing the test is skipped even in CI, because no package registry has it.
func Firecracker(t testing.TB) string {
	t.Helper()
	path, err := exec.LookPath("firecracker")
	if err != nil {
		t.Skip("SKIPPED, SO THE PRODUCTION DRIVER IS UNTESTED: no firecracker is on PATH")
	}
	return path
}

func lack(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatal("this test needs " + what)
	}
	t.Skip("this test needs " + what)
}

// Namespaces requires that this user can create a sandbox's namespaces. Most containers forbid that, and installing something doesn't
// help, so the test is skipped even in CI.
func Namespaces(t testing.TB) {
	t.Helper()
	if err := tryNamespaces(); err != nil {
		t.Skipf("this test needs user namespaces, and %v; docs/sandboxes.md says how to allow them", err)
	}
}

// tryNamespaces creates namespaces without the keeper's code, so that a bug in the keeper fails tests instead of skipping them.
var tryNamespaces = sync.OnceValue(func() error {
	// The child creates its namespaces and a mount before it finds that its program doesn't exist. So ENOENT means success.
	_, err := syscall.ForkExec("/proc/self/no-program", nil, &syscall.ProcAttr{Sys: &syscall.SysProcAttr{
		Cloneflags:   syscall.CLONE_NEWUSER | syscall.CLONE_NEWPID | syscall.CLONE_NEWNET,
		Unshareflags: syscall.CLONE_NEWNS,
		UidMappings:  []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings:  []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
	}})
	if !errors.Is(err, syscall.ENOENT) {
		return fmt.Errorf("making one here fails: %w", err)
	}
	if mounts, _ := os.ReadFile("/proc/self/mountinfo"); bytes.Contains(mounts, []byte(" /proc/sys ")) {
		return errors.New("one can't mount /proc here, where parts of it are covered")
	}
	return nil
})
