package guest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"holdco/internal/channel"
)

// gate is the guest's side of the exec rules. Seccomp suspends each exec of a command, and gate asks the host whether to
// allow it.
type gate struct {
	listener int
	host     *channel.GateServer
	children *children
	waiting  sync.Map // from a thread's id to its latest notification

	// mu lets only one exec at a time have its arguments in init's memory. It also guards lastDenial.
	mu         sync.Mutex
	lastDenial string
}

func serveGate(listener int, host *channel.GateServer, c *children) error {
	notices, err := startPump(listener)
	if err != nil {
		return err
	}
	g := &gate{listener: listener, host: host, children: c}
	go func() {
		for {
			n := new(notification)
			if _, err := io.ReadFull(notices, unsafe.Slice((*byte)(unsafe.Pointer(n)), unsafe.Sizeof(*n))); err != nil {
				return // This can't happen, since the pipe is never closed.
			}
			if host.Armed() {
				g.enqueue(n)
			} else {
				g.answer(n, 0)
			}
		}
	}()
	return nil
}

// enqueue has an exec decided in the background. It keeps only each thread's latest notification, so that a thread which retries its
// exec can't grow the queue without limit while no host is connected.
func (g *gate) enqueue(n *notification) {
	if _, queued := g.waiting.Swap(n.thread, n); queued {
		return
	}
	go func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		latest, _ := g.waiting.LoadAndDelete(n.thread)
		g.answer(latest.(*notification), g.decide(latest.(*notification)))
	}()
}

// decide returns the errno with which the exec must fail, or 0 to allow it.
func (g *gate) decide(n *notification) unix.Errno {
	p := process(n.thread)
	start, err := p.readStart(n)
	exempt := err == nil && g.helperBecomesBuiltin(p, start)
	if err == nil && !g.pending(n) {
		err = unix.ESRCH // The thread has gone, so its id may have belonged to another process when it was read.
	}
	var denial string
	if err == nil && !exempt {
		denial, err = g.host.Ask(context.Background(), start)
	}
	if err != nil {
		return errnoOf(err)
	}
	if denial == "" {
		if isShell(start) && g.pending(n) {
			p.lowerPriority()
		}
		return 0
	}
	// Print each denial once, although a shell that searches its PATH may try the same program in both /bin and /usr/bin.
	if told := strconv.Itoa(int(p)) + denial; told != g.lastDenial && g.pending(n) {
		g.lastDenial = told
		p.writeStderr(fmt.Sprintf("holdco: %.200q: %s\n", start.Programs[0].Paths[0], denial))
	}
	return unix.EPERM
}

// helperBecomesBuiltin reports whether a process that the host started with channel.Command.Helper is execing holdco-builtin. That exec
// skips the rules, as the helper's own start did. Any other process's exec of holdco-builtin is checked, since its tools could do what
// the rules deny.
func (g *gate) helperBecomesBuiltin(p process, start channel.Start) bool {
	if len(start.Programs) != 1 || !slices.Equal(start.Programs[0].Paths, []string{channel.BuiltinBinary}) {
		return false
	}
	pid, err := p.status("Tgid:", 0)
	return err == nil && g.children.isHelper(int(pid))
}

func errnoOf(err error) unix.Errno {
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return errno
	} else if errors.Is(err, channel.ErrStartTooLarge) {
		return unix.E2BIG
	}
	return unix.EPERM
}

// pending reports whether the notification's thread is still waiting for its answer.
func (g *gate) pending(n *notification) bool {
	return g.control(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&n.id)) == nil
}

func (g *gate) answer(n *notification, errno unix.Errno) {
	r := &reply{id: n.id, errno: -int32(errno)}
	if errno == 0 {
		r.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
	}
	_ = g.control(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(r)) // fails only if the thread no longer waits
}

func (g *gate) control(request uintptr, argument unsafe.Pointer) error {
	for {
		switch _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(g.listener), request, uintptr(argument)); errno {
		case 0:
			return nil
		case unix.EINTR:
		default:
			return errno
		}
	}
}

// askGate asks the host whether a command may start, before init forks it. Init forks one command at a time, and a fork lasts until
// the child's exec. So if init asked only at that exec, the wait for the answer would block every other command.
func (in *Init) askGate(ctx context.Context, cmd channel.Command, as account, dir, path string) (denial string, err error) {
	if isHelper(cmd, path) || !in.server.Gate.Armed() {
		return "", nil
	}
	if slices.ContainsFunc(cmd.Args, func(arg string) bool { return strings.Contains(arg, "\x00") }) {
		return "", unix.EINVAL
	}
	programs, err := pathResolver{root: in.children.starter.view, dir: dir}.programs(path, cmd.Args[1:])
	if err != nil {
		return "", err
	}
	return in.server.Gate.Ask(ctx, channel.Start{User: uint32(as.id), Programs: programs})
}
