package channel

import "golang.org/x/sys/unix"

// InitCalls are the system calls that init needs for exec and file rules in a sandbox that shares the host's kernel. The
// host's seccomp filter allows them, and init adds a second filter that refuses them to every command.
var InitCalls = []uint32{
	unix.SYS_PROCESS_VM_READV, unix.SYS_UNSHARE, unix.SYS_MOUNT, unix.SYS_OPEN_TREE, unix.SYS_MOVE_MOUNT, unix.SYS_MOUNT_SETATTR,
}
