package guest

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"holdco/internal/channel"
)

// ServeGVisor is the init of a gVisor sandbox, and runs as its root user. All channels are multiplexed over standard input (see
// channel.ListenTrunk). It returns only if it fails.
func ServeGVisor(o channel.GVisorOptions) error {
	// runsc makes its mount points writable by everyone, so tighten their modes.
	for _, top := range []string{"/dev", "/etc", "/run"} {
		_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() && os.Chmod(path, 0o755) != nil {
				return fs.SkipDir // This is a read-only folder of the host.
			}
			return nil
		})
	}
	if err := mountScratch(o); err != nil {
		return fmt.Errorf("mounting the writable folders: %w", err)
	}
	limits := map[int]int64{unix.RLIMIT_NPROC: o.Pids, unix.RLIMIT_NOFILE: 16384}
	for resource, most := range limits {
		var now unix.Rlimit
		if err := unix.Getrlimit(resource, &now); err == nil && most > 0 {
			bound := min(now.Max, uint64(most))
			if err := unix.Setrlimit(resource, &unix.Rlimit{Cur: bound, Max: bound}); err != nil {
				return os.NewSyscallError("setrlimit", err)
			}
		}
	}
	// Drop these from the bounding set: init keeps them, but no program that it starts can have them.
	for _, capability := range []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_SYS_CHROOT, unix.CAP_SETPCAP} {
		if _, _, errno := syscall.AllThreadsSyscall(unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, capability, 0); errno != 0 {
			return fmt.Errorf("dropping capabilities: %w", errno)
		}
	}
	config := Config{Roots: channel.HostRoots, NoMountNamespaces: true}
	if !o.Root {
		config.NoRoot = errRootNotPermitted
	}
	return serve(config, func() (net.Listener, error) { return channel.ListenTrunk(os.Stdin) })
}

// scratchFolder is where the tmpfs of mountScratch is mounted.
const scratchFolder = "/run/scratch"

// mountScratch mounts the writable folders, which share one tmpfs.
func mountScratch(o channel.GVisorOptions) error {
	flags, options := uintptr(unix.MS_NOSUID|unix.MS_NODEV), "mode=700"
	if !o.Exec {
		flags |= unix.MS_NOEXEC
	}
	if o.Disk > 0 {
		options += fmt.Sprint(",size=", o.Disk)
	}
	if err := errors.Join(os.Mkdir(scratchFolder, 0o700), unix.Mount("scratch", scratchFolder, "tmpfs", flags, options)); err != nil {
		return err
	}
	for i, folder := range o.Folders {
		part := filepath.Join(scratchFolder, strconv.Itoa(i))
		if err := errors.Join(os.Mkdir(part, 0o700), unix.Chmod(part, 0o1777), unix.Mount(part, folder, "", unix.MS_BIND, "")); err != nil {
			return fmt.Errorf("%s: %w", folder, err)
		}
	}
	return nil
}
