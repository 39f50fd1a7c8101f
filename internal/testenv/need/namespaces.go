package need

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"
	"testing"
)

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
