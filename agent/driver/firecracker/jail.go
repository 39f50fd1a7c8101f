package firecracker

import (
	"os"
	"path/filepath"

	"holdco/agent/driver/microvm"
	"holdco/agent/keeper"
)

const jailProgram = "/firecracker"

// Jail implements microvm.VMM.
func (v vmm) Jail(dir string, _ microvm.Machine) (keeper.Spec, error) {
	sockets := filepath.Join(dir, socketFolder)
	if err := os.Mkdir(sockets, 0o700); err != nil {
		return keeper.Spec{}, err
	}
	spec, err := microvm.Jail(dir, v.libraries, keeper.Entry{Path: jailProgram, Source: v.path, Exec: true})
	spec.Args = []string{jailProgram, "--api-sock", "/" + apiSocket, "--level", "Error"}
	spec.Root = append(spec.Root, keeper.Entry{Path: "/" + socketFolder, Source: sockets, Writable: true}, microvm.KVM)
	if err == nil && v.libraries != nil {
		spec.Seccomp, err = fallbackFilter()
	}
	return spec, err
}
