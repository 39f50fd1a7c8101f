//go:build full

package bench

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"holdco/agent/driver/firecracker"
	"holdco/agent/driver/microvm"
	"holdco/agent/image"
	"holdco/internal/vmboot"
)

// bareVM is the baseline for timing a VM's start: plain Firecracker, with no jail, but with Holdco's kernel, kernel arguments,
// image and devices. Its init is the program bareinit. Making its initramfs, disk and tap device is not part of the measured time.
type bareVM struct {
	t     *testing.T
	built *image.Built
	dir   string
}

func newBareVM(t *testing.T, built *image.Built) bareVM {
	vm := bareVM{t, built, t.TempDir()}
	program, err := exec.LookPath("bareinit")
	check(t, err)
	initrd, err := os.Create(vm.path("initrd"))
	check(t, err)
	defer initrd.Close()
	check(t, vmboot.WriteInitrd(initrd, built.Modules, program))
	return vm
}

func (vm bareVM) path(name string) string { return filepath.Join(vm.dir, name) }

func (vm bareVM) configure(call func(method, path, body string)) {
	for _, c := range [][2]string{
		{"machine-config", fmt.Sprintf(`{"vcpu_count": 1, "mem_size_mib": %d}`, vmMemory>>20)},
		{"boot-source", fmt.Sprintf(`{"kernel_image_path": %q, "initrd_path": "initrd", "boot_args": "%s rdinit=%s"}`,
			vm.built.Kernel, firecracker.KernelArgs, vmboot.Init)},
		{"drives/image", fmt.Sprintf(`{"drive_id": "image", "path_on_host": %q, "is_root_device": false, "is_read_only": true}`, vm.built.Root)},
		{"drives/private", `{"drive_id": "private", "path_on_host": "disk", "is_root_device": false, "is_read_only": false}`},
		{"network-interfaces/eth0", `{"iface_id": "eth0", "host_dev_name": "bare0"}`},
		{"vsock", `{"guest_cid": 3, "uds_path": "vsock"}`},
		{"actions", `{"action_type": "InstanceStart"}`},
	} {
		call(http.MethodPut, c[0], c[1])
	}
}

func (vm bareVM) newDisk() {
	check(vm.t, os.RemoveAll(vm.path("disk")))
	check(vm.t, vmboot.MakeDisk(vm.t.Context(), vm.path("disk"), vmDisk, ""))
}

func (vm bareVM) boot() float64 {
	vm.newDisk()
	return vm.run(vm.configure, true)
}

// save boots a VM, has it run `echo word`, and takes a snapshot for restore to load. If word is empty, no command is run before the
// snapshot, which is how Holdco takes its own snapshots.
func (vm bareVM) save(word string) {
	vm.newDisk()
	vm.run(func(call func(method, path, body string)) {
		vm.configure(call)
		vm.ask(word)
		call(http.MethodPatch, "vm", `{"state": "Paused"}`)
		call(http.MethodPut, "snapshot/create", `{"snapshot_path": "state", "mem_file_path": "memory"}`)
		check(vm.t, microvm.CopySparse(vm.path("saved"), vm.path("disk"), 0o600))
	}, false)
}

func (vm bareVM) restore() float64 {
	check(vm.t, os.Remove(vm.path("disk")))
	check(vm.t, microvm.CopySparse(vm.path("disk"), vm.path("saved"), 0o600))
	return vm.run(func(call func(method, path, body string)) {
		call(http.MethodPut, "snapshot/load", `{"snapshot_path": "state", "mem_backend": {"backend_type": "File", "backend_path": "memory"}, "resume_vm": true}`)
	}, true)
}

// run starts Firecracker, and calls start, which boots or restores the VM through Firecracker's API. It returns the seconds that
// this took. If withCommand is true, that time includes running one command in the VM.
func (vm bareVM) run(start func(call func(method, path, body string)), withCommand bool) float64 {
	check(vm.t, errors.Join(os.RemoveAll(vm.path("api")), os.RemoveAll(vm.path("vsock"))))
	cmd := command(nil, "firecracker", "--api-sock", "api", "--level", "Error")
	cmd.Dir = vm.dir
	began := time.Now()
	defer spawn(vm.t, cmd).stop()
	api := vm.redial(func() (net.Conn, error) { return net.Dial("unix", vm.path("api")) })
	defer api.Close()
	replies := bufio.NewReader(api)
	start(func(method, path, body string) {
		_, err := fmt.Fprintf(api, "%s /%s HTTP/1.1\r\nContent-Length: %d\r\n\r\n%s", method, path, len(body), body)
		check(vm.t, err)
		reply, err := http.ReadResponse(replies, nil)
		check(vm.t, err)
		defer reply.Body.Close()
		if fault, _ := io.ReadAll(reply.Body); reply.StatusCode != http.StatusNoContent {
			vm.t.Fatalf("%s: %s: %s", path, reply.Status, fault)
		}
	})
	if withCommand {
		if said := vm.ask("up"); said != "up\n" {
			vm.t.Fatalf("the command said %q", said)
		}
	}
	return time.Since(began).Seconds()
}

// ask waits until the VM's init is up, has it run `echo word`, and returns the output. If word is empty, init answers with an empty
// line and runs no command.
func (vm bareVM) ask(word string) string {
	var lines *bufio.Reader
	conn := vm.redial(func() (net.Conn, error) {
		conn, err := net.Dial("unix", vm.path("vsock"))
		if err != nil {
			return nil, err
		}
		lines = bufio.NewReader(conn)
		if _, err = io.WriteString(conn, "CONNECT 1024\n"); err == nil {
			_, err = lines.ReadString('\n')
		}
		if err != nil {
			conn.Close()
		}
		return conn, err
	})
	defer conn.Close()
	_, err := fmt.Fprintln(conn, word)
	check(vm.t, errors.Join(err, conn.SetDeadline(time.Now().Add(waitTimeout))))
	said, err := lines.ReadString('\n')
	check(vm.t, err)
	return said
}

// redial retries dial until it succeeds. It retries as often as Holdco's driver does, so that the comparison is fair.
func (vm bareVM) redial(dial func() (net.Conn, error)) net.Conn {
	ctx, cancel := context.WithTimeout(vm.t.Context(), waitTimeout)
	defer cancel()
	conn, err := microvm.Redial(ctx, nil, dial)
	check(vm.t, err)
	return conn
}
