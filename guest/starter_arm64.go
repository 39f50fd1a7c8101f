package guest

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_AARCH64

// foreignExecs are execve and execveat of 32-bit Arm.
var foreignExecs = []uint32{11, 387}
