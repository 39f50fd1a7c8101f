package keeper

import (
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// The keeper's files, relative to Spec.Dir.
const (
	ownDir        = "keeper"
	stateFile     = "keeper/state.json"
	outcomeFile   = "keeper/outcome"      // the keeper's own standard error
	insideFile    = "keeper/ended-inside" // is there if nothing on the host ended the jail
	logFile       = "keeper/log"
	socketsSocket = "keeper/sockets.sock"
	pauseSocket   = "keeper/pause.sock"
	stageDir      = "keeper/stage"
)

// devicesFD is where a keeper finds the result of copyDevices.
const devicesFD = 3

// config is what an agent sends to a keeper, and that keeper to its jail, on their standard input.
type config struct {
	Spec
	Owner   owner
	Cgroups []string
	// Enforced is what Enforces returns.
	Enforced []string
	// Freezer is the one of them that can pause the jail, if any can.
	Freezer string
	// Joined are the cgroups that the jail starts in, and Hierarchies those that one with Containers mounts.
	Joined, Hierarchies []string
	// TaskLists counts the jail's descriptors from tasksFD on.
	TaskLists int
	// Copied maps a Device's Source to its name in devicesFD.
	Copied map[string]string
}

// tasksFD is the first of the jail's descriptors for its cgroups of version 1.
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
