package keeper

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"holdco/netguard/capture"
)

// freeMemoryDelay is when a keeper returns the memory of its start to the system. Any sooner would slow the jail's start.
const freeMemoryDelay = 2 * time.Second

// Main is the keeper's process. It exits when the jailed program does, and writes the cause to standard error.
func Main([]string) int {
	var cfg config
	// Refuse to run outside the namespaces that Start makes, where the keeper's mounts would change the host's.
	if os.Getpid() != 1 || json.NewDecoder(os.Stdin).Decode(&cfg) != nil {
		fmt.Fprintln(os.Stderr, "the keeper got no orders; only Holdco's agent can start one")
		return 2
	}
	untied := make(chan struct{})
	if cfg.Tied {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin) // However the read ends, the agent has gone.
			close(untied)
		}()
	}
	j, err := cfg.buildSandbox()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	_, _ = os.Stdin.Write([]byte{1}) // If the agent has gone, the next one adopts this sandbox.
	time.AfterFunc(freeMemoryDelay, debug.FreeOSMemory)
	if (cfg.Init || cfg.Nice) && (!slices.Contains(cfg.Enforced, "cpus") || !slices.Contains(cfg.Enforced, "memory")) {
		go cfg.watchHogs()
	}
	ended := make(chan error, 1)
	go func() { ended <- j.wait() }()
	select {
	case err = <-ended:
		if kills, _ := cgroupMemoryKills(cfg.Cgroups); j.exited || kills > 0 {
			_ = os.WriteFile(filepath.Join(cfg.Dir, insideFile), nil, 0o600) // If this fails, the agent treats the cause as unknown.
		}
	case <-untied:
		_ = unix.Kill(j.pid, unix.SIGKILL) // It may have just ended, but nothing here can reuse its pid.
		<-ended
		err = errors.Join(unix.Unmount(filepath.Join(cfg.Dir, stageDir), unix.MNT_DETACH),
			removeCgroups(context.Background(), cfg.Cgroups), removeAll(cfg.Dir))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

// buildSandbox builds the jail and starts its program. It undoes nothing on failure, since the kernel cleans up when the
// keeper exits.
func (cfg *config) buildSandbox() (*jail, error) {
	// Keep any descriptor that the agent leaked to the keeper out of the jail.
	if err := unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return nil, os.NewSyscallError("close_range", err)
	}
	unix.Umask(0o022)
	root, err := cfg.makeStage()
	if err != nil {
		return nil, err
	}
	defer root.Close()
	j, err := cfg.forkJail(root)
	if err != nil {
		return nil, err
	}
	// The jail's Go runtime starts in parallel with this. The jail copies the mounts only once it is released.
	if err := cfg.populateRoot(); err != nil {
		return nil, err
	}
	var sockets *capture.Sockets
	if cfg.Tap {
		sockets, err = capture.Tap(cfg.Owner.UID, cfg.Owner.GID)
	} else {
		sockets, err = capture.Veth(j.pid)
	}
	if err != nil {
		return nil, err
	}
	if err := j.release(cfg); err != nil {
		return nil, err
	}
	pauses, err := cfg.listen(pauseSocket)
	if err != nil {
		return nil, err
	}
	go cfg.servePauses(pauses)
	l, err := cfg.listen(socketsSocket)
	if err != nil {
		return nil, err
	}
	go serveSockets(l, sockets)
	return j, nil
}

// listen listens on a socket below Dir. It binds through /proc/self/fd, because a socket's path must be short.
func (cfg *config) listen(name string) (*net.UnixListener, error) {
	dir, err := os.Open(filepath.Join(cfg.Dir, filepath.Dir(name)))
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	l, err := net.ListenUnix("unix", &net.UnixAddr{Name: filepath.Join(fdPath(int(dir.Fd())), filepath.Base(name))})
	if err != nil {
		return nil, fmt.Errorf("making a socket in %s: %w", dir.Name(), err)
	}
	l.SetUnlinkOnClose(false)
	return l, nil
}

// serveSockets sends netguard's sockets to everyone who connects. Only the agent's user can reach the listener's folder.
func serveSockets(l *net.UnixListener, sockets *capture.Sockets) {
	for {
		conn, err := l.AcceptUnix()
		if err != nil {
			time.Sleep(100 * time.Millisecond) // The host is short of memory or descriptors.
			continue
		}
		// If this fails, the agent sees the connection close.
		_, _, _ = conn.WriteMsgUnix([]byte{stateVersion}, unix.UnixRights(descriptor(sockets.TCP), descriptor(sockets.DNS), descriptor(sockets.Rejects)), nil)
		conn.Close()
	}
}

// descriptor returns a socket's number. That is safe only because the socket is never closed.
func descriptor(c syscall.Conn) int {
	number := -1
	if raw, err := c.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { number = int(fd) })
	}
	return number
}
