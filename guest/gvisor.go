package guest

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"holdco/internal/channel"
)

// Scratch describes the writable folders of a sandbox on gVisor.
type Scratch struct {
	Folders []string
	// Size is in bytes, for all of them together. Zero asks for no limit.
	Size int64
	Exec bool
}

// ServeGVisor is the init of a gVisor sandbox, and runs as its root user. Channels arrive over standard input, which is a
// trunk (see channel.ListenTrunk). It returns only if it fails.
func ServeGVisor(scratch Scratch, pids int64, permitRoot bool) error {
	// runsc makes its mount points writable by everyone.
	for _, top := range []string{"/dev", "/etc", "/run"} {
		_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() && os.Chmod(path, 0o755) != nil {
				return fs.SkipDir // This is a read-only folder of the host.
			}
			return nil
		})
	}
	if err := scratch.mount(); err != nil {
		return fmt.Errorf("mounting the writable folders: %w", err)
	}
	limits := map[int]int64{unix.RLIMIT_NPROC: pids, unix.RLIMIT_NOFILE: 16384}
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
	for _, capability := range []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_SETPCAP} {
		if _, _, errno := syscall.AllThreadsSyscall(unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, capability, 0); errno != 0 {
			return fmt.Errorf("dropping capabilities: %w", errno)
		}
	}
	config := Config{Roots: channel.HostRoots}
	if !permitRoot {
		config.NoRoot = errRootNotPermitted
	}
	in, err := New(config)
	if err != nil {
		return err
	}
	l, err := channel.ListenTrunk(os.Stdin)
	if err != nil {
		return err
	}
	return in.Serve(l)
}

func (s Scratch) mount() error {
	const shared = "/run/scratch"
	flags, options := uintptr(unix.MS_NOSUID|unix.MS_NODEV), "mode=700"
	if !s.Exec {
		flags |= unix.MS_NOEXEC
	}
	if s.Size > 0 {
		options += fmt.Sprint(",size=", s.Size)
	}
	if err := errors.Join(os.Mkdir(shared, 0o700), unix.Mount("scratch", shared, "tmpfs", flags, options)); err != nil {
		return err
	}
	for i, folder := range s.Folders {
		part := filepath.Join(shared, strconv.Itoa(i))
		if err := errors.Join(os.Mkdir(part, 0o700), unix.Chmod(part, 0o1777), unix.Mount(part, folder, "", unix.MS_BIND, "")); err != nil {
			return fmt.Errorf("%s: %w", folder, err)
		}
	}
	return nil
}
