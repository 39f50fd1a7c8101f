package keeper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"holdco/agent/driver"
	"holdco/netguard/capture"
)

// Handle is an agent's handle on a running sandbox. It implements driver.Instance.
type Handle struct {
	dir    string
	pid    int
	keeper *process
	done   chan struct{}
	err    error // set before done is closed
}

// Adopt returns a handle on a sandbox that any process started. Its error matches driver.ErrGone if no sandbox runs in dir.
func Adopt(ctx context.Context, dir string) (*Handle, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	s, err := loadState(dir)
	if err != nil {
		return nil, err
	}
	h, err := openHandle(dir, s.Keeper)
	if err != nil {
		return nil, err
	}
	// If the keeper is not listening, its start was interrupted.
	conn, err := h.Dial(ctx, socketsSocket)
	if err != nil {
		h.Close()
		if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ECONNREFUSED) {
			return nil, driver.ErrGone
		}
		return nil, err
	}
	conn.Close()
	return h, nil
}

func openHandle(dir string, keeper identity) (*Handle, error) {
	p, err := keeper.find()
	if err == nil && hasExited(p.fd) {
		p.close()
		err = driver.ErrGone
	}
	if errors.Is(err, driver.ErrGone) {
		return nil, fmt.Errorf("%w%s", err, exitDetails(dir))
	} else if err != nil {
		return nil, err
	}
	h := &Handle{dir: dir, pid: keeper.Pid, keeper: p, done: make(chan struct{})}
	go func() {
		if p.await() {
			p.close()
			h.err = errors.New("the sandbox has ended" + exitDetails(dir))
			if _, err := os.Stat(filepath.Join(dir, insideFile)); err == nil {
				h.err = fmt.Errorf("%w%s", driver.ErrEndedInside, exitDetails(dir))
			}
			close(h.done)
		}
	}()
	return h, nil
}

// Base provides the Adopt and Destroy methods of driver.Driver, for drivers to embed.
type Base struct{}

// Adopt implements driver.Driver.
func (Base) Adopt(ctx context.Context, dir string) (driver.Instance, error) {
	h, err := Adopt(ctx, dir)
	if err != nil {
		return nil, err
	}
	return h, nil
}

// Destroy implements driver.Driver.
func (Base) Destroy(ctx context.Context, dir string) error { return Destroy(ctx, dir) }

// Channel connects to ChannelSocket. It need not wait for the boot, since the socket listens before init starts.
func (h *Handle) Channel(ctx context.Context) (net.Conn, error) {
	conn, err := h.Dial(ctx, ChannelSocket)
	if err != nil {
		return nil, cmp.Or(h.Err(), err)
	}
	return conn, nil
}

// Done is closed when the sandbox has ended, unless Close came first.
func (h *Handle) Done() <-chan struct{} { return h.done }

// Err is nil until Done is closed, and then says how the sandbox ended.
func (h *Handle) Err() error {
	select {
	case <-h.done:
		return h.err
	default:
		return nil
	}
}

// Close releases the handle, and leaves the sandbox running.
func (h *Handle) Close() error {
	h.keeper.close()
	return nil
}

// Log returns the end of the program's output, without control characters.
func (h *Handle) Log() string { return readLog(h.dir) }

// Pid returns the jailed program's process id on the host, so that tests can inspect it.
func (h *Handle) Pid() (int, error) {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", h.pid))
	for _, list := range lists {
		data, _ := os.ReadFile(list) // a thread may have ended
		if pid, err := strconv.Atoi(strings.TrimSpace(string(data))); err == nil {
			return pid, nil
		}
	}
	return 0, errors.New("the keeper lists no child: the sandbox has ended, or the kernel lacks CONFIG_PROC_CHILDREN")
}

// Dial connects to a Unix socket below the sandbox's folder, however long its path is. It follows no symbolic link, since a
// jailed program could point one at a socket of the host.
func (h *Handle) Dial(ctx context.Context, name string) (net.Conn, error) {
	dir, err := os.OpenFile(h.dir, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	fd, err := unix.Openat2(int(dir.Fd()), name, &unix.OpenHow{
		Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS,
	})
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: filepath.Join(h.dir, name), Err: err}
	}
	defer unix.Close(fd)
	conn, err := new(net.Dialer).DialContext(ctx, "unix", fdPath(fd))
	if err != nil {
		return nil, fmt.Errorf("connecting to %s: %w", filepath.Join(h.dir, name), errors.Unwrap(err))
	}
	return conn, nil
}

// Sockets returns netguard's TCP listener and DNS socket, for the caller to close.
func (h *Handle) Sockets(ctx context.Context) (net.Listener, net.PacketConn, error) {
	files, err := h.receiveSockets(ctx)
	for _, f := range files {
		defer f.Close()
	}
	if err != nil {
		return nil, nil, fmt.Errorf("asking the keeper for the sandbox's sockets: %w", err)
	}
	tcp, err := net.FileListener(files[0])
	if err != nil {
		return nil, nil, err
	}
	dns, err := net.FilePacketConn(files[1])
	if err != nil {
		tcp.Close()
		return nil, nil, err
	}
	return tcp, dns, nil
}

// Rejects returns the socket that receives the packets which netguard's capture refuses. The caller closes it.
func (h *Handle) Rejects(ctx context.Context) (*capture.Rejects, error) {
	files, err := h.receiveSockets(ctx)
	for i, f := range files {
		if err != nil || i != socketCount-1 {
			f.Close()
		}
	}
	if err != nil {
		return nil, fmt.Errorf("asking the keeper for the sandbox's sockets: %w", err)
	}
	return &capture.Rejects{File: files[socketCount-1]}, nil
}

// socketCount is how many sockets a keeper hands out: TCP, DNS and rejects, in that order.
const socketCount = 3

func (h *Handle) receiveSockets(ctx context.Context) ([]*os.File, error) {
	conn, err := h.Dial(ctx, socketsSocket)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	control := make([]byte, unix.CmsgSpace(socketCount*4))
	_, n, _, _, err := conn.(*net.UnixConn).ReadMsgUnix(make([]byte, 1), control)
	if err != nil {
		return nil, errors.Join(ctx.Err(), err)
	}
	var files []*os.File
	messages, _ := unix.ParseSocketControlMessage(control[:n]) // An error shows in the count below.
	for _, m := range messages {
		fds, _ := unix.ParseUnixRights(&m)
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), "netguard"))
		}
	}
	if len(files) != socketCount {
		return files, errors.New("they did not arrive; raise this process's limit on open files")
	}
	return files, nil
}

func fdPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// MemoryKills counts the sandbox's processes that the host's kernel has killed because the sandbox or the host was out of
// memory. If the sandbox has no memory cgroup, it counts such kills on the whole host.
func (h *Handle) MemoryKills() int64 {
	s, _ := loadState(h.dir) // The same file was read without error when the handle was made.
	if kills, counted := cgroupMemoryKills(s.Cgroups); counted {
		return kills
	}
	kills, _ := memoryKillsIn(readWords("/proc", "vmstat"))
	return kills
}

// Pause stops every process of the sandbox until Resume is called, on this or any other Handle. It may be repeated.
func (h *Handle) Pause(ctx context.Context) error { return h.ask(ctx, askPause, "pausing") }

// Resume undoes Pause. It does nothing to a sandbox that is not paused.
func (h *Handle) Resume(ctx context.Context) error { return h.ask(ctx, askResume, "resuming") }

func (h *Handle) ask(ctx context.Context, what byte, doing string) error {
	failed := func(errs ...error) error { return fmt.Errorf("%s the sandbox: %w", doing, errors.Join(errs...)) }
	conn, err := h.Dial(ctx, pauseSocket)
	if err != nil {
		return failed(err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if _, err := conn.Write([]byte{what}); err != nil {
		return failed(ctx.Err(), err)
	}
	answer, err := io.ReadAll(io.LimitReader(conn, shownBytes))
	if string(answer) != done {
		return failed(ctx.Err(), err, fmt.Errorf("its keeper says %q", answer))
	}
	return nil
}
