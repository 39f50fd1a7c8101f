//go:build full

package bench

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/vishvananda/netlink"
)

// userNamespaceEnv is a variable that tells a benchmark's process that it is root only in a user namespace, and not real root.
const userNamespaceEnv = "HOLDCO_BENCH_BORROWED_ROOT"

func realRoot() bool { return os.Getenv(userNamespaceEnv) == "" }

// runSealed runs this program again in new network and mount namespaces.
func runSealed(args []string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command(self, args...)
	cmd.Stderr = os.Stderr
	attr := &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Unshareflags: syscall.CLONE_NEWNS}
	cmd.SysProcAttr = attr
	if os.Geteuid() != 0 {
		attr.Cloneflags |= syscall.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
		cmd.Env = append(os.Environ(), userNamespaceEnv+"=1")
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("a row needs namespaces of its own; run as root, or see docs/sandboxes.md for how to allow them: %w", err)
	}
	lines := bufio.NewScanner(out)
	for lines.Buffer(nil, 1<<26); lines.Scan(); {
		if lines.Text() != "PASS" { // Go's "PASS" line is hidden, since it could be read as saying that the targets were met.
			fmt.Println(lines.Text())
		}
	}
	return cmd.Wait()
}

// prepareNamespaces brings loopback up. It also hides /run, whose Unix sockets a new network namespace would leave in reach.
func prepareNamespaces(t *testing.T) {
	links, err := net.Interfaces()
	check(t, err)
	for _, link := range links {
		if link.Flags&net.FlagUp != 0 {
			t.Fatalf("%s is up, so this network is not a new one; use -rows, not -row", link.Name)
		}
	}
	lo, err := netlink.LinkByName("lo")
	check(t, err)
	check(t, netlink.LinkSetUp(lo))
	check(t, syscall.Mount("tmpfs", "/run", "tmpfs", 0, "mode=755"))
}
