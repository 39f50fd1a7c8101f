package guest

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"syscall"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"holdco/internal/sockfilter"
)

// starter is the one thread from which all commands are forked, except those in an enclosure, which has its own. Seccomp filters and mount namespaces belong to a thread, so
// commands inherit the starter's, and they don't apply to the rest of init.
type starter struct {
	jobs chan func()
	// view is a path in /proc to the root folder as commands see it.
	view string
	// listener is the seccomp descriptor that reports each exec. It is -1 if the kernel can't provide one.
	listener int
	// refused lists the system calls that commands may not make. The filter for them is installed only at the first fork, since until
	// then this thread may need them for the mounts of file rules.
	refused []uint32
	forked  bool
}

// newStarter makes a starter whose commands get EPERM from the refused calls.
func newStarter(refused []uint32) *starter {
	s := &starter{jobs: make(chan func()), refused: refused, listener: -1}
	ready := make(chan struct{})
	var work func()
	work = func() {
		runtime.LockOSThread()
		if unix.Gettid() == os.Getpid() {
			// The starter must not be the main thread, or /proc/self would show init the commands' mounts. Keep the main thread locked here,
			// so that the second try gets another thread.
			go work()
			<-ready
			runtime.UnlockOSThread()
			return
		}
		close(ready)
		for job := range s.jobs {
			job()
		}
	}
	go work()
	s.do(func() {
		s.view = fmt.Sprintf("/proc/self/task/%d/root", unix.Gettid())
		// The gate needs process_vm_readv, to read the arguments of an exec.
		if _, err := unix.ProcessVMReadv(os.Getpid(), nil, nil, 0); err != nil {
			return
		}
		// Try WAIT_KILLABLE_RECV first, which needs Linux 5.19. Without it, any signal to a command that waits at the gate fails its exec.
		for _, flags := range []uintptr{unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, 0} {
			if fd, err := installFilter(execFilter(), unix.SECCOMP_FILTER_FLAG_NEW_LISTENER|flags); err == nil {
				s.listener = int(fd)
				return
			}
		}
	})
	return s
}

// do runs job on the starter's thread, and waits for it.
func (s *starter) do(job func()) {
	done := make(chan struct{})
	s.jobs <- func() {
		defer close(done)
		job()
	}
	<-done
}

func (s *starter) forkExec(path string, args []string, attr *syscall.ProcAttr) (pid int, err error) {
	s.do(func() {
		if !s.forked && len(s.refused) > 0 {
			// This filter need not check the architecture, since the host's filter around the sandbox allows only the native one.
			if _, err = installFilter(refuseCalls(s.refused), 0); err != nil {
				return
			}
		}
		s.forked = true
		pid, err = syscall.ForkExec(path, args, attr)
	})
	return pid, err
}

// refuseCalls fails the given system calls with EPERM, and allows all others.
func refuseCalls(calls []uint32) []bpf.Instruction {
	return slices.Concat(sockfilter.Steps(sockfilter.LoadNumber), sockfilter.WhenAny(calls, sockfilter.Fail(unix.EPERM)),
		sockfilter.Steps(sockfilter.Allow))
}

// execFilter reports each exec to the listener. A 32-bit program may run, but can't exec another program.
func execFilter() []bpf.Instruction {
	const x32 = 0x40000000
	foreign := refuseCalls(foreignExecs)
	return slices.Concat(
		sockfilter.Steps(sockfilter.LoadArch, bpf.JumpIf{Cond: bpf.JumpEqual, Val: auditArch, SkipTrue: uint8(len(foreign))}), foreign,
		sockfilter.Steps(sockfilter.LoadNumber, bpf.JumpIf{Cond: bpf.JumpBitsSet, Val: x32, SkipFalse: 1}, sockfilter.Fail(unix.ENOSYS)),
		sockfilter.WhenAny([]uint32{unix.SYS_EXECVE, unix.SYS_EXECVEAT}, bpf.RetConstant{Val: unix.SECCOMP_RET_USER_NOTIF}),
		sockfilter.Steps(sockfilter.Allow),
	)
}

func installFilter(program []bpf.Instruction, flags uintptr) (uintptr, error) {
	filter, err := sockfilter.Assemble(program)
	if err != nil {
		return 0, err
	}
	fd, errno := sockfilter.Install(filter, flags)
	if errno != 0 {
		return 0, os.NewSyscallError("seccomp", errno)
	}
	return fd, nil
}
