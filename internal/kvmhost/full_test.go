//go:build full

package kvmhost

import (
	"net"
	"os"
	"os/exec"
	"testing"

	"holdco/internal/testbin"
)

func TestHostHasKVMAndNoNetwork(t *testing.T) {
	if !EnterWithGuest(t) {
		return
	}
	for _, path := range []string{"/dev/kvm", "/dev/net/tun", testbin.Guest(t), Image(t), "../../go.mod"} {
		_, err := os.Stat(path)
		check(t, err)
	}
	for _, program := range []string{"firecracker", "git"} {
		out, err := exec.Command(program, "--version").Output()
		check(t, err)
		t.Logf("%s", out)
	}
	links, err := net.Interfaces()
	check(t, err)
	if len(links) != 1 || links[0].Flags&net.FlagLoopback == 0 {
		t.Errorf("the host has the links %v, want loopback alone", links)
	}
}
