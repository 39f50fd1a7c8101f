package guest

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/mdlayher/vsock"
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
	if err := guestnet.Configure(new(netlink.Handle), "eth0"); err != nil {
		return err
	}
	// The kernel starts init with a hard limit of 4096 open files, which a compiler or a server soon reaches.
	if err := unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: maxOpenFiles, Max: maxOpenFiles}); err != nil {
		return os.NewSyscallError("setrlimit", err)
	}
	// The cgroup below already limits processes. Set the rlimit too, since lowerPriority derives from it a lower limit for a model's
	// commands.
	if pids := uint64(o.Pids); pids > 0 {
		if err := unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: pids, Max: pids}); err != nil {
			return os.NewSyscallError("setrlimit", err)
		}
	}
	cgroup, err := commandCgroup(o)
	if err != nil {
		return fmt.Errorf("limiting commands: %w", err)
	}
	listen := listenVsock
	if o.Serial {
		listen = listenSerial
	}
	config := Config{Cgroup: cgroup, SetClock: true}
	if !o.Root {
		config.NoRoot = errRootNotPermitted
	}
	return serve(config, listen)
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
	// With the cpu controller, all commands together get the same CPU weight as init. A missing controller is an error only if the
	// profile limits the CPU.
	noController := set("../cgroup.subtree_control", "+cpu")
	if o.CPUs > 0 {
		err = errors.Join(err, noController, set("cpu.max", fmt.Sprintf("%.0f %d", o.CPUs*period, period)))
	}
	if err != nil {
		return nil, err
	}
	return os.Open(dir)
}

func listenVsock() (net.Listener, error) {
	l, err := vsock.ListenContextID(unix.VMADDR_CID_ANY, channel.VsockPort, nil)
	if err != nil {
		return nil, fmt.Errorf("listening on vsock: %w", err)
	}
	return hostOnly{l}, nil
}

// hostOnly drops vsock connections from inside the VM, through which a command could pose as the host.
type hostOnly struct{ net.Listener }

func (l hostOnly) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if peer, ok := conn.RemoteAddr().(*vsock.Addr); ok && peer.ContextID == vsock.Host {
			return conn, nil
		}
		conn.Close()
	}
}

// listenSerial accepts channels on the VM's virtio serial port, which only root can open. The port appears shortly after
// its module loads.
func listenSerial() (net.Listener, error) {
	if _, err := os.Stat("/sys/class/virtio-ports"); err != nil {
		return nil, errors.New("this image's kernel has not loaded virtio_console, which QEMU's channel needs; build the image again")
	}
	for range 6000 {
		if ports, _ := filepath.Glob("/dev/vport*p1"); len(ports) > 0 {
			if port, err := os.OpenFile(ports[0], os.O_RDWR, 0); err == nil {
				return channel.ListenTrunk(port)
			}
		}
		time.Sleep(10 * time.Millisecond)
	}
	return nil, fmt.Errorf("the channel's serial port: %w", os.ErrNotExist)
}

// commonFiles are the files that nearly every command reads when it starts.
var commonFiles = []string{"/bin/sh", "/etc/ld.so.cache", "/lib*/ld-*.so.*", "/lib*/libc.so.6", "/lib/*-linux-gnu/libc.so.6"}

// Prepare implements channel.Guest. It fills the page cache before a snapshot, so all VMs restored from that snapshot share
// the pages.
func (in *Init) Prepare() error {
	for _, pattern := range commonFiles {
		paths, _ := filepath.Glob(pattern) // fails only on a bad pattern
		for _, path := range paths {
			preload(path, 4<<20)
		}
	}
	preload(channel.BuiltinBinary, 64<<20)
	in.mu.Lock()
	defer in.mu.Unlock()
	written, err := in.writeStores(nil)
	if err == nil {
		in.prepared = &written
	}
	return err
}

// preload reads a file into the page cache. It ignores errors, which the command that needs the file will report.
func preload(path string, most int64) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return
	}
	if f, err := os.Open(path); err == nil {
		_, _ = io.CopyN(io.Discard, f, most)
		f.Close()
	}
}

// Wake implements channel.Guest. It does nothing outside a VM, since other sandboxes use the host's clock and randomness.
func (in *Init) Wake(now time.Time, seed []byte) error {
	if !in.config.SetClock {
		return nil
	}
	if err := setClock(now); err != nil {
		return err
	}
	random, err := os.OpenFile("/dev/urandom", os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer random.Close()
	// A write only mixes the seed into the pool, which the generator might not use for up to a minute. So force a reseed,
	// which the kernel allows only after the pool has been credited with entropy.
	_, err = random.Write(seed)
	if err == nil {
		err = unix.IoctlSetPointerInt(int(random.Fd()), unix.RNDADDTOENTCNT, 256)
	}
	if err == nil {
		err = unix.IoctlSetInt(int(random.Fd()), unix.RNDRESEEDCRNG, 0)
	}
	return os.NewSyscallError("reseeding", err)
}

func setClock(now time.Time) error {
	spec := unix.NsecToTimespec(now.UnixNano())
	return os.NewSyscallError("setting the clock", unix.ClockSettime(unix.CLOCK_REALTIME, &spec))
}
