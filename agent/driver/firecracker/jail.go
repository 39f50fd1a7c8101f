package firecracker

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"holdco/agent/driver"
	"holdco/agent/keeper"
)

// Paths in the jail. They are the same for every VM.
const (
	jailProgram = "/firecracker"
	jailKernel  = "/kernel"
	jailImage   = "/image"
	jailInitrd  = "/" + initrdFile
	jailDisk    = "/" + diskFile
)

// jailUser is any user but root.
const jailUser = 1000

// jailSpec lists all that a VMM can see.
func jailSpec(s driver.Spec, m machine, program vmm) (keeper.Spec, error) {
	spec, err := bareJail(s.Dir, program, keeper.Entry{Path: jailKernel, Source: s.Image.Kernel}, keeper.Entry{Path: jailImage, Source: s.Image.Root})
	spec.Limits = m.vmm
	spec.Root = append(spec.Root,
		keeper.Entry{Path: jailInitrd, Source: filepath.Join(s.Dir, initrdFile)},
		keeper.Entry{Path: jailDisk, Source: filepath.Join(s.Dir, diskFile), Writable: true})
	return spec, err
}

// bareJail holds a VMM that has no VM yet, and files that it shares with others.
func bareJail(dir string, program vmm, shared ...keeper.Entry) (keeper.Spec, error) {
	shared = append(shared, keeper.Entry{Path: jailProgram, Source: program.path, Exec: true})
	var folders []string
	for _, library := range program.libraries {
		shared = append(shared, keeper.Entry{Path: library, Source: library, Exec: true})
		folders = append(folders, filepath.Dir(library))
	}
	for i := range shared {
		var err error
		if shared[i].Source, err = readable(shared[i].Source); err != nil {
			return keeper.Spec{}, err
		}
	}
	spec := keeper.Spec{
		Dir: dir, User: jailUser, Tap: true,
		Args: []string{jailProgram, "--api-sock", "/" + apiSocket, "--level", "Error"},
		Root: slices.Concat(shared, []keeper.Entry{
			{Path: "/" + socketFolder, Source: filepath.Join(dir, socketFolder), Writable: true},
			{Kind: keeper.Device, Path: "/dev/kvm", Source: "/dev/kvm"},
			{Kind: keeper.Device, Path: "/dev/net/tun", Source: "/dev/net/tun"},
			{Kind: keeper.Device, Path: "/dev/urandom", Source: "/dev/urandom"},
		}),
	}
	if program.libraries == nil {
		return spec, nil
	}
	spec.Env = []string{"LD_LIBRARY_PATH=" + strings.Join(slices.Compact(folders), ":")} // the jail has no ld.so.cache
	var err error
	spec.Seccomp, err = standInFilter()
	return spec, err
}

// readable returns the real path of a file that the jail's user can read.
func readable(path string) (string, error) {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return "", fmt.Errorf("a file that the VM needs is missing: %w", err)
	}
	switch info, err := os.Stat(path); {
	case err != nil:
		return "", err
	case !info.Mode().IsRegular():
		return "", fmt.Errorf("%s is not a regular file", path)
	case os.Geteuid() == 0 && info.Mode()&0o004 == 0:
		return "", fmt.Errorf("the VMM does not run as root, and so can't read %s; run `chmod a+r` on it", path)
	}
	return filepath.Abs(path)
}
