package microvm

import (
	"context"
	"debug/elf"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"holdco/agent/driver"
	"holdco/agent/keeper"
)

// Paths in a VMM's jail. They are the same for every VM.
const (
	JailKernel = "/kernel"
	JailImage  = "/image"
	JailInitrd = "/" + initrdFile
	JailDisk   = "/" + DiskFile
	// JailBuiltin is the drive that holds holdco-builtin. It exists only if Machine.Init.Builtin is set.
	JailBuiltin = "/builtin"
)

// jailUser is the user id that a VMM has inside its jail. Any id but root's would do.
const jailUser = 1000

// Jail returns the spec of a VMM's jail, without any VM's own files. The VMM's libraries and the shared entries are read-only.
func Jail(dir string, libraries []string, shared ...keeper.Entry) (keeper.Spec, error) {
	var folders []string
	for _, library := range libraries {
		shared = append(shared, keeper.Entry{Path: library, Source: library, Exec: true})
		folders = append(folders, filepath.Dir(library))
	}
	spec := keeper.Spec{Dir: dir, User: jailUser, Tap: true}
	for _, e := range shared {
		var err error
		if e.Source, err = readable(e.Source); err != nil {
			return keeper.Spec{}, err
		}
		spec.Root = append(spec.Root, e)
	}
	for _, device := range []string{"/dev/net/tun", "/dev/urandom"} {
		spec.Root = append(spec.Root, keeper.Entry{Kind: keeper.Device, Path: device, Source: device})
	}
	if libraries != nil {
		slices.Sort(folders)
		spec.Env = []string{"LD_LIBRARY_PATH=" + strings.Join(slices.Compact(folders), ":")} // the jail has no ld.so.cache
	}
	return spec, nil
}

// KVM is the entry that lets a VMM use the host's virtualization.
var KVM = keeper.Entry{Kind: keeper.Device, Path: "/dev/kvm", Source: "/dev/kvm"}

// machineFiles returns the jail's entries for one VM's kernel, image, initramfs and private disk.
func machineFiles(s driver.Spec) ([]keeper.Entry, error) {
	kernel, err := readable(s.Image.Kernel)
	if err != nil {
		return nil, err
	}
	root, err := readable(s.Image.Root)
	return []keeper.Entry{
		{Path: JailKernel, Source: kernel}, {Path: JailImage, Source: root},
		{Path: JailInitrd, Source: filepath.Join(s.Dir, initrdFile)},
		{Path: JailDisk, Source: filepath.Join(s.Dir, DiskFile), Writable: true},
	}, err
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

// LibrariesOf returns a program's dynamic loader and shared libraries, or nil for a static program.
func LibrariesOf(ctx context.Context, path string) ([]string, error) {
	f, err := elf.Open(path)
	if err != nil {
		return nil, fmt.Errorf("it is not an ELF program (%w)", err)
	}
	defer f.Close()
	i := slices.IndexFunc(f.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
	if i < 0 {
		return nil, nil
	}
	name, err := io.ReadAll(f.Progs[i].Open())
	if err != nil {
		return nil, err
	}
	files := []string{strings.TrimRight(string(name), "\x00")}
	list := exec.CommandContext(ctx, files[0], "--list", path)
	list.Env = []string{}
	out, err := list.CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("listing its libraries: %w: %s", err, out)
	}
	for _, word := range strings.Fields(string(out)) {
		if strings.HasPrefix(word, "/") && !slices.Contains(files, word) {
			files = append(files, word)
		}
	}
	return files, nil
}
