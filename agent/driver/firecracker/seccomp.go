package firecracker

import (
	"fmt"
	"strings"

	seccomp "github.com/elastic/go-seccomp-bpf"
	"golang.org/x/sys/unix"

	"holdco/internal/sockfilter"
)

// vmmCalls are the system calls that the dynamic loader, the C library and the VMM make.
const vmmCalls = `
	execve exit exit_group arch_prctl prctl seccomp prlimit64 getrandom uname getpid gettid
	clone clone3 futex rseq set_robust_list set_tid_address sched_getaffinity sched_yield
	brk mmap mremap munmap mprotect madvise mincore msync memfd_create
	rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack tgkill tkill restart_syscall
	clock_gettime clock_nanosleep nanosleep timerfd_create timerfd_settime eventfd2
	poll epoll_create1 epoll_ctl epoll_wait epoll_pwait
	open openat close access readlink stat fstat newfstatat statx fcntl dup ioctl lseek fsync ftruncate
	read readv pread64 write writev pwrite64
	socket bind listen accept4 connect recvfrom recvmsg sendto sendmsg`

// fallbackFilter is the seccomp filter for a dynamically linked firecracker, which was built without the filters of an
// official release. It is coarser than those: it has one list for all threads, and checks no arguments.
func fallbackFilter() ([]unix.SockFilter, error) {
	policy := seccomp.Policy{
		DefaultAction: seccomp.ActionErrno,
		Syscalls:      []seccomp.SyscallGroup{{Action: seccomp.ActionAllow, Names: strings.Fields(vmmCalls)}},
	}
	program, err := policy.Assemble()
	if err != nil {
		return nil, fmt.Errorf("making the VMM's seccomp filter: %w", err)
	}
	return sockfilter.Assemble(program)
}
