package vmboot

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// The VM's disks: the read-only image, the VM's private disk, and optionally a disk from MakeProgramDisk.
const (
	imageDevice   = "/dev/vda"
	privateDevice = "/dev/vdb"
	programDevice = "/dev/vdc"
)

// Mount points in the initramfs.
const (
	imageMount   = "/image"
	privateMount = "/private"
	newRoot      = "/next"
)

const hardened = unix.MS_NOSUID | unix.MS_NODEV

type mount struct {
	source, target, kind string
	flags                uintptr
	options              string
}

// Boot moves the first process of a VM from the initramfs to its real root. That root is an overlay of the private disk on the image,
// with /dev, /proc, /sys, /run and cgroups mounted. If self is not empty, the running program appears at that path there.
func Boot(self string) error {
	if err := checkInitramfs(); err != nil {
		return err
	}
	if err := loadModules(); err != nil {
		return err
	}
	if err := mountRoot(); err != nil {
		return err
	}
	if self != "" {
		if err := bindSelf(newRoot + self); err != nil {
			return err
		}
	}
	// pivot_root does not work from an initramfs, so the new root is moved on top of it.
	if err := os.Chdir(newRoot); err != nil {
		return err
	}
	if err := unix.Mount(".", "/", "", unix.MS_MOVE, ""); err != nil {
		return fmt.Errorf("moving the root: %w", err)
	}
	if err := unix.Chroot("."); err != nil {
		return fmt.Errorf("entering the root: %w", err)
	}
	for name, target := range map[string]string{"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"} {
		if err := os.Symlink("/proc/self/fd"+target, "/dev/"+name); err != nil {
			return err
		}
	}
	return nil
}

// checkInitramfs stops Boot from mounting the disks of an ordinary machine, if someone runs it there by mistake.
func checkInitramfs() error {
	var root unix.Statfs_t
	if err := unix.Statfs("/", &root); err != nil {
		return err
	}
	if os.Getpid() != 1 || (root.Type != unix.TMPFS_MAGIC && root.Type != unix.RAMFS_MAGIC) {
		return errors.New("this is the first process of a VM, and only a driver starts it")
	}
	return nil
}

// loadModules loads the initramfs's kernel modules, and removes each file afterwards to free its memory.
func loadModules() error {
	files, _ := filepath.Glob("/modules/*.ko") // fails only on a bad pattern
	for _, file := range files {
		f, err := os.Open(file)
		if err != nil {
			return err
		}
		if err := errors.Join(unix.FinitModule(int(f.Fd()), "", 0), f.Close(), os.Remove(file)); err != nil {
			return fmt.Errorf("loading %s: %w", file, err)
		}
	}
	return nil
}

func mountRoot() error {
	err := mountAll(
		mount{"dev", "/dev", "devtmpfs", unix.MS_NOSUID, ""},
		mount{imageDevice, imageMount, "squashfs", unix.MS_RDONLY, ""},
		// noinit_itable skips zeroing the inode tables, since the sparse file on the host already reads as zeros. noauto_da_alloc
		// skips the flush when one file replaces another, since no disk is ever mounted again after a crash.
		mount{privateDevice, privateMount, "ext4", unix.MS_NOATIME, "noinit_itable,noauto_da_alloc"},
	)
	if err != nil {
		return err
	}
	upper, work := filepath.Join(privateMount, upperFolder), filepath.Join(privateMount, "work")
	if err := errors.Join(os.MkdirAll(upper, 0o755), os.Mkdir(work, 0o700)); err != nil {
		return err
	}
	// With redirect_dir, a folder that came with the image can be renamed.
	layers := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s,redirect_dir=on", imageMount, upper, work)
	const kernelOnly = hardened | unix.MS_NOEXEC
	return mountAll(
		mount{"root", newRoot, "overlay", hardened | unix.MS_NOATIME, layers},
		mount{"/dev", newRoot + "/dev", "", unix.MS_MOVE, ""},
		mount{"devpts", newRoot + "/dev/pts", "devpts", unix.MS_NOSUID | unix.MS_NOEXEC, "gid=5,mode=620,ptmxmode=666"},
		mount{"shm", newRoot + "/dev/shm", "tmpfs", hardened, "mode=1777,size=25%"},
		mount{"proc", newRoot + "/proc", "proc", kernelOnly, ""},
		mount{"sys", newRoot + "/sys", "sysfs", kernelOnly, ""},
		mount{"cgroup", newRoot + "/sys/fs/cgroup", "cgroup2", kernelOnly, ""},
		mount{"run", newRoot + "/run", "tmpfs", hardened, "mode=755,size=10%"},
	)
}

func bindSelf(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		return err
	}
	return os.NewSyscallError("binding init to "+path, unix.Mount(Init, path, "", unix.MS_BIND, ""))
}

// MountProgramDisk mounts the disk from MakeProgramDisk at dir, read-only.
func MountProgramDisk(dir string) error {
	return mountAll(mount{programDevice, dir, "ext4", hardened | unix.MS_RDONLY, ""})
}

func mountAll(mounts ...mount) error {
	for _, m := range mounts {
		if err := os.MkdirAll(m.target, 0o755); err != nil {
			return err
		}
		if err := unix.Mount(m.source, m.target, m.kind, m.flags, m.options); err != nil {
			return fmt.Errorf("mounting %s on %s: %w", m.source, m.target, err)
		}
	}
	return nil
}

// Halt ends the VM by rebooting it, which makes the VMM exit. If init exited instead, the kernel's panic message would push
// init's error off the end of the console log.
func Halt() {
	if os.Getpid() != 1 {
		return
	}
	_ = unix.IoctlSetInt(unix.Stderr, unix.TCSBRK, 1) // This waits for stderr to drain, if stderr is the console.
	_ = unix.Reboot(unix.LINUX_REBOOT_CMD_RESTART)    // If the reboot fails, init's exit ends the VM too.
}
