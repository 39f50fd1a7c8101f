package channel

import (
	"context"

	"golang.org/x/sys/unix"
)

// InitCalls are the system calls that init needs for exec and file rules where it shares the host's kernel.
// The jail's filter lets them through, and init refuses them to every command.
var InitCalls = []uint32{
	unix.SYS_PROCESS_VM_READV, unix.SYS_UNSHARE, unix.SYS_MOUNT, unix.SYS_OPEN_TREE, unix.SYS_MOVE_MOUNT, unix.SYS_MOUNT_SETATTR,
}

// Access is what commands may do with a path and all below it.
type Access int

// The kinds of Access, from the most to the least.
const (
	// Unchanged is whatever the sandbox would allow with no rule.
	Unchanged Access = iota
	ReadOnly
	Hidden
)

// PathAccess holds for a full path, and below it wherever no longer path has its own.
type PathAccess struct {
	Path   string
	Access Access
}

// Confinement is what a sandbox's commands see and may do, for all of its life.
type Confinement struct {
	Paths []PathAccess
	// Capabilities go to every command, by the kernel's numbers.
	Capabilities []uintptr
}

// Confiner is a Guest that takes a Confinement.
type Confiner interface{ Confine(Confinement) error }

// Confine must come before any command. Only a sandbox's first counts; a later one has the same result.
func (c *Client) Confine(ctx context.Context, how Confinement) error {
	_, err := c.call(ctx, request{Confine: &how}, Command{})
	return err
}
