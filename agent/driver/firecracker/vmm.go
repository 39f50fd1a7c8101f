package firecracker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"holdco/agent/driver/microvm"
	"holdco/agent/keeper"
)

// oldestRelease is the oldest Firecracker that works. In 1.16.0, vsock can hang in a VM that is restored from a snapshot.
var oldestRelease = []int{1, 16, 1}

const installAdvice = "install release 1.16.1 or later from Firecracker's makers"

// vmm is the firecracker program of this host.
type vmm struct {
	path string
	// libraries is empty for an official release, which is statically linked.
	libraries []string
}

func findVMM(ctx context.Context) (vmm, error) {
	path, err := exec.LookPath("firecracker")
	if err != nil {
		return vmm{}, errors.New("no firecracker is on PATH; " + installAdvice)
	}
	libraries, err := microvm.LibrariesOf(ctx, path)
	if err != nil {
		return vmm{}, fmt.Errorf("%s can't be run in a jail: %w; %s", path, err, installAdvice)
	}
	return vmm{path: path, libraries: libraries}, nil
}

func (v vmm) checkVersion(ctx context.Context) error {
	out, err := exec.CommandContext(ctx, v.path, "--version").Output()
	if err != nil {
		return fmt.Errorf("%s does not run: %w; %s", v.path, err, installAdvice)
	}
	return checkVersion(string(out))
}

func checkVersion(banner string) error {
	var major, minor, patch int
	if _, err := fmt.Sscanf(banner, "Firecracker v%d.%d.%d", &major, &minor, &patch); err != nil {
		return fmt.Errorf("the firecracker on PATH gives its version as %.60q; %s", banner, installAdvice)
	}
	if slices.Compare([]int{major, minor, patch}, oldestRelease) < 0 {
		return fmt.Errorf("the firecracker on PATH is version %d.%d.%d; %s", major, minor, patch, installAdvice)
	}
	return nil
}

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
