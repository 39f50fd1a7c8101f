package firecracker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	seccomp "github.com/elastic/go-seccomp-bpf"
	"golang.org/x/sys/unix"

	"holdco/agent/driver/microvm"
	"holdco/agent/keeper"
	"holdco/internal/sockfilter"
)

// oldestRelease is the oldest Firecracker that works. In 1.16.0, vsock can hang in a VM that is restored from a snapshot.
var oldestRelease = []int{1, 16, 1}

const installAdvice = "install release 1.16.1 or later from Firecracker's makers"

// vmm is the firecracker program of this host.
type vmm struct {
	path string
	// libraries is empty for an official release, which is statically linked.
	libraries []string
}

func findVMM(ctx context.Context) (vmm, error) {
	path, err := exec.LookPath("firecracker")
	if err != nil {
		return vmm{}, errors.New("no firecracker is on PATH; " + installAdvice)
	}
	libraries, err := microvm.LibrariesOf(ctx, path)
	if err != nil {
		return vmm{}, fmt.Errorf("%s can't be run in a jail: %w; %s", path, err, installAdvice)
	}
	return vmm{path: path, libraries: libraries}, nil
}

func (v vmm) checkVersion(ctx context.Context) error {
	out, err := exec.CommandContext(ctx, v.path, "--version").Output()
	if err != nil {
		return fmt.Errorf("%s does not run: %w; %s", v.path, err, installAdvice)
	}
	return checkVersion(string(out))
}

func checkVersion(banner string) error {
	var major, minor, patch int
	if _, err := fmt.Sscanf(banner, "Firecracker v%d.%d.%d", &major, &minor, &patch); err != nil {
		return fmt.Errorf("the firecracker on PATH gives its version as %.60q; %s", banner, installAdvice)
	}
	if slices.Compare([]int{major, minor, patch}, oldestRelease) < 0 {
		return fmt.Errorf("the firecracker on PATH is version %d.%d.%d; %s", major, minor, patch, installAdvice)
	}
	return nil
}

const jailProgram = "/firecracker"

// Jail implements microvm.VMM.
func (v vmm) Jail(dir string, _ microvm.Machine) (keeper.Spec, error) {
	sockets := filepath.Join(dir, socketFolder)
	if err := os.Mkdir(sockets, 0o700); err != nil {
		return keeper.Spec{}, err
	}
	spec, err := microvm.Jail(dir, v.libraries, keeper.Entry{Path: jailProgram, Source: v.path, Exec: true})
	spec.Args = []string{jailProgram, "--api-sock", "/" + apiSocket, "--level", "Error"}
	spec.Root = append(spec.Root, keeper.Entry{Path: "/" + socketFolder, Source: sockets, Writable: true}, microvm.KVM)
	if err == nil && v.libraries != nil {
		spec.Seccomp, err = fallbackFilter()
	}
	return spec, err
}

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

// fallbackFilter is the seccomp filter for a dynamically linked firecracker, which was built without the filters of an official
// release. It is coarser than the official filters: it has one list for all threads, and checks no arguments.
func fallbackFilter() ([]unix.SockFilter, error) {
	policy := seccomp.Policy{
		DefaultAction: seccomp.ActionErrno,
		Syscalls:      []seccomp.SyscallGroup{{Action: seccomp.ActionAllow, Names: strings.Fields(vmmCalls)}},
	}
	program, err := policy.Assemble()
	if err != nil {
		return nil, fmt.Errorf("making the VMM's seccomp filter: %w", err)
	}
	filter, err := sockfilter.Assemble(program)
	if err != nil {
		return nil, fmt.Errorf("making the VMM's seccomp filter: %w", err)
	}
	return filter, nil
}
