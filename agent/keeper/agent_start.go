package keeper

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"holdco/internal/pipe"
)

// Start starts a keeper, and returns once the jailed program has started. The sandbox outlives ctx and, unless Spec.Tied is set,
// this process. If Start fails it removes Dir, unless another sandbox is there.
func Start(ctx context.Context, s Spec) (*Handle, error) {
	dir, err := filepath.Abs(s.Dir)
	if err != nil {
		return nil, err
	}
	if s.Dir == "" || len(s.Args) == 0 {
		return nil, errors.New("a sandbox needs a folder and a program")
	}
	s.Dir = dir
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("making the sandbox's folder: %w", err)
	}
	if err := os.Mkdir(filepath.Join(dir, ownDir), 0o700); err != nil {
		return nil, fmt.Errorf("%w; each sandbox needs a folder of its own, so destroy the one that was there", err)
	}
	handle, err := start(ctx, s)
	if err != nil {
		return nil, errors.Join(err, Destroy(context.WithoutCancel(ctx), dir))
	}
	return handle, nil
}

func start(ctx context.Context, s Spec) (*Handle, error) {
	if err := errors.Join(ctx.Err(), checkKernel()); err != nil {
		return nil, err
	}
	cfg := config{Spec: s, Enforced: Enforces()}
	var err error
	if err = cfg.resolvePaths(); err != nil {
		return nil, err
	}
	if cfg.Owner, err = chooseOwner(); err != nil {
		return nil, err
	}
	cfg.Superuser = cfg.Superuser && cfg.Owner.Spare != 0
	// The state file lists each cgroup and process before it is used, so that Destroy finds them all even if this process dies.
	groups := planCgroups(hostCgroups(), s.Limits)
	if cfg.Containers {
		if err := cfg.planContainers(groups); err != nil {
			return nil, err
		}
	}
	if parent, ok := hostCgroups()[freezer]; ok {
		cfg.Freezer = groups.below(parent.dir)
	}
	cfg.Cgroups = groups.dirs()
	st := state{Version: stateVersion, Cgroups: cfg.Cgroups}
	if err := st.save(s.Dir); err != nil {
		return nil, err
	}
	if err := groups.create(); err != nil {
		return nil, err
	}
	cfg.Joined = cfg.Cgroups
	if cfg.Containers {
		if cfg.Joined, err = cfg.delegate(); err != nil {
			return nil, fmt.Errorf("giving the sandbox cgroups of its own: %w", err)
		}
	}
	conn, err := spawn(&cfg, &st)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	// A keeper exits if it gets no config. It sends one byte when the program has started, and just closes conn if it fails.
	if err = json.NewEncoder(conn).Encode(cfg); err == nil {
		_, err = io.ReadFull(conn, make([]byte, 1))
	}
	switch {
	case !stop():
		return nil, fmt.Errorf("starting the sandbox: %w", context.Cause(ctx))
	case err != nil:
		return nil, diagnose(os.DirFS("/"), errors.New("the sandbox did not start"+exitDetails(s.Dir)))
	}
	return openHandle(s.Dir, st.Keeper)
}

// resolvePaths makes the host's paths absolute, since the keeper has another working folder.
func (cfg *config) resolvePaths() (err error) {
	if cfg.Guest, err = filepath.Abs(cfg.Guest); err != nil {
		return err
	}
	if err := unix.Access(cfg.Guest, unix.X_OK); err != nil {
		return fmt.Errorf("%s can't be run: %w; put holdco-guest beside holdco (`make build` writes it)", cfg.Guest, err)
	}
	cfg.Root = append([]Entry(nil), cfg.Root...)
	for i, e := range cfg.Root {
		if e.Kind == Bind || e.Kind == Device {
			if cfg.Root[i].Source, err = filepath.Abs(e.Source); err != nil {
				return err
			}
		}
	}
	return nil
}

// spawn starts a keeper, saves its identity, and returns a connection to it. This process holds the connection open for as long as the
// keeper runs. So if it closes, the keeper knows that this process has ended, which Spec.Tied relies on.
func spawn(cfg *config, st *state) (net.Conn, error) {
	conn, far, err := pipe.ForChild()
	if err != nil {
		return nil, err
	}
	defer far.Close()
	if st.Keeper, err = forkKeeper(cfg, far, func() { conn.Close() }); err == nil {
		err = errors.Join(st.save(cfg.Dir), moveToKeepersCgroup(st.Keeper.Pid))
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

func forkKeeper(cfg *config, conn *os.File, exited func()) (identity, error) {
	outcome, err := os.OpenFile(filepath.Join(cfg.Dir, outcomeFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return identity{}, err
	}
	defer outcome.Close()
	files := []uintptr{conn.Fd(), outcome.Fd(), outcome.Fd()}
	devices, err := cfg.copyDevices()
	if err != nil {
		return identity{}, err
	}
	if devices != nil {
		defer devices.Close()
		files = append(files, devices.Fd())
	}
	pidfd := -1
	sys := &syscall.SysProcAttr{
		Setsid: true, PidFD: &pidfd,
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET,
		UidMappings: cfg.Owner.keeperUIDs, GidMappings: cfg.Owner.keeperGIDs, GidMappingsEnableSetgroups: cfg.Owner.Drawn,
	}
	// The keeper ignores its argument, which shows people in ps which sandbox it belongs to.
	pid, err := syscall.ForkExec(cfg.Guest, []string{"holdco-guest", Command, cfg.Dir},
		&syscall.ProcAttr{Dir: "/", Env: []string{"GOMAXPROCS=2"}, Files: files, Sys: sys})
	if errors.Is(err, unix.ENOEXEC) {
		return identity{}, fmt.Errorf("%s is not a program for this machine; build it again with `make build`", cfg.Guest)
	} else if err != nil {
		return identity{}, diagnose(os.DirFS("/"), fmt.Errorf("%s: %w", cannotUnshare, err))
	}
	id, err := identify(pid)
	child := watch(pidfd)
	go func() {
		child.await()
		child.close()
		exited()
	}()
	return id, err
}

// Errors for the steps that a host's settings can forbid. The agent gets them from the keeper as text, so diagnose matches
// strings.
const (
	cannotUnshare = "this host can't make the user namespaces that a sandbox needs"
	cannotMount   = "the sandbox's user namespace is not allowed to mount"
	cannotProc    = "the sandbox is not allowed its own /proc"
)

func checkKernel() error {
	var name unix.Utsname
	if err := unix.Uname(&name); err != nil {
		return err
	}
	return checkRelease(unix.ByteSliceToString(name.Release[:]))
}

// checkRelease requires Linux 5.14, the first that counts RLIMIT_NPROC separately for each user namespace.
func checkRelease(release string) error {
	var major, minor int
	if _, err := fmt.Sscanf(release, "%d.%d", &major, &minor); err == nil && (major < 5 || major == 5 && minor < 14) {
		return fmt.Errorf("sandboxes need Linux 5.14 or later, and this host runs %s; upgrade its kernel", release)
	}
	return nil
}

// diagnose adds the likely cause and its fix to the error of a failed start. It reads the settings in /proc/sys under host.
func diagnose(host fs.FS, err error) error {
	failed := func(step string) bool { return strings.Contains(err.Error(), step) }
	setting := func(name string) string {
		data, _ := fs.ReadFile(host, "proc/sys/"+strings.ReplaceAll(name, ".", "/"))
		return strings.TrimSpace(string(data))
	}
	advise := func(advice string) error { return fmt.Errorf("%w; %s", err, advice) }
	switch {
	case failed(cannotProc):
		return advise("parts of this host's /proc are covered, as in a container; " +
			"run Holdco outside it, or give Docker `--security-opt systempaths=unconfined`")
	case !failed(cannotUnshare) && !failed(cannotMount):
		return err
	}
	for _, kind := range []string{"user", "mnt", "pid", "net", "ipc", "uts"} {
		if name := "user.max_" + kind + "_namespaces"; setting(name) == "0" {
			// The kernel's own error for this is "no space left on device", which misleads.
			return fmt.Errorf("%s: %s is 0; as root, run `sysctl -w %[2]s=16384`", cannotUnshare, name)
		}
	}
	switch {
	case failed(unix.ENOSPC.Error()):
		return advise("the limit on namespaces is reached; remove some sandboxes or, as root, " +
			"raise it with `sysctl -w user.max_user_namespaces=16384`")
	case failed(unix.EAGAIN.Error()), failed(unix.ENOMEM.Error()):
		return advise("the host is short of processes or memory; remove some sandboxes, or raise this user's limits")
	case setting("kernel.unprivileged_userns_clone") == "0":
		return advise("they are for root alone; as root, run `sysctl -w kernel.unprivileged_userns_clone=1`")
	case setting("kernel.apparmor_restrict_unprivileged_userns") == "1":
		return advise("AppArmor restricts them, as on Ubuntu since 23.10; as root, run " +
			"`sysctl -w kernel.apparmor_restrict_unprivileged_userns=0`, or allow Holdco alone as docs/sandboxes.md shows")
	}
	return advise("a seccomp filter, a security module or a chroot forbids it, as in most containers; run Holdco outside, " +
		"or give Docker `--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined`")
}
