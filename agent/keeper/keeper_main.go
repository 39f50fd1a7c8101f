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

	"holdco/internal/pipe"
	"holdco/netguard/capture"
)

// freeMemoryDelay is how long a keeper waits before it frees the memory used in starting. Doing so sooner would slow the start.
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
			_ = os.WriteFile(filepath.Join(cfg.Dir, insideFile), nil, 0o600) // On failure the cause counts as unknown.
		}
	case <-untied:
		_ = unix.Kill(j.pid, unix.SIGKILL) // This is safe even if the jail has just ended, since nothing here reuses its pid.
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
	// The jail's process is starting up meanwhile. It copies these mounts only after jail.release is called.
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
	if err := cfg.serve(pauseSocket, cfg.pauseHandler()); err != nil {
		return nil, err
	}
	return j, cfg.serve(socketsSocket, func(conn *net.UnixConn) {
		rights := unix.UnixRights(descriptor(sockets.TCP), descriptor(sockets.DNS), descriptor(sockets.Rejects))
		_, _, _ = conn.WriteMsgUnix([]byte{stateVersion}, rights, nil) // If this fails, the agent sees the connection close.
	})
}

// descriptor returns a socket's file descriptor. Keeping the number is safe only because the socket is never closed.
func descriptor(c syscall.Conn) int {
	number := -1
	_ = pipe.Control(c, func(fd int) error { number = fd; return nil })
	return number
}

// serve answers the connections to a socket below Dir, one at a time and in the order of their arrival. Only the agent's user
// can reach the socket's folder.
func (cfg *config) serve(name string, answer func(*net.UnixConn)) error {
	l, err := cfg.listen(name)
	if err != nil {
		return err
	}
	go func() {
		for {
			conn, err := l.AcceptUnix()
			if err != nil {
				time.Sleep(100 * time.Millisecond) // The host is short of memory or descriptors.
				continue
			}
			answer(conn)
			conn.Close()
		}
	}()
	return nil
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
