package firecracker

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"

	"holdco/agent/driver/microvm"
	"holdco/agent/keeper"
)

// The files of a snapshot, besides its disk. In a jail they are in the root folder.
const (
	memoryFile = "memory"
	stateFile  = "state"
)

// saver is the VMM that boots a template's VM, in a jail where it can write a snapshot. No sandbox ever runs under a saver.
type saver struct{ vmm }

func (v saver) Jail(dir string, m microvm.Machine) (keeper.Spec, error) {
	spec, err := v.vmm.Jail(dir, m)
	spec.Limits.FileSize = m.Memory
	for _, name := range []string{memoryFile, stateFile} {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
		spec.Root = append(spec.Root, keeper.Entry{Path: "/" + name, Source: filepath.Join(dir, name), Writable: true})
	}
	return spec, err
}

// save pauses a saver's VM and snapshots it. It copies the snapshot to new files, so that no VMM has ever had those open.
func save(ctx context.Context, vm *keeper.Handle, dir, to string) error {
	api, err := dialAPI(ctx, vm)
	if err != nil {
		return err
	}
	defer api.Close()
	if err := send(ctx, api, http.MethodPatch, call{"/vm", object{"state": "Paused"}}); err != nil {
		return err
	}
	if err := put(ctx, api, call{"/snapshot/create", object{"snapshot_type": "Full", "snapshot_path": "/" + stateFile, "mem_file_path": "/" + memoryFile}}); err != nil {
		return err
	}
	for _, name := range []string{memoryFile, stateFile, microvm.DiskFile} {
		if err := microvm.CopySparse(filepath.Join(to, name), filepath.Join(dir, name), 0o444); err != nil {
			return err
		}
	}
	return nil
}

// restorer starts a VM from the snapshot in template. The VMM maps the memory privately, from a read-only mount.
type restorer struct {
	vmm
	template string
}

func (v restorer) Disk() string { return filepath.Join(v.template, microvm.DiskFile) }

func (v restorer) Jail(dir string, m microvm.Machine) (keeper.Spec, error) {
	spec, err := v.vmm.Jail(dir, m)
	for _, name := range []string{memoryFile, stateFile} {
		spec.Root = append(spec.Root, keeper.Entry{Path: "/" + name, Source: filepath.Join(v.template, name)})
	}
	return spec, err
}

// Boot loads the snapshot. It overrides no path, since the disks, the tap and the sockets have the same names in every jail.
func (restorer) Boot(ctx context.Context, vm *keeper.Handle, dir string, _ microvm.Machine) error {
	load := object{"snapshot_path": "/" + stateFile, "mem_backend": object{"backend_type": "File", "backend_path": "/" + memoryFile}}
	return launch(ctx, vm, dir, []call{consoleLimit, {"/snapshot/load", load}}, http.MethodPatch, call{"/vm", object{"state": "Resumed"}})
}
