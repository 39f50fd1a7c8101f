//go:build full

package qemu

import (
	"testing"
	"time"

	"holdco/agent/driver"
	"holdco/agent/driver/drivertest"
	"holdco/agent/image"
	"holdco/internal/kvmhost"
	"holdco/internal/need"
)

func subject(t *testing.T) drivertest.Subject {
	need.Root(t) // for /dev/net/tun
	need.Tool(t, programName)
	built, err := image.Open(kvmhost.Image(t))
	if err != nil {
		t.Fatal(err)
	}
	return drivertest.Subject{New: New, Patience: 4 * time.Minute, Image: &driver.Image{Root: built.Root, Kernel: built.Kernel, Modules: built.Modules}}
}

func TestConformance(t *testing.T) { drivertest.Run(t, subject(t)) }
