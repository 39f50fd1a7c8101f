// Package sockfilter builds classic BPF programs for seccomp and for sockets. Hosts and the init inside a sandbox both use it.
package sockfilter

import (
	"slices"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// Assemble converts a program to the form that Linux takes.
func Assemble(program []bpf.Instruction) ([]unix.SockFilter, error) {
	raw, err := bpf.Assemble(program)
	filter := make([]unix.SockFilter, len(raw))
	for i, r := range raw {
		filter[i] = unix.SockFilter{Code: r.Op, Jt: r.Jt, Jf: r.Jf, K: r.K}
	}
	return filter, err
}

// These instructions load a field of the kernel's seccomp_data, or allow the system call.
var (
	LoadNumber = bpf.LoadAbsolute{Off: 0, Size: 4}
	LoadArch   = bpf.LoadAbsolute{Off: 4, Size: 4}
	Allow      = bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW}
)

// Fail makes the system call return errno.
func Fail(errno unix.Errno) bpf.Instruction {
	return bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(errno)}
}

// Steps makes a slice of instructions, for slices.Concat.
func Steps(steps ...bpf.Instruction) []bpf.Instruction { return steps }

// When runs the instructions in then if the last loaded value equals value, and otherwise skips them.
func When(value uint32, then ...bpf.Instruction) []bpf.Instruction {
	return append(Steps(bpf.JumpIf{Cond: bpf.JumpEqual, Val: value, SkipFalse: uint8(len(then))}), then...)
}

// WhenAny builds instructions that end the filter with verdict if the last loaded value is one of the system call numbers in
// calls. Consecutive numbers are tested as one range to keep the filter short: installing a filter makes the kernel try it on
// every system call number, which delays each sandbox's start.
func WhenAny(calls []uint32, verdict bpf.Instruction) (tests []bpf.Instruction) {
	for calls = slices.Sorted(slices.Values(calls)); len(calls) > 0; {
		n := 1
		for n < len(calls) && calls[n] == calls[n-1]+1 {
			n++
		}
		if n == 1 {
			tests = append(tests, When(calls[0], verdict)...)
		} else {
			tests = append(tests, bpf.JumpIf{Cond: bpf.JumpGreaterThan, Val: calls[n-1], SkipTrue: 2},
				bpf.JumpIf{Cond: bpf.JumpGreaterOrEqual, Val: calls[0], SkipFalse: 1}, verdict)
		}
		calls = calls[n:]
	}
	return tests
}

// Install puts the calling thread under a seccomp filter. With SECCOMP_FILTER_FLAG_NEW_LISTENER, it returns the listener's descriptor.
func Install(filter []unix.SockFilter, flags uintptr) (uintptr, unix.Errno) {
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	return fd, errno
}

// InitCalls are the system calls that a sandbox's init process needs to enforce exec and file rules when it shares the host's
// kernel. The host's seccomp filter allows them for init's sake, so init adds a second filter that refuses them to its commands.
var InitCalls = []uint32{
	unix.SYS_PROCESS_VM_READV, unix.SYS_UNSHARE, unix.SYS_MOUNT, unix.SYS_OPEN_TREE, unix.SYS_MOVE_MOUNT, unix.SYS_MOUNT_SETATTR,
}
