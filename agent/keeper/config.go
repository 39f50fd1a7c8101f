package keeper

import (
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// This file holds what the agent, the keeper and the jail share. These are the keeper's files, relative to Spec.Dir.
const (
	ownDir        = "keeper"
	stateFile     = "keeper/state.json"
	outcomeFile   = "keeper/outcome"      // the keeper's own standard error
	insideFile    = "keeper/ended-inside" // exists if the jail ended itself or ran out of its own memory
	logFile       = "keeper/log"
	socketsSocket = "keeper/sockets.sock"
	pauseSocket   = "keeper/pause.sock"
	stageDir      = "keeper/stage"
)

// devicesFD is the keeper's descriptor for the folder that copyDevices made.
const devicesFD = 3

// config is what the agent sends to a keeper, and the keeper to its jail, as JSON on standard input. The field names are
// the keys.
type config struct {
	Spec
	Owner   owner
	Cgroups []string
	// Enforced lists the limits that the host can enforce. See Enforces.
	Enforced []string
	// Freezer is the member of Cgroups that can pause the jail, or "".
	Freezer string
	// Joined lists the cgroups that the jail starts in. Hierarchies lists the cgroup hierarchies that a jail with
	// Containers mounts.
	Joined, Hierarchies []string
	// TaskLists is how many "tasks" files of version 1 cgroups the jail inherits, from tasksFD on.
	TaskLists int
	// Copied maps a Device's Source to the name of its copy in the folder devicesFD.
	Copied map[string]string
}

// tasksFD is the first descriptor through which the jail joins its version 1 cgroups.
const tasksFD = RootFD + 1

// socketPair returns a connection, and its other end as a file for a child.
func socketPair() (net.Conn, *os.File, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	near, far := os.NewFile(uintptr(fds[0]), "line"), os.NewFile(uintptr(fds[1]), "line")
	defer near.Close()
	conn, err := net.FileConn(near)
	if err != nil {
		far.Close()
		return nil, nil, err
	}
	return conn, far, nil
}
