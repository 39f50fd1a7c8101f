package guest

import (
	"fmt"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// firstProcess holds the arguments of the system calls that an enclosure's process 1 makes.
//
// A /proc shows the PID namespace of the process that mounted it, so that process must be inside the namespace and have init's
// capabilities. No program that init starts can have those. Process 1 is therefore a plain fork of init, which never runs the Go
// runtime again. It mounts /proc, and then sleeps with all signals blocked.
type firstProcess struct {
	proc, target *byte
	// report is a pipe, to which the process writes the errno of its mount.
	report uintptr
	errno  syscall.Errno
	// ignore is the kernel's struct sigaction, with SIG_IGN as its handler.
	ignore [4]uint64
}

// startFirstProcess makes the calling thread fork into new PID and IPC namespaces, and starts their first process. That mounts its
// /proc at target.
func (c *children) startFirstProcess(target string) (pid int, err error) {
	if err := unix.Unshare(unix.CLONE_NEWPID | unix.CLONE_NEWIPC); err != nil {
		return 0, os.NewSyscallError("unshare", err)
	}
	var report [2]int
	if err := unix.Pipe2(report[:], unix.O_CLOEXEC); err != nil {
		return 0, os.NewSyscallError("pipe", err)
	}
	defer unix.Close(report[0])
	defer unix.Close(report[1])
	p := &firstProcess{proc: &[]byte("proc\x00")[0], target: &[]byte(target + "\x00")[0], report: uintptr(report[1]), ignore: [4]uint64{1}}
	if pid, err = c.forkFirstProcess(p); err != nil {
		return 0, err
	}
	for err = unix.EINTR; err == unix.EINTR; { //nolint:errorlint // A system call's error is never wrapped.
		_, err = unix.Read(report[0], unsafe.Slice((*byte)(unsafe.Pointer(&p.errno)), unsafe.Sizeof(p.errno)))
	}
	if err == nil && p.errno != 0 {
		err = fmt.Errorf("mounting its /proc: %w", p.errno)
	}
	return pid, err
}

func (c *children) forkFirstProcess(p *firstProcess) (int, error) {
	var before unix.Sigset_t
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &unix.Sigset_t{Val: [16]uint64{^uint64(0)}}, &before); err != nil {
		return 0, os.NewSyscallError("sigprocmask", err)
	}
	defer unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil) //nolint:errcheck // The same call has just worked.
	c.mu.Lock()
	defer c.mu.Unlock()
	pid, errno := p.fork()
	if errno != 0 {
		return 0, os.NewSyscallError("fork", errno)
	}
	c.waiting[int(pid)] = child{status: make(chan int, 1)}
	return int(pid), nil
}

// fork returns only in the parent. The child has none of the runtime's threads, so it must not allocate or grow its stack. It shares
// init's table of descriptors, since copies would keep other commands' pipes open.
//
//go:nosplit
//go:norace
func (p *firstProcess) fork() (uintptr, syscall.Errno) {
	if pid, _, errno := syscall.RawSyscall6(unix.SYS_CLONE, unix.CLONE_FILES|uintptr(unix.SIGCHLD), 0, 0, 0, 0, 0); pid != 0 || errno != 0 {
		return pid, errno
	}
	_, _, _ = syscall.RawSyscall6(unix.SYS_SETSID, 0, 0, 0, 0, 0, 0)
	// With SIGCHLD ignored, the kernel reaps the orphans that this process inherits.
	_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(unix.SIGCHLD), uintptr(unsafe.Pointer(&p.ignore)), 0, 8, 0, 0)
	_, _, p.errno = syscall.RawSyscall6(unix.SYS_MOUNT, uintptr(unsafe.Pointer(p.proc)), uintptr(unsafe.Pointer(p.target)),
		uintptr(unsafe.Pointer(p.proc)), unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, 0, 0)
	_, _, _ = syscall.RawSyscall6(unix.SYS_WRITE, p.report, uintptr(unsafe.Pointer(&p.errno)), unsafe.Sizeof(p.errno), 0, 0, 0)
	for {
		_, _, _ = syscall.RawSyscall6(unix.SYS_PPOLL, 0, 0, 0, 0, 0, 0)
	}
}
