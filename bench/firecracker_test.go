//go:build full

package bench

import (
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	"holdco/agent"
	"holdco/agent/driver"
	"holdco/agent/driver/firecracker"
	"holdco/agent/image"
	"holdco/api"
	"holdco/internal/channel"
	"holdco/internal/testenv/kvmhost"
	"holdco/internal/testenv/testbin"
	"holdco/record"
)

const (
	vmMemory = 256 << 20
	vmDisk   = 1 << 30
	// reportMark is printed before and after the report, so that it can be cut out of the emulated host's other output.
	reportMark = "-- report --\n"
)

var _ = row("firecracker", func(t *testing.T) {
	needProgram(t, "firecracker", "Install release 1.16.1 or later from its makers.")
	needProgram(t, "qemu-system-x86_64", "Install qemu-system-x86.")
	if os.Getenv(kvmhost.ImageEnv) == "" {
		missing("an image", "Run `holdco image build debian --output DIR`, and set "+kvmhost.ImageEnv+" to DIR.")
		t.SkipNow()
	}
	fmt.Println("EMULATED: both sides run in a KVM host that QEMU emulates. The times say nothing of real hardware.")
	fmt.Print(strings.Split(kvmhost.Output(t, "TestEmulatedHost", "holdco/bench/bareinit"), reportMark)[1])
})

// TestEmulatedHost takes the measurements of the "firecracker" benchmark. It runs inside a machine that QEMU emulates.
func TestEmulatedHost(t *testing.T) {
	if !kvmhost.Inside() {
		t.Skip("make bench runs this")
	}
	built, err := image.Open(kvmhost.Image(t))
	check(t, err)
	output(t, command(nil, "ip", "tuntap", "add", "bare0", "mode", "tap"))
	bare, warm := newBareVM(t, built), newBareVM(t, built)
	// A driver that has no folder in which to keep snapshots boots every VM from cold.
	cold, restored := holdcoVM(t, built, os.DevNull), holdcoVM(t, built, t.TempDir())
	// These first runs make the snapshots, and bring all files into the host's page cache.
	first := restored()
	bare.save("")
	warm.save("up")
	booted := interleave(5, side{"holdco", cold}, side{"bare Firecracker", bare.boot})
	resumed := interleave(9, side{"holdco", restored}, side{"bare Firecracker", bare.restore}, side{"bare Firecracker", warm.restore})
	fmt.Print(reportMark)
	report("From the request to the first command's output, cold", "s", booted[0], booted[1], atMost(1.2))
	report("The same, from a snapshot", "s", resumed[0], resumed[1], atMost(2))
	report("The same, where the baseline had run the command before its snapshot", "s", resumed[0], resumed[2], target{})
	fmt.Printf("Holdco's first VM, which also made the snapshot, took %s s\n%s", figure(first), reportMark)
}

// holdcoVM returns a function that times all that an agent does for a sandbox: its disk, jail, network, policy and VM, and a
// first command.
func holdcoVM(t *testing.T, built *image.Built, cache string) func() float64 {
	sandbox := agent.Throwaway{
		Driver:  firecracker.New(driver.Config{Guest: testbin.Guest(t), Dir: cache, Tied: true}),
		Profile: &api.Profile{Memory: vmMemory, Disk: vmDisk},
		Image:   &driver.Image{Root: built.Root, Kernel: built.Kernel, Modules: built.Modules},
		Record:  func(record.Detail) {},
		Log:     slog.New(slog.DiscardHandler),
	}
	return func() float64 {
		var heard firstWrite
		began := time.Now()
		status, err := sandbox.Run(t.Context(), channel.Command{Args: []string{"/bin/echo", "up"}, Stdout: &heard})
		if err != nil || status != 0 || heard.at.IsZero() {
			t.Fatalf("the command ended with %d, %v", status, err)
		}
		return heard.at.Sub(began).Seconds()
	}
}

type firstWrite struct{ at time.Time }

func (w *firstWrite) Write(p []byte) (int, error) {
	if w.at.IsZero() {
		w.at = time.Now()
	}
	return len(p), nil
}
