package keeper

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"holdco/internal/channel"
	"holdco/internal/sockfilter"
)

const maxOpenFiles = 16384

// JailMain is the jail's first process. It drops its privileges, and then execs the jailed program. It reports a failure to the
// keeper.
func JailMain([]string) int {
	// Capabilities, seccomp filters, and cgroup and mount namespaces belong to a thread, so this thread must be the one
	// that execs.
	runtime.LockOSThread()
	var cfg config
	if os.Getpid() != 1 || json.NewDecoder(os.Stdin).Decode(&cfg) != nil {
		fmt.Fprintln(os.Stderr, "the jail got no orders; only a keeper can start one")
		return 2
	}
	conn, err := unix.FcntlInt(0, unix.F_DUPFD_CLOEXEC, RootFD+1)
	if err == nil {
		err = cfg.enter()
	}
	_, _ = unix.Write(conn, []byte(err.Error())) // If this fails, the keeper still sees the exit.
	return 1
}

// enter applies each restriction in order and execs the program. It returns only if it fails.
func (cfg *config) enter() error {
	for _, step := range []struct {
		doing string
		do    func() error
	}{
		{cannotJoin, cfg.joinCgroups},
		{"closing its input", closeInput},
		{"hiding the host's cgroups", func() error { return unix.Unshare(unix.CLONE_NEWCGROUP) }},
		{"copying its mounts", func() error { return unix.Unshare(unix.CLONE_NEWNS) }},
		{"naming its host", func() error { return unix.Sethostname([]byte("sandbox")) }},
		{"setting its kernel's limits", cfg.setSysctls},
		{"lowering its priority", cfg.lowerPriority},
		{"changing its root", cfg.pivotRoot},
		{"setting its resource limits", cfg.setRlimits},
		{"dropping its capabilities", cfg.dropCapabilities},
		{"installing its seccomp filter", cfg.filter},
	} {
		if err := step.do(); err != nil {
			return fmt.Errorf("%s: %w", step.doing, err)
		}
	}
	// Exec even if the program is holdco-guest, which is already running. Otherwise /proc/1/exe would lead to a file outside the jail.
	return fmt.Errorf("starting %s: %w", cfg.Args[0], unix.Exec(cfg.Args[0], cfg.Args, cfg.Env))
}

// closeInput replaces standard input with a pipe that has no writer. It avoids the host's /dev/null, so that the program inherits no
// descriptor of a file outside the jail.
func closeInput() error {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return err
	}
	return unix.Dup3(ends[0], 0, 0)
}

// setSysctls changes only settings that the kernel keeps separately for each namespace.
func (cfg *config) setSysctls() error {
	settings := map[string]string{
		// A new user namespace would give a process every capability again, and expose much more of the kernel to attack.
		"user/max_user_namespaces": "0",
		// Inotify instances and watches also count against the host user's quota, so keep them low.
		"user/max_inotify_instances": "16",
		"user/max_inotify_watches":   "16384",
	}
	if cfg.Containers {
		settings["user/max_inotify_instances"] = "128"
	} else if cfg.Nested {
		settings["user/max_user_namespaces"] = "2"
	}
	if !cfg.Tap {
		settings["net/ipv4/ip_unprivileged_port_start"] = "0"
	}
	for name, value := range settings {
		if err := writeControl("/proc/sys", name, value); err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (cfg *config) pivotRoot() error {
	// The kernel locks mounts that came from the keeper's namespace, so pivot_root needs a new bind mount of the root.
	if err := unix.Mount(stagedRoot, stagedRoot, "", unix.MS_BIND|unix.MS_REC, ""); err != nil {
		return err
	}
	for _, e := range cfg.Root {
		var err error
		switch target := filepath.Join(stagedRoot, e.Path); e.Kind {
		case Proc:
			err = mountProc(target, cfg.Nested)
		case Terminals:
			err = unix.Mount("devpts", target, "devpts", unix.MS_NOSUID|unix.MS_NOEXEC, "newinstance,ptmxmode=0666,mode=0620,max=32")
		}
		if err != nil {
			return fmt.Errorf("mounting %s: %w", e.Path, err)
		}
	}
	if cfg.Containers {
		if err := cfg.mountSystem(); err != nil {
			return err
		}
	}
	if err := unix.Chdir(stagedRoot); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return fmt.Errorf("%w; a host that runs from its initramfs must switch to another root first", err)
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
		return err
	}
	return unix.Chdir("/")
}

// procShown lists what ordinary programs read in /proc. Everything else is hidden, including whatever a later kernel adds.
var procShown = []string{
	"1", "self", "thread-self", "mounts", "net", "sys", "sysvipc",
	"cpuinfo", "filesystems", "loadavg", "meminfo", "stat", "uptime", "version", "vmstat",
}

func mountProc(dir string, whole bool) error {
	if err := unix.Mount("proc", dir, "proc", noSuidNoDev|unix.MS_NOEXEC, ""); err != nil || whole {
		return err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	// Hide each entry that procShown does not list. Cover the first file and the first folder with empty, read-only ones, and bind those
	// over the rest.
	covers := map[bool]string{}
	for _, e := range entries {
		if slices.Contains(procShown, e.Name()) {
			continue
		}
		path := filepath.Join(dir, e.Name())
		if first, ok := covers[e.IsDir()]; ok {
			err = unix.Mount(first, path, "", unix.MS_BIND, "")
		} else {
			covers[e.IsDir()], err = path, cover(path)
		}
		if err != nil {
			return fmt.Errorf("covering %s: %w", e.Name(), err)
		}
	}
	settings := filepath.Join(dir, "sys")
	if err := unix.Mount(settings, settings, "", unix.MS_BIND, ""); err != nil {
		return err
	}
	return makeReadOnly(settings)
}

func (cfg *config) setRlimits() error {
	for resource, most := range map[int]int64{
		unix.RLIMIT_NPROC:  cfg.Limits.Pids,
		unix.RLIMIT_FSIZE:  cfg.Limits.FileSize,
		unix.RLIMIT_NOFILE: maxOpenFiles,
		// A limit of 1 allows no core file and, unlike 0, also stops the kernel from running the host's crash handler.
		unix.RLIMIT_CORE: 1,
	} {
		var now unix.Rlimit
		if most <= 0 {
			continue
		}
		if err := unix.Getrlimit(resource, &now); err != nil {
			return err
		}
		bound := min(now.Max, uint64(most))
		if err := unix.Setrlimit(resource, &unix.Rlimit{Cur: bound, Max: bound}); err != nil {
			return err
		}
	}
	return nil
}

func (cfg *config) dropCapabilities() error {
	if cfg.Nested {
		return unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
	}
	// SECBIT_NOROOT and SECBIT_NOROOT_LOCKED: an exec by user 0 grants no capabilities.
	const noRootForGood = 0b11
	if err := unix.Prctl(unix.PR_SET_SECUREBITS, noRootForGood, 0, 0, 0); err != nil {
		return err
	}
	var kept uint32
	if cfg.Init {
		kept = 1<<unix.CAP_SYS_ADMIN | 1<<unix.CAP_SYS_PTRACE
	}
	for capability := uintptr(0); ; capability++ {
		if cfg.Superuser && slices.Contains(RootCaps, capability) || slices.Contains(cfg.Caps, capability) {
			kept |= 1 << capability
			continue
		}
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); errors.Is(err, unix.EINVAL) {
			break // This kernel has no more capabilities.
		} else if err != nil {
			return err
		}
	}
	sets := [2]unix.CapUserData{{Effective: kept, Permitted: kept, Inheritable: kept}}
	if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]); err != nil {
		return err
	}
	return unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
}

func (cfg *config) filter() error {
	if len(cfg.Seccomp) == 0 {
		return nil
	}
	if _, errno := sockfilter.Install(cfg.Seccomp, 0); errno != 0 {
		return fmt.Errorf("%w; the kernel needs CONFIG_SECCOMP_FILTER", errno)
	}
	return nil
}

// joinCgroups adds the calling thread, which is the one that survives the exec, to the sandbox's version 1 cgroups.
func (cfg *config) joinCgroups() error {
	for fd := tasksFD; fd < tasksFD+cfg.TaskLists; fd++ {
		_, err := unix.Write(fd, []byte("0"))
		if err := errors.Join(err, unix.Close(fd)); err != nil {
			return err
		}
	}
	return nil
}

// lowerPriority gives the jail a lower claim to memory and CPU than the agent and the keeper. Errors are ignored, since the jail
// also works at the normal priority.
func (cfg *config) lowerPriority() error {
	const path = "/proc/self/oom_score_adj"
	if inherited, _ := strconv.Atoi(strings.Join(readWords(filepath.Split(path)), "")); inherited < channel.InitOOMScore {
		_ = os.WriteFile(path, []byte(strconv.Itoa(channel.InitOOMScore)), 0)
	}
	if cfg.Nice {
		_ = unix.Setpriority(unix.PRIO_PROCESS, 0, channel.CommandNice)
	}
	return nil
}

// mountSystem gives the jail a read-only /sys, with its own cgroups where runtimes look for them.
func (cfg *config) mountSystem() error {
	const flags = noSuidNoDev | unix.MS_NOEXEC
	if err := unix.Mount("sysfs", filepath.Join(stagedRoot, "sys"), "sysfs", flags|unix.MS_RDONLY, ""); err != nil {
		return fmt.Errorf("mounting /sys: %w", err)
	}
	root := filepath.Join(stagedRoot, cgroupRoot)
	if slices.Contains(cfg.Hierarchies, "") {
		return os.NewSyscallError("mounting cgroups", unix.Mount("cgroup2", root, "cgroup2", flags, ""))
	}
	err := unix.Mount("cgroups", root, "tmpfs", flags, "mode=755,size=64k")
	for _, hierarchy := range cfg.Hierarchies {
		dir := filepath.Join(root, hierarchy)
		err = errors.Join(err, os.Mkdir(dir, 0o755), unix.Mount("cgroup", dir, "cgroup", flags, hierarchy))
		for controller := range strings.SplitSeq(hierarchy, ",") {
			if controller != hierarchy {
				err = errors.Join(err, os.Symlink(hierarchy, filepath.Join(root, controller)))
			}
		}
	}
	return os.NewSyscallError("mounting cgroups", err)
}
