//go:build full

package scorer

import (
	"testing"
	"time"

	"holdco/agent/driver"
	"holdco/agent/driver/drivertest"
	"holdco/agent/driver/gvisor"
	"holdco/agent/driver/qemu"
	"holdco/agent/image"
	"holdco/internal/testenv/kvmhost"
	"holdco/internal/testenv/need"
)

func TestUnderGVisor(t *testing.T) {
	need.Tool(t, "runsc")
	r := newRig(t, drivertest.Subject{New: gvisor.New, OwnKernel: true})
	testPrograms(t, r)
	testUntrusted(t, r)
	testMonitors(t, r, time.Second)
}

// TestUnderQEMU also stands for Firecracker, whose VMs have the same kernel and init.
func TestUnderQEMU(t *testing.T) {
	need.Root(t) // for /dev/net/tun
	need.Tool(t, "qemu-system-x86_64")
	built := must(image.Open(kvmhost.Image(t)))
	r := newRig(t, drivertest.Subject{New: qemu.New, StepTimeout: 4 * time.Minute, Image: &driver.Image{Root: built.Root, Kernel: built.Kernel, Modules: built.Modules}})
	testPrograms(t, r)
	testUntrusted(t, r)
}
