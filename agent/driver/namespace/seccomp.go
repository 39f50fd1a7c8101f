package namespace

import (
	"fmt"
	"runtime"
	"slices"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"holdco/internal/sockfilter"
)

// offsetArgs is where the arguments start in the kernel's seccomp_data. The rules read the low half of an argument, on a
// little-endian machine. The kernel ignores the high half of each argument that is checked here.
const offsetArgs = 16

const newNamespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
	unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP

// Short names keep each rule below on one line.
var (
	when, only, fail = sockfilter.When, sockfilter.Steps, sockfilter.Fail
	allow, deny      = sockfilter.Allow, fail(unix.EPERM)
)

// seccompProgram returns the sandbox's filter, which is an allow list. An unlisted call fails with ENOSYS, as on an older kernel, so
// programs fall back to another call. For example, libc falls back from clone3, whose flags a filter can't read, to clone. The rules
// in the argument first take precedence over all others.
func seccompProgram(first ...bpf.Instruction) []bpf.Instruction {
	program := []bpf.Instruction{
		// The calls of another architecture, such as 32-bit x86, have other numbers.
		sockfilter.LoadArch,
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: auditArch, SkipTrue: 1},
		bpf.RetConstant{Val: unix.SECCOMP_RET_KILL_PROCESS},
		sockfilter.LoadNumber,
	}
	program = append(program, first...)
	on := func(call uint32, then ...bpf.Instruction) { program = append(program, when(call, then...)...) }
	on(unix.SYS_IOCTL, slices.Concat(argument(1), when(unix.TIOCSTI, deny), when(unix.TIOCLINUX, deny), when(unix.TIOCSETD, deny), only(allow))...)
	on(unix.SYS_CLONE, append(argument(0), bpf.JumpIf{Cond: bpf.JumpBitsSet, Val: newNamespaces, SkipFalse: 1}, deny, allow)...)
	on(unix.SYS_SOCKET, socketRule()...)
	on(unix.SYS_SOCKETPAIR, slices.Concat(argument(0), when(unix.AF_UNIX, allow), only(fail(unix.EAFNOSUPPORT)))...)
	// Allow personality(2) only to query the current value or to set the default.
	on(unix.SYS_PERSONALITY, slices.Concat(argument(0), when(0xffffffff, allow), when(0, allow), only(deny))...)
	return slices.Concat(program, sockfilter.WhenAny(slices.Concat(allowedCalls, archCalls, sockfilter.InitCalls), allow),
		sockfilter.WhenAny(refusedCalls, deny), only(fail(unix.ENOSYS)))
}

// socketRule refuses the families and protocols whose kernel code is seldom used and often flawed. It also refuses vsock,
// which no network namespace confines.
func socketRule() []bpf.Instruction {
	unsupported := only(fail(unix.EPROTONOSUPPORT))
	// Protocol 0 means the default for the socket's type. Allow that only for TCP and UDP, since another type may default to SCTP.
	const typeMask = 0xf
	plain := slices.Concat(argument(1), only(bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: typeMask}),
		when(unix.SOCK_STREAM, allow), when(unix.SOCK_DGRAM, allow), unsupported)
	internet := slices.Concat(argument(2), when(0, plain...), when(unix.IPPROTO_TCP, allow), when(unix.IPPROTO_UDP, allow), unsupported)
	return slices.Concat(argument(0),
		when(unix.AF_UNIX, allow), when(unix.AF_INET, internet...), when(unix.AF_INET6, internet...),
		when(unix.AF_NETLINK, slices.Concat(argument(2), when(unix.NETLINK_ROUTE, allow), unsupported)...),
		only(fail(unix.EAFNOSUPPORT)))
}

func argument(n uint32) []bpf.Instruction {
	return only(bpf.LoadAbsolute{Off: offsetArgs + 8*n, Size: 4})
}

func seccompFilter(first ...bpf.Instruction) ([]unix.SockFilter, error) {
	filter, err := sockfilter.Assemble(seccompProgram(first...))
	if err != nil {
		return nil, fmt.Errorf("assembling the seccomp filter for %s: %w", runtime.GOARCH, err)
	}
	return filter, nil
}
