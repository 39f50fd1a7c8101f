package guest

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_X86_64

// foreignExecs are execve and execveat of 32-bit x86.
var foreignExecs = []uint32{11, 358}
