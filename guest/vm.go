package guest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"holdco/internal/channel"
	"holdco/internal/guestnet"
	"holdco/internal/vmboot"
)

// ServeVM is the init of a VM, and starts in its initramfs. It returns only if it fails.
func ServeVM(o vmboot.Options) error {
	if err := vmboot.Boot(channel.GuestBinary); err != nil {
		return err
	}
	if o.Builtin {
		if err := vmboot.MountProgramDisk(filepath.Dir(channel.BuiltinBinary)); err != nil {
			return err
		}
	}
	if !o.Exec {
		if err := forbidExec(channel.Home, channel.Workspace, "/tmp", "/var/tmp", "/dev/shm"); err != nil {
			return err
		}
	}
	if err := configureNetwork(); err != nil {
		return err
	}
	// The kernel starts init with a hard limit of 4096, which a compiler or a server soon reaches.
	if err := unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: maxOpenFiles, Max: maxOpenFiles}); err != nil {
		return os.NewSyscallError("setrlimit", err)
	}
	// The cgroup below enforces the limit on processes. This rlimit lets lowerPriority reserve a part of it for the harness.
	if pids := uint64(o.Pids); pids > 0 {
		if err := unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: pids, Max: pids}); err != nil {
			return os.NewSyscallError("setrlimit", err)
		}
	}
	cgroup, err := commandCgroup(o)
	if err != nil {
		return fmt.Errorf("limiting commands: %w", err)
	}
	config := Config{Cgroup: cgroup, SetClock: true}
	if !o.Root {
		config.NoRoot = errRootNotPermitted
	}
	in, err := New(config)
	if err != nil {
		return err
	}
	listen := listenVsock
	if o.Serial {
		listen = listenSerial
	}
	l, err := listen()
	if err != nil {
		return err
	}
	return in.Serve(l)
}

const maxOpenFiles = 1 << 16

// forbidExec remounts folders with noexec, so that the normal user can't run programs that it wrote there.
func forbidExec(dirs ...string) error {
	for _, dir := range dirs {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
		err := unix.Mount(dir, dir, "", unix.MS_BIND, "")
		if err == nil {
			err = unix.Mount("", dir, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_NOEXEC|unix.MS_NOSUID|unix.MS_NODEV, "")
		}
		if err != nil {
			return fmt.Errorf("mounting %s noexec: %w", dir, err)
		}
	}
	return nil
}

// commandCgroup creates a cgroup for all commands. Init stays outside, so it still answers during a fork bomb or a memory
// shortage.
func commandCgroup(o vmboot.Options) (*os.File, error) {
	const (
		dir    = "/sys/fs/cgroup/commands"
		period = 100_000 // microseconds
	)
	set := func(file string, value any) error {
		return os.WriteFile(filepath.Join(dir, file), fmt.Append(nil, value), 0)
	}
	var machine unix.Sysinfo_t
	err := errors.Join(unix.Sysinfo(&machine), os.Mkdir(dir, 0o755))
	// A kernel that is itself out of memory can spin forever instead of killing a process. Holding some memory back makes
	// the commands' cgroup run out first.
	free := machine.Freeram * uint64(machine.Unit)
	err = errors.Join(err, set("../cgroup.subtree_control", "+memory"), set("memory.max", free-min(free/2, 6<<20+free/32)))
	if o.Pids > 0 {
		err = errors.Join(err, set("../cgroup.subtree_control", "+pids"), set("pids.max", o.Pids))
	}
	// With the cpu controller, all commands together get the same CPU weight as init. Its absence is an error only if there
	// is a limit.
	noController := set("../cgroup.subtree_control", "+cpu")
	if o.CPUs > 0 {
		err = errors.Join(err, noController, set("cpu.max", fmt.Sprintf("%.0f %d", o.CPUs*period, period)))
	}
	if err != nil {
		return nil, err
	}
	return os.Open(dir)
}

// configureNetwork gives the VM's network card its address and route.
func configureNetwork() error {
	h, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer h.Close()
	return guestnet.Configure(h, "eth0")
}
