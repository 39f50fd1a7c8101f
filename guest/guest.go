// Package guest is the init process of a sandbox. It runs inside the sandbox, so the host never trusts it. It applies the
// host name and environment that the host sends, runs the host's commands, and forwards connections from the host socket.
//
// Init is not a security boundary. Still, it opens no path that a command could have planted, except to read a program's
// first line. Files are moved by separate commands that run as the normal user.
package guest

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"time"

	"holdco/internal/channel"
)

var errRootNotPermitted = errors.New("this sandbox has no root; make one from a profile that lists root under `permit`")

// Config describes what differs between the sandboxes of different drivers and profiles.
type Config struct {
	// NoRoot is the error for a command that asks to run as root. If it is nil, such commands are allowed.
	NoRoot error
	// RootCaps are given to root's commands, in a sandbox where user 0 has no capabilities by default.
	RootCaps []uintptr
	// Cgroup is the cgroup that commands start in. If it is nil, they share init's.
	Cgroup *os.File
	// Writable is a path by which init can write to the root folder. It defaults to "/".
	Writable string
	// Roots is the file of certificate authorities to trust besides netguard's. It defaults to the
	// system's, and may be missing.
	Roots string
	// SetClock makes Setup set the time, for a sandbox with a clock of its own.
	SetClock bool
	// Refused lists the system calls that init may make and its commands may not.
	Refused []uint32
	// NoMountNamespaces is set for gVisor, where an enclosure gets a root folder of its own instead.
	NoMountNamespaces bool
}

// Init is process 1 of a sandbox.
type Init struct {
	config   Config
	server   channel.Server
	children *children

	confineOnce sync.Once
	confineErr  error // why confining failed

	mu           sync.Mutex
	env          []string // from the last Setup
	capabilities []uintptr
	fileRules    []channel.PathAccess
	prepared     *storeSizes // set by Prepare, and cleared by the first Setup
}

// serve prepares the sandbox's files, opens the host socket, and then calls listen and serves the channels that arrive there. It
// returns only if it fails. Init reaps every child of this process, so no other code may wait for a child.
func serve(c Config, listen func() (net.Listener, error)) error {
	c.Writable, c.Roots = cmp.Or(c.Writable, "/"), cmp.Or(c.Roots, bundlePath)
	// Catch every signal, so that a command which runs as init's user can't kill init. The kernel's usual protection of process 1 does
	// not apply, because Go installs signal handlers. Ignoring the signals would not do, since commands would inherit that.
	signal.Notify(make(chan os.Signal, 1))
	in := &Init{config: c}
	in.server.Guest = in
	if err := in.createSystemFiles(); err != nil {
		return fmt.Errorf("preparing the sandbox's files: %w", err)
	}
	socket, err := in.listenForHost()
	if err != nil {
		return fmt.Errorf("opening %s: %w", channel.HostSocket, err)
	}
	defer socket.Close()
	starter := newStarter(c.Refused)
	if in.children, err = newChildren(starter); err == nil && starter.listener >= 0 {
		in.server.Gate.Supported = true
		err = serveGate(starter.listener, &in.server.Gate, in.children)
	}
	if err != nil {
		return err
	}
	go accept(socket, in.server.Forward)
	l, err := listen()
	if err != nil {
		return err
	}
	accept(l, func(conn net.Conn) {
		if err := in.server.Serve(conn); err != nil {
			fmt.Fprintln(os.Stderr, "init: a channel did not open:", err)
		}
	})
	return net.ErrClosed
}

// accept serves l until it is closed. It retries after other errors, since a command can use up memory or descriptors for a
// while.
func accept(l net.Listener, handle func(net.Conn)) {
	for {
		conn, err := l.Accept()
		switch {
		case err == nil:
			go handle(conn)
		case errors.Is(err, net.ErrClosed):
			return
		default:
			time.Sleep(50 * time.Millisecond)
		}
	}
}

func (in *Init) listenForHost() (net.Listener, error) {
	path := in.writable(channel.HostSocket)
	if err := os.RemoveAll(path); err != nil {
		return nil, err
	}
	l, err := net.Listen("unix", path)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, 0o666); err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

// writable returns the path through which init can write to path.
func (in *Init) writable(path string) string { return filepath.Join(in.config.Writable, path) }
