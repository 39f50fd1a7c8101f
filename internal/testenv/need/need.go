// Package need lets a test say what it needs of the machine. What is missing skips the test, but
// fails it where CI is set, so that a broken installation can't pass for a green run.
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

// Tool returns the path of a program.
func Tool(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		lack(t, name+" on PATH")
	}
	return path
}

// File returns the path that a variable holds.
func File(t testing.TB, variable string) string {
	t.Helper()
	path := os.Getenv(variable)
	if _, err := os.Stat(path); err != nil {
		lack(t, variable+" to name a file")
	}
	return path
}

// Root requires root.
func Root(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		lack(t, "root")
	}
}

// Firecracker returns the path of firecracker. No package registry has it, so CI skips without it too.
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

// Namespaces requires a machine on which this user can make the namespaces of a sandbox. Most containers
// forbid that and no installation helps, so CI skips too.
func Namespaces(t testing.TB) {
	t.Helper()
	if err := tryNamespaces(); err != nil {
		t.Skipf("this test needs user namespaces, and %v; docs/sandboxes.md says how to allow them", err)
	}
}

// tryNamespaces uses none of the keeper's code, so that a fault there fails tests instead of skipping them.
var tryNamespaces = sync.OnceValue(func() error {
	// The child makes its namespaces and a mount, and only then finds that it has no program to run.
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
