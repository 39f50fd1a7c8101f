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

// starter is the one thread that all commands are forked from. A seccomp filter and a mount namespace
// belong to a thread, so commands inherit the starter's and the rest of init is free of them.
type starter struct {
	jobs chan func()
	// view is the root folder as commands see it.
	view string
	// listener hears of each program start. It is -1 where the kernel can't tell of them.
	listener int
	// refused is installed at the first fork, since until then this thread may need those calls for mounts.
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
			// The first thread's mounts are what /proc/self shows, so it must not be this one.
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
		if !readsMemory() {
			return
		}
		// A signal to a command that waits at the gate would otherwise fail its exec. Linux 5.19 has the flag.
		for _, flags := range []uintptr{unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, 0} {
			if fd, err := installFilter(execFilter(), unix.SECCOMP_FILTER_FLAG_NEW_LISTENER|flags); err == nil {
				s.listener = int(fd)
				return
			}
		}
	})
	return s
}

// readsMemory reports whether the kernel, and any filter around the sandbox, has the call that the gate reads with.
func readsMemory() bool {
	_, err := unix.ProcessVMReadv(os.Getpid(), nil, nil, 0)
	return err == nil
}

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
			// The jail's own filter has seen to the architecture.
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

// execFilter reports each exec to the listener. A 32-bit program may run, but can start no other.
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
