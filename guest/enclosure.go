package guest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"holdco/internal/channel"
)

// This file implements channel.Enclosure. It uses namespaces and mounts, and not a second user, because the sandbox of an agent that
// is not root has only one user.

// enclosure is a set of namespaces in which a command can start.
type enclosure struct {
	// starter forks into the namespaces. Its thread is never ended, because the exec gate's listener must outlive it.
	starter *starter
	// root is the command's root folder, or "" if that is the starter's.
	root string
	// firstPID is the enclosure's process 1. Killing it kills all the others.
	firstPID int
}

func (in *Init) enclose(cmd channel.Command) (*enclosure, error) {
	if cmd.Root {
		return nil, errors.New("it can't hold root")
	}
	binds, err := enclosureBinds(cmd.Enclosure)
	if err != nil {
		return nil, err
	}
	e := &enclosure{starter: newStarter(in.config.Refused)}
	if e.starter.listener >= 0 {
		if err := serveGate(e.starter.listener, &in.server.Gate, in.children); err != nil {
			return nil, err
		}
	}
	in.mu.Lock()
	fileRules := in.fileRules
	in.mu.Unlock()
	e.starter.do(func() {
		if in.config.NoMountNamespaces {
			err = e.buildRoot(in.children, binds)
		} else {
			err = e.changeMounts(in.children, fileRules, binds)
		}
	})
	if err != nil {
		in.children.killGroup(e.firstPID)
	}
	return e, err
}

// enclosureBinds lists an enclosure's writable mounts. Each private folder is replaced by a new folder inside it, which therefore
// has the same mount options and counts against the same limit on disk.
func enclosureBinds(spec *channel.Enclosure) ([]channel.Bind, error) {
	binds := slices.Concat([]channel.Bind{{Source: channel.Workspace, Target: channel.Workspace}}, spec.Folders,
		[]channel.Bind{{Source: os.DevNull, Target: channel.HostSocket}})
	for _, folder := range channel.PrivateFolders {
		empty, err := os.MkdirTemp(folder, ".enclosed")
		if err == nil {
			err = os.Lchown(empty, worker.id, worker.id)
		}
		if err != nil {
			return nil, err
		}
		binds = append(binds, channel.Bind{Source: empty, Target: folder})
	}
	return binds, nil
}

// changeMounts moves the calling thread to a new mount namespace, in which all is read-only except for binds.
func (e *enclosure) changeMounts(c *children, fileRules []channel.PathAccess, binds []channel.Bind) error {
	// This makes the new namespace even if there are no rules.
	if err := restrictPaths(fileRules); err != nil {
		return err
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return os.NewSyscallError("mount", err)
	}
	// The mounts that hide parts of the sandbox's /proc must hide the same parts of the enclosure's.
	points, err := mountPoints("/proc/thread-self/mountinfo")
	if err != nil {
		return err
	}
	for _, point := range points {
		if strings.HasPrefix(point, "/proc/") {
			binds = append(binds, channel.Bind{Source: point, Target: point})
		}
	}
	// Copy every source first, since the steps below hide some and make the rest read-only.
	copies := make([]int, len(binds))
	for i, b := range binds {
		if copies[i], err = unix.OpenTree(unix.AT_FDCWD, b.Source, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE); err != nil {
			return &os.PathError{Op: "open_tree", Path: b.Source, Err: err}
		}
		defer unix.Close(copies[i])
	}
	if e.firstPID, err = c.startFirstProcess("/proc"); err != nil {
		return err
	}
	err = errors.Join(unix.MountSetattr(unix.AT_FDCWD, "/", unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}),
		unix.MountSetattr(unix.AT_FDCWD, "/proc", 0, &unix.MountAttr{Attr_clr: unix.MOUNT_ATTR_RDONLY}))
	if err != nil {
		return fmt.Errorf("making its files read-only: %w", err)
	}
	for i, b := range binds {
		if err := unix.MoveMount(copies[i], "", unix.AT_FDCWD, b.Target, unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
			return &os.PathError{Op: "move_mount", Path: b.Target, Err: err}
		}
	}
	return nil
}

// buildRoot assembles a root folder for the enclosure, under a kernel with no mount namespaces. There, the normal user can write
// only in Workspace and the private folders, so nothing has to be made read-only.
func (e *enclosure) buildRoot(c *children, binds []channel.Bind) error {
	points, err := mountPoints("/proc/self/mountinfo")
	if err != nil {
		return err
	}
	const roots = "/run/enclosures"
	if err := os.MkdirAll(roots, 0o700); err != nil {
		return err
	}
	if e.root, err = os.MkdirTemp(roots, ""); err != nil {
		return err
	}
	var shown []channel.Bind
	leftOut := append([]string{"/proc", roots, scratchFolder, channel.Workspace}, channel.PrivateFolders...)
	for _, point := range points {
		if !slices.ContainsFunc(leftOut, func(folder string) bool { return inside(point, folder) }) {
			shown = append(shown, channel.Bind{Source: point, Target: point})
		}
	}
	for _, b := range append(shown, binds...) {
		if err := unix.Mount(b.Source, filepath.Join(e.root, b.Target), "", unix.MS_BIND, ""); err != nil {
			return &os.PathError{Op: "mount", Path: b.Target, Err: err}
		}
	}
	e.firstPID, err = c.startFirstProcess(filepath.Join(e.root, "proc"))
	return err
}

// mountPoints lists the mount points in a mountinfo file, each once and after the folders that hold it.
func mountPoints(mountinfo string) (points []string, err error) {
	table, err := os.ReadFile(mountinfo)
	for line := range strings.Lines(string(table)) {
		if fields := strings.Fields(line); len(fields) > 4 {
			points = append(points, fields[4])
		}
	}
	slices.Sort(points)
	return slices.Compact(points), err
}
