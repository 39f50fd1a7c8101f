// Package firecracker is the driver that runs each sandbox in a Firecracker microVM. It runs on a host, and a keeper jails
// the VMM.
//
// It trusts neither the guest nor the VMM once the guest has run. It never reads the private disk, follows no symbolic link
// in the folder of the VMM's sockets, and bounds what it reads from either.
package firecracker

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	"holdco/agent/driver"
	"holdco/agent/driver/microvm"
	"holdco/agent/keeper"
)

// Name is the driver's name.
const Name = "firecracker"

// The VMM's sockets, relative to the sandbox's folder.
const (
	socketFolder = "vm"
	apiSocket    = socketFolder + "/api.sock"
	vsockSocket  = socketFolder + "/vsock.sock"
)

const probeTimeout = 90 * time.Second

type firecracker struct {
	microvm.Host
	probeTimeout time.Duration
	// templateLock is held while a template is made. failedTemplates has the keys of the templates that did not work.
	templateLock    chan struct{}
	failedTemplates sync.Map
}

// New returns the driver, which runs the firecracker on PATH.
func New(c driver.Config) driver.Driver {
	c.Log = cmp.Or(c.Log, slog.New(slog.DiscardHandler))
	return &firecracker{Host: microvm.Host{Config: c, Dial: dialGuest}, probeTimeout: probeTimeout, templateLock: make(chan struct{}, 1)}
}

func (d *firecracker) Name() string { return Name }

// Start returns once the guest's init has answered.
func (d *firecracker) Start(ctx context.Context, s driver.Spec) (driver.Instance, error) {
	if s.Image == nil {
		return nil, driver.ErrNeedsImage
	}
	program, err := findVMM(ctx)
	if err != nil {
		return nil, err
	}
	return d.start(ctx, s, program)
}

// Boot implements microvm.VMM.
func (vmm) Boot(ctx context.Context, vm *keeper.Handle, dir string, m microvm.Machine) error {
	return launch(ctx, vm, dir, calls(m), http.MethodPut, call{"/actions", object{"action_type": "InstanceStart"}})
}

// launch makes the setup calls to a new VMM, and then the call that lets its guest run.
func launch(ctx context.Context, vm *keeper.Handle, dir string, setup []call, method string, start call) error {
	api, err := dialAPI(ctx, vm)
	if err != nil {
		return err
	}
	defer api.Close()
	for _, call := range setup {
		if err := put(ctx, api, call); err != nil {
			return err
		}
	}
	// The VMM has made both its sockets, and its seccomp filter won't let it undo this. So a VMM that its guest has
	// taken over can't fill the host's disk with new files.
	if err := os.Chmod(filepath.Join(dir, socketFolder), 0o500); err != nil {
		return err
	}
	return send(ctx, api, method, start)
}

func dialAPI(ctx context.Context, vm *keeper.Handle) (net.Conn, error) {
	return microvm.Redial(ctx, vm.Done(), func() (net.Conn, error) { return vm.Dial(ctx, apiSocket) })
}
