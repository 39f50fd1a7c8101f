package namespace

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_AARCH64

// archCalls is empty: this architecture has only the newer form of each call.
var archCalls []uint32
