// Package qemu is the driver that runs each sandbox on QEMU's microvm machine. It runs on a host, and uses the same kernel,
// image, init and jail as the firecracker driver. It uses KVM only where a boot has shown that KVM works, and otherwise emulates.
//
// It gives QEMU no monitor and no socket, so nothing on the host ever parses QEMU's output.
package qemu

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"sync"

	"holdco/agent/driver"
	"holdco/agent/driver/microvm"
	"holdco/agent/keeper"
)

// Name is the driver's name.
const Name = "qemu"

type qemu struct {
	microvm.Host
	// choosing lets one caller at a time find out whether KVM works.
	choosing sync.Mutex
}

// New returns the driver, which runs the qemu-system-x86_64 on PATH.
func New(c driver.Config) driver.Driver {
	c.Log = cmp.Or(c.Log, slog.New(slog.DiscardHandler))
	return &qemu{Host: microvm.Host{Config: c, Dial: dialGuest}}
}

func (d *qemu) Name() string { return Name }

// Start returns once the guest's init has answered.
func (d *qemu) Start(ctx context.Context, s driver.Spec) (driver.Instance, error) {
	if s.Image == nil {
		return nil, driver.ErrNeedsImage
	}
	program, err := findVMM(ctx, d.Config.Guest)
	if err == nil {
		program.kvm, _, err = d.chooseKVM(ctx, program, s.Image)
	}
	if err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	return d.Host.Start(ctx, s, program)
}

func dialGuest(ctx context.Context, vm *keeper.Handle) (net.Conn, error) {
	return vm.Dial(ctx, keeper.ChannelSocket)
}
