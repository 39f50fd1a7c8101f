package guest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"holdco/internal/channel"
)

// This file implements channel.Enclosure. It uses namespaces and mounts, and not a second user, because the sandbox of an agent that
// is not root has only one user.

// startEnclosed is like children.start, for a command that has an enclosure.
func (in *Init) startEnclosed(cmd channel.Command, path string, attr *syscall.ProcAttr) (pid int, exited <-chan int, err error) {
	if cmd.Root || cmd.Terminal != nil {
		return 0, nil, errors.New("it can have neither root nor a terminal")
	}
	binds, err := enclosureBinds(cmd.Enclosure)
	if err != nil {
		return 0, nil, err
	}
	if in.config.NoMountNamespaces {
		return in.startInNewRoot(binds, path, cmd.Args, attr)
	}
	// The command gets a starter of its own, whose thread moves into the new namespaces. That thread is never ended, because the exec
	// gate's pump would then spin.
	s := newStarter(in.config.Refused)
	if s.listener >= 0 {
		if err := serveGate(s.listener, &in.server.Gate, in.children); err != nil {
			return 0, nil, err
		}
	}
	in.mu.Lock()
	fileRules := in.fileRules
	in.mu.Unlock()
	var first int
	s.do(func() { first, err = in.enterNamespaces(fileRules, binds) })
	if err == nil {
		attr.Sys.AmbientCaps = nil
		pid, exited, err = in.children.start(s, path, cmd.Args, attr, isHelper(cmd, path))
	}
	return cleanUpAfter(pid, exited, err, func() { in.children.killGroup(first) })
}

// cleanUpAfter passes on the results of starting a command. It calls cleanUp if the start failed, or else when the command has exited.
func cleanUpAfter(pid int, exited <-chan int, err error, cleanUp func()) (int, <-chan int, error) {
	if err != nil {
		cleanUp()
		return 0, nil, err
	}
	cleaned := make(chan int, 1)
	go func() {
		status := <-exited
		cleanUp()
		cleaned <- status
	}()
	return pid, cleaned, nil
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

// enterNamespaces moves the calling thread to a new mount namespace, in which all is read-only except for binds, and makes it fork into a
// new PID namespace. It returns the id of that namespace's process 1, which the caller must kill even if there is an error.
func (in *Init) enterNamespaces(fileRules []channel.PathAccess, binds []channel.Bind) (first int, err error) {
	// This makes the new namespace even if there are no rules.
	if err := restrictPaths(fileRules); err != nil {
		return first, err
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return first, os.NewSyscallError("mount", err)
	}
	// The mounts that hide parts of the sandbox's /proc must hide the same parts of the enclosure's.
	points, err := mountPoints("/proc/thread-self/mountinfo")
	if err != nil {
		return first, err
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
			return first, &os.PathError{Op: "open_tree", Path: b.Source, Err: err}
		}
		defer unix.Close(copies[i])
	}
	if err := unix.Unshare(enclosedNamespaces); err != nil {
		return first, os.NewSyscallError("unshare", err)
	}
	if first, _, err = in.children.startFirstProcess(newFirstProcess("/proc")); err != nil {
		return first, err
	}
	err = errors.Join(unix.MountSetattr(unix.AT_FDCWD, "/", unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}),
		unix.MountSetattr(unix.AT_FDCWD, "/proc", 0, &unix.MountAttr{Attr_clr: unix.MOUNT_ATTR_RDONLY}))
	if err != nil {
		return first, fmt.Errorf("making its files read-only: %w", err)
	}
	for i, b := range binds {
		if err := unix.MoveMount(copies[i], "", unix.AT_FDCWD, b.Target, unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
			return first, &os.PathError{Op: "move_mount", Path: b.Target, Err: err}
		}
	}
	return first, nil
}

// startInNewRoot encloses a command under gVisor. That has no mount namespaces, so the command gets a root folder that is assembled
// from the sandbox's mounts. Nothing has to be made read-only, since the normal user can write only to the folders that binds replace.
func (in *Init) startInNewRoot(binds []channel.Bind, path string, args []string, attr *syscall.ProcAttr) (pid int, exited <-chan int, err error) {
	const roots = "/run/enclosures"
	points, err := mountPoints("/proc/self/mountinfo")
	if err := errors.Join(err, os.MkdirAll(roots, 0o700)); err != nil {
		return 0, nil, err
	}
	root, err := os.MkdirTemp(roots, "")
	if err != nil {
		return 0, nil, err
	}
	var shown []channel.Bind
	leftOut := append([]string{"/proc", roots, scratchFolder, channel.Workspace}, channel.PrivateFolders...)
	for _, point := range points {
		if !slices.ContainsFunc(leftOut, func(folder string) bool { return inside(point, folder) }) {
			shown = append(shown, channel.Bind{Source: point, Target: point})
		}
	}
	for _, b := range append(shown, binds...) {
		if failure := unix.Mount(b.Source, filepath.Join(root, b.Target), "", unix.MS_BIND, ""); failure != nil {
			err = &os.PathError{Op: "mount", Path: b.Target, Err: failure}
			break
		}
	}
	first := newFirstProcess(filepath.Join(root, "proc"))
	if err == nil {
		err = first.setCommand(root, path, args, attr)
	}
	if err == nil {
		pid, exited, err = in.children.startFirstProcess(first)
	}
	return cleanUpAfter(pid, exited, err, func() { _ = unix.Unmount(root, unix.MNT_DETACH) }) // This fails if nothing was mounted.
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
