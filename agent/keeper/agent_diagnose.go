package keeper

import (
	"fmt"
	"io/fs"
	"strings"

	"golang.org/x/sys/unix"
)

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
