//go:build full

package kvmhost

import (
	"fmt"
	"math"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"

	"holdco/internal/testenv/testbin"

	"holdco/internal/tsc"
)

func TestHostHasKVMAndNoNetwork(t *testing.T) {
	if !EnterWithGuest(t) {
		return
	}
	for _, path := range []string{"/dev/kvm", "/dev/net/tun", testbin.Guest(t), Image(t), "../../../go.mod"} {
		_, err := os.Stat(path)
		check(t, err)
	}
	for _, program := range []string{"firecracker", "git"} {
		out, err := exec.Command(program, "--version").Output()
		check(t, err)
		t.Logf("%s", out)
	}
	// Check that the emulated host's clock runs at real speed. If it does, measuring the CPU's time-stamp counter against that
	// clock gives the true rate, which was passed on the kernel's command line.
	cmdline, err := os.ReadFile("/proc/cmdline")
	check(t, err)
	_, told, _ := strings.Cut(string(cmdline), "tsc_early_khz=")
	var want float64
	_, err = fmt.Sscan(told, &want)
	check(t, err)
	if got := float64(tsc.KHz()); math.Abs(got/want-1) > 0.05 {
		t.Errorf("by the host's clock the counter runs at %.0f kHz, and it was told %.0f", got, want)
	}
	links, err := net.Interfaces()
	check(t, err)
	if len(links) != 1 || links[0].Flags&net.FlagLoopback == 0 {
		t.Errorf("the host has the links %v, want loopback alone", links)
	}
}
