package keeper

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

// The stage is a private tmpfs in which the keeper assembles the jail's root. It is the working folder of both the keeper and the new
// jail, so the jail's user needs no access to the host's folders. The jail can't later make a read-only mount writable, because the
// kernel locks each mount's flags when it copies the mounts into the jail's user namespace. These are the names in the stage.
const (
	stagedRoot    = "root"
	stagedScratch = "scratch"
	stagedDevices = "devices"
	stagedGuest   = "holdco-guest"
)

const (
	noSuidNoDev = unix.MS_NOSUID | unix.MS_NODEV
	rootSize    = 16 << 20
)

// makeStage mounts the stage, with an empty root folder. It returns the file that becomes RootFD.
func (cfg *config) makeStage() (*os.File, error) {
	dir := filepath.Join(cfg.Dir, stageDir)
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	if err := unix.Mount("stage", dir, "tmpfs", noSuidNoDev, "mode=755"); err != nil {
		return nil, fmt.Errorf("%s: %w", cannotMount, err)
	}
	// Mount a /proc for the keeper's PID namespace, since the host's /proc lists the jail under another pid.
	if err := unix.Mount("proc", "/proc", "proc", noSuidNoDev|unix.MS_NOEXEC, ""); err != nil {
		return nil, fmt.Errorf("%s: %w", cannotProc, err)
	}
	if err := os.Chdir(dir); err != nil {
		return nil, err
	}
	if err := errors.Join(
		cfg.mountTmpfs(stagedRoot, rootSize), cfg.mountTmpfs(stagedScratch, cfg.Limits.Scratch), cfg.attachDevices(),
		cfg.bind(Entry{Source: cfg.Guest, Exec: true}, stagedGuest),
	); err != nil {
		return nil, err
	}
	// Clone the mount, so that ".." can't leave it and it stays writable when the root is made read-only.
	fd, err := unix.OpenTree(unix.AT_FDCWD, stagedRoot, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("open_tree", err)
	}
	return os.NewFile(uintptr(fd), "root"), nil
}

// populateRoot makes the entries of the jail's root folder. The jail itself mounts those that belong to its namespaces,
// such as /proc.
func (cfg *config) populateRoot() error {
	for i, e := range cfg.Root {
		if err := cfg.addEntry(e, strconv.Itoa(i)); err != nil {
			return fmt.Errorf("making the sandbox's %s: %w", e.Path, err)
		}
	}
	err := unix.MountSetattr(unix.AT_FDCWD, stagedRoot, 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NOEXEC})
	return os.NewSyscallError("mount_setattr", err)
}

func (cfg *config) mountTmpfs(dir string, size int64) error {
	options := fmt.Sprintf("mode=755,uid=%d,gid=%d", cfg.Owner.UID, cfg.Owner.GID)
	if size > 0 {
		// Limit the inodes too, since even empty files take memory.
		options += fmt.Sprintf(",size=%d,nr_inodes=%d", size, 256+size/(8<<10))
	}
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	return os.NewSyscallError("mounting a tmpfs", unix.Mount("tmpfs", dir, "tmpfs", noSuidNoDev, options))
}

func (cfg *config) attachDevices() error {
	if len(cfg.Copied) == 0 {
		return nil
	}
	if err := os.Mkdir(stagedDevices, 0o700); err != nil {
		return err
	}
	return os.NewSyscallError("move_mount", unix.MoveMount(devicesFD, "", unix.AT_FDCWD, stagedDevices, unix.MOVE_MOUNT_F_EMPTY_PATH))
}

// addEntry makes one entry of the jail's root. name must be unique among the entries.
func (cfg *config) addEntry(e Entry, name string) error {
	target := filepath.Join(stagedRoot, filepath.Join("/", e.Path))
	if e.Kind == Hidden {
		if err := cover(target); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	if err := cfg.makeDirs(filepath.Dir(target)); err != nil {
		return err
	}
	switch e.Kind {
	case Link:
		return os.Symlink(e.Source, target)
	case Scratch:
		e.Source, e.Writable = filepath.Join(stagedScratch, name), true
		if err := cfg.makeDirs(e.Source); err != nil {
			return err
		}
	case Device:
		if copied, ok := cfg.Copied[e.Source]; ok {
			e.Source = filepath.Join(stagedDevices, copied)
		}
	case View:
		return cfg.mountView(e, target, name)
	case Bind:
	default:
		return cfg.makeDirs(target)
	}
	return cfg.bind(e, target)
}

// makeDirs is like os.MkdirAll, and gives each new folder to the jail's user.
func (cfg *config) makeDirs(dir string) error {
	if _, err := os.Lstat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := cfg.makeDirs(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	return os.Chown(dir, cfg.Owner.UID, cfg.Owner.GID)
}

func (cfg *config) bind(e Entry, target string) error {
	info, err := os.Stat(e.Source)
	if err != nil {
		return err
	}
	switch {
	case !cfg.Owner.Drawn:
	case e.Writable:
		err = os.Chown(e.Source, cfg.Owner.UID, cfg.Owner.GID)
	case e.Exec && info.Mode().IsRegular() && info.Mode()&0o005 != 0o005:
		e.Source, err = openCopy(e.Source)
	}
	if err != nil {
		return err
	}
	if info.IsDir() {
		err = cfg.makeDirs(target)
	} else if _, missing := os.Lstat(target); missing != nil {
		err = os.WriteFile(target, nil, 0o444)
	}
	if err != nil {
		return err
	}
	if err := unix.Mount(e.Source, target, "", unix.MS_BIND|unix.MS_REC, ""); err != nil {
		return &os.PathError{Op: "mount", Path: e.Source, Err: err}
	}
	// Without MS_PRIVATE, anything that the host later mounts below Source would appear in the jail, and be writable.
	attr := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_NOSUID, Propagation: unix.MS_PRIVATE}
	if !e.Writable {
		attr.Attr_set |= unix.MOUNT_ATTR_RDONLY
	}
	if !e.Exec {
		attr.Attr_set |= unix.MOUNT_ATTR_NOEXEC
	}
	if e.Kind != Device {
		attr.Attr_set |= unix.MOUNT_ATTR_NODEV
	}
	return os.NewSyscallError("mount_setattr", unix.MountSetattr(unix.AT_FDCWD, target, unix.AT_RECURSIVE, &attr))
}

// openCopy copies a program that only its owner may run into the keeper's working folder, so that the jail's user can run it.
func openCopy(path string) (string, error) {
	from, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer from.Close()
	to, err := os.CreateTemp(".", "program")
	if err != nil {
		return "", err
	}
	_, err = io.Copy(to, from)
	return to.Name(), errors.Join(err, to.Chmod(0o555), to.Close())
}

// cover puts an empty folder or file over path.
func cover(path string) error {
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	if info.IsDir() {
		return unix.Mount("hidden", path, "tmpfs", noSuidNoDev|unix.MS_NOEXEC|unix.MS_RDONLY, "mode=555,size=4k")
	}
	if err := unix.Mount(os.DevNull, path, "", unix.MS_BIND, ""); err != nil {
		return err
	}
	return makeReadOnly(path)
}

func makeReadOnly(mount string) error {
	return unix.MountSetattr(unix.AT_FDCWD, mount, 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
}

// mountView mounts a View as an overlay with no writable layer. A read-only bind mount is not enough, since it still lets a
// program connect to a socket or write to a pipe in the folder.
func (cfg *config) mountView(e Entry, target, name string) error {
	// A read-only overlay needs two layers. The empty top layer also gives the mount point its owner and mode.
	empty := "empty-" + name
	if err := errors.Join(cfg.makeDirs(empty), cfg.makeDirs(target)); err != nil {
		return err
	}
	// Name the source by descriptor, since a colon or a comma in its path would end the mount option.
	source, err := os.OpenFile(e.Source, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer source.Close()
	layers := fmt.Sprintf("lowerdir=%s:/proc/self/fd/%d", empty, source.Fd())
	switch err := unix.Mount("view", target, "overlay", noSuidNoDev|unix.MS_RDONLY, layers); {
	case errors.Is(err, unix.ENODEV):
		return errors.New("the kernel has no overlay file system; as root, run `modprobe overlay`")
	case errors.Is(err, unix.EINVAL):
		return errors.New("another file system is mounted below it, or its own can't be overlaid; name the folders in it, or a copy")
	default:
		return os.NewSyscallError("mounting an overlay", err)
	}
}
