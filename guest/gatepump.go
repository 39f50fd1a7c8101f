package guest

import (
	"math/rand/v2"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// notification is the kernel's seccomp_notif: a thread that waits in execve or execveat.
type notification struct {
	id     uint64
	thread uint32
	_      uint32
	call   int32
	_      uint32
	_      uint64
	args   [6]uint64
}

// reply is the kernel's seccomp_notif_resp.
type reply struct {
	id    uint64
	_     int64
	errno int32
	flags uint32
}

// pump receives each notification from the seccomp listener. It allows the exec of a child that init itself is forking,
// since askGate has checked that already, and writes the other notifications to a pipe.
//
// An ordinary goroutine would deadlock here. When init forks, the forking thread blocks until the child's exec is allowed, but the Go
// runtime counts it as running. A garbage collection at that moment stops all other goroutines and waits for that thread, so none
// could allow the exec. The pump avoids being stopped by telling the runtime that it is in one endless system call.
type pump struct {
	listener, pipe uintptr
	// mark is a random number by which the pump recognizes a child that init is forking. Such a child shares init's memory until its
	// exec, so reading the address of mark from the child, into theirs, gives the same number.
	mark, theirs uint64
	local        unix.Iovec
	remote       unix.RemoteIovec
	notification notification
	reply        reply
}

// startPump starts a pump, and returns the pipe on which its notifications arrive.
func startPump(listener int) (*os.File, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return nil, os.NewSyscallError("pipe", err)
	}
	// Ask for a pipe that holds a notification from each of thousands of threads. A smaller one also works.
	_, _ = unix.FcntlInt(uintptr(ends[0]), unix.F_SETPIPE_SZ, 1<<20)
	p := &pump{listener: uintptr(listener), pipe: uintptr(ends[1]), mark: rand.Uint64()}
	p.local, p.remote = unix.Iovec{Base: (*byte)(unsafe.Pointer(&p.theirs)), Len: 8}, unix.RemoteIovec{Base: uintptr(unsafe.Pointer(&p.mark)), Len: 8}
	go p.run()
	// Wait until the pump runs. A fork would otherwise hold the runtime's only processor, and the pump could never start.
	notices := os.NewFile(uintptr(ends[0]), "exec gate")
	_, err := notices.Read(make([]byte, 1))
	return notices, err
}

//go:linkname entersyscall runtime.entersyscall
func entersyscall()

// run is invisible to the garbage collector, so it must not allocate, write a pointer, or call anything that could grow its
// stack.
//
//go:nosplit
//go:norace
func (p *pump) run() {
	entersyscall()
	_, _, _ = syscall.RawSyscall(unix.SYS_WRITE, p.pipe, uintptr(unsafe.Pointer(&p.notification)), 1) // The pipe is empty, so this can't fail.
	for {
		p.notification = notification{}
		if _, _, errno := syscall.RawSyscall(unix.SYS_IOCTL, p.listener, unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&p.notification))); errno != 0 {
			continue // This thread, or the thread waiting in exec, was interrupted.
		}
		p.reply = reply{id: p.notification.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
		size, _, _ := syscall.RawSyscall6(unix.SYS_PROCESS_VM_READV, uintptr(p.notification.thread),
			uintptr(unsafe.Pointer(&p.local)), 1, uintptr(unsafe.Pointer(&p.remote)), 1, 0)
		if size != 8 || p.theirs != p.mark {
			if _, _, errno := syscall.RawSyscall(unix.SYS_WRITE, p.pipe, uintptr(unsafe.Pointer(&p.notification)), unsafe.Sizeof(p.notification)); errno == 0 {
				continue
			}
			p.reply = reply{id: p.notification.id, errno: -int32(unix.EAGAIN)}
		}
		for errno := unix.EINTR; errno == unix.EINTR; {
			_, _, errno = syscall.RawSyscall(unix.SYS_IOCTL, p.listener, unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&p.reply)))
		}
	}
}
