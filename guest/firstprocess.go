package guest

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// enclosedNamespaces are the namespaces of an enclosure, apart from that of its mounts.
const enclosedNamespaces = unix.CLONE_NEWPID | unix.CLONE_NEWIPC

// firstProcess describes an enclosure's process 1.
//
// A /proc shows the PID namespace of the process that mounted it, so that process must be inside the namespace and have init's
// capabilities. No program that init starts can have those. Process 1 is therefore a plain fork of init, which never runs the Go
// runtime again: it only makes system calls that were prepared for it. It mounts /proc, and then sleeps with all signals blocked.
type firstProcess struct {
	cloneFlags uintptr
	// setup holds the first calls of process 1.
	setup []rawCall
	// command, if set, holds the calls of a child of process 1, which end with an exec. Process 1 exits when that child does.
	command []rawCall
	// Process 1 closes the descriptors below closeBelow once it has forked the command.
	closeBelow uintptr
	// kept holds the values that the calls point to, so that they stay on the heap.
	kept []any

	// report is a pipe, to which process 1 writes errno once it has started.
	report uintptr
	errno  syscall.Errno
	// ignore is the kernel's struct sigaction, with SIG_IGN as its handler.
	ignore [4]uint64
	status uint32
}

// rawCall is the number of a system call, and its arguments.
type rawCall [5]uintptr

// newFirstProcess returns a process that mounts its /proc at target.
func newFirstProcess(target string) *firstProcess {
	// The process shares init's table of descriptors, since copies would keep other commands' pipes open.
	p := &firstProcess{cloneFlags: unix.CLONE_FILES, ignore: [4]uint64{1}}
	p.setup = []rawCall{{unix.SYS_SETSID}, {unix.SYS_MOUNT, p.text("proc"), p.text(target), p.text("proc"), unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC}}
	return p
}

func (p *firstProcess) text(s string) uintptr { return addressOf(p, &[]byte(s + "\x00")[0]) }

func addressOf[T any](p *firstProcess, value *T) uintptr {
	p.kept = append(p.kept, value)
	return uintptr(unsafe.Pointer(value))
}

// setCommand has process 1 make its own namespaces, and start a command as the normal user, under root. That is for gVisor, where a
// process with several threads, such as init, can't fork into a PID namespace that already exists.
func (p *firstProcess) setCommand(root, path string, args []string, attr *syscall.ProcAttr) error {
	argv, badArg := syscall.SlicePtrFromStrings(args)
	env, badVariable := syscall.SlicePtrFromStrings(attr.Env)
	open, err := os.ReadDir("/proc/self/fd")
	if err := errors.Join(badArg, badVariable, err); err != nil {
		return err
	}
	// gVisor lets any process look into /proc/1, so process 1 keeps neither init's root nor its descriptors. Init may open a few more
	// of those before the fork.
	const spare = 256
	for _, entry := range open {
		fd, _ := strconv.Atoi(entry.Name())
		p.closeBelow = max(p.closeBelow, uintptr(fd+spare))
	}
	p.cloneFlags = enclosedNamespaces
	p.setup = append(p.setup, rawCall{unix.SYS_CHROOT, p.text(root)}, rawCall{unix.SYS_CHDIR, p.text(attr.Dir)})
	for to, from := range attr.Files {
		p.command = append(p.command, rawCall{unix.SYS_DUP3, from, uintptr(to)})
	}
	p.command = append(p.command, rawCall{unix.SYS_SETSID},
		rawCall{unix.SYS_SETGROUPS}, rawCall{unix.SYS_SETGID, uintptr(worker.id)}, rawCall{unix.SYS_SETUID, uintptr(worker.id)},
		rawCall{unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, addressOf(p, new(unix.Sigset_t)), 0, sigsetSize},
		rawCall{unix.SYS_EXECVE, p.text(path), addressOf(p, &argv[0]), addressOf(p, &env[0])})
	return nil
}

// sigsetSize is the size in bytes of the kernel's set of signals.
const sigsetSize = 8

// startFirstProcess is like start. It returns once the process has mounted /proc.
func (c *children) startFirstProcess(p *firstProcess) (pid int, exited <-chan int, err error) {
	var report [2]int
	if err := unix.Pipe2(report[:], unix.O_CLOEXEC); err != nil {
		return 0, nil, os.NewSyscallError("pipe", err)
	}
	defer unix.Close(report[0])
	defer unix.Close(report[1])
	p.report = uintptr(report[1])
	if pid, exited, err = c.forkFirstProcess(p); err != nil {
		return 0, nil, err
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		_, err = unix.Read(report[0], unsafe.Slice((*byte)(unsafe.Pointer(&p.errno)), unsafe.Sizeof(p.errno)))
	}
	if err == nil && p.errno != 0 {
		err = fmt.Errorf("starting its first process, which mounts /proc: %w", p.errno)
	}
	return pid, exited, err
}

func (c *children) forkFirstProcess(p *firstProcess) (int, <-chan int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var before unix.Sigset_t
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &unix.Sigset_t{Val: [16]uint64{^uint64(0)}}, &before); err != nil {
		return 0, nil, os.NewSyscallError("sigprocmask", err)
	}
	defer unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil) //nolint:errcheck // The same call has just worked.
	pid, errno := p.fork()
	if errno != 0 {
		return 0, nil, os.NewSyscallError("fork", errno)
	}
	status := make(chan int, 1)
	c.waiting[int(pid)] = child{status: status}
	return int(pid), status, nil
}

// fork returns only in the parent. The child has none of the runtime's threads, so it must not allocate or grow its stack.
//
//go:nosplit
//go:norace
func (p *firstProcess) fork() (uintptr, syscall.Errno) {
	if pid, errno := (rawCall{unix.SYS_CLONE, p.cloneFlags | uintptr(unix.SIGCHLD)}).do(); pid != 0 || errno != 0 {
		return pid, errno
	}
	for i := 0; i < len(p.setup) && p.errno == 0; i++ {
		_, p.errno = p.setup[i].do()
	}
	var command uintptr
	if p.errno == 0 && len(p.command) > 0 {
		if command, p.errno = (rawCall{unix.SYS_CLONE, uintptr(unix.SIGCHLD)}).do(); command == 0 && p.errno == 0 {
			for i := 0; i < len(p.command) && p.errno == 0; i++ {
				_, p.errno = p.command[i].do()
			}
			_, _ = rawCall{unix.SYS_EXIT_GROUP, statusCannotStart}.do()
		}
	}
	for fd := range p.closeBelow {
		if fd != p.report {
			_, _ = rawCall{unix.SYS_CLOSE, fd}.do()
		}
	}
	_, _ = rawCall{unix.SYS_WRITE, p.report, uintptr(unsafe.Pointer(&p.errno)), unsafe.Sizeof(p.errno)}.do()
	if p.errno != 0 {
		_, _ = rawCall{unix.SYS_EXIT_GROUP, statusCannotStart}.do()
	}
	if command != 0 {
		_, _ = rawCall{unix.SYS_CLOSE, p.report}.do()
	}
	for command != 0 {
		if ended, _ := (rawCall{unix.SYS_WAIT4, ^uintptr(0), uintptr(unsafe.Pointer(&p.status))}).do(); ended != command {
			continue
		}
		status := uintptr(p.status >> 8)
		if signal := uintptr(p.status & 0x7f); signal != 0 {
			status = 128 + signal
		}
		_, _ = rawCall{unix.SYS_EXIT_GROUP, status}.do()
	}
	// With SIGCHLD ignored, the kernel reaps the orphans that this process inherits.
	_, _ = rawCall{unix.SYS_RT_SIGACTION, uintptr(unix.SIGCHLD), uintptr(unsafe.Pointer(&p.ignore)), 0, sigsetSize}.do()
	for {
		_, _ = rawCall{unix.SYS_PPOLL}.do()
	}
}

//go:nosplit
//go:norace
func (c rawCall) do() (uintptr, syscall.Errno) {
	result, _, errno := syscall.RawSyscall6(c[0], c[1], c[2], c[3], c[4], 0, 0)
	return result, errno
}
