package channel

import "golang.org/x/sys/unix"

// InitCalls are the system calls that init needs for exec and file rules where it shares the host's kernel.
// The jail's filter lets them through, and init refuses them to every command.
var InitCalls = []uint32{
	unix.SYS_PROCESS_VM_READV, unix.SYS_UNSHARE, unix.SYS_MOUNT, unix.SYS_OPEN_TREE, unix.SYS_MOVE_MOUNT, unix.SYS_MOUNT_SETATTR,
}
