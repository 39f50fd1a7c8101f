// Package guest is the init of a sandbox. It gives the sandbox the identity that the host sends, runs
// the host's commands, and carries connections from the host socket to the channel.
//
// It is not a boundary: nothing outside relies on what it says or does. Of a path that a command could
// have planted, it reads only a program's first line, and has files moved by commands of their own.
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

// Config says how a sandbox differs from an ordinary machine.
type Config struct {
	// NoRoot is why no command may run as root. If it is nil, those that ask for it do.
	NoRoot error
	// RootCaps are passed on to root's commands, where being root grants nothing by itself.
	RootCaps []uintptr
	// Cgroup is where commands start, if not in init's own.
	Cgroup *os.File
	// Writable is a path by which init can write to the root folder. It defaults to "/".
	Writable string
	// Roots is the file of certificate authorities to trust besides netguard's. It defaults to the
	// system's, and may be missing.
	Roots string
	// SetClock makes Setup set the time, for a sandbox with a clock of its own.
	SetClock bool
	// Refused are the system calls that init may make and its commands may not.
	Refused []uint32
}

// Init is process 1 of a sandbox.
type Init struct {
	config   Config
	server   channel.Server
	children *children

	confineOnce sync.Once
	confineErr  error // why confining failed

	mu           sync.Mutex
	env          []string // of the last Setup
	capabilities []uintptr
	prepared     *storeSizes // from Prepare until the first Setup
}

// New prepares the sandbox's files and opens the host socket. From then on it collects every child of
// this process, so nothing else may wait for one.
func New(c Config) (*Init, error) {
	c.Writable, c.Roots = cmp.Or(c.Writable, "/"), cmp.Or(c.Roots, bundlePath)
	// Commands may share init's user, and the kernel shields process 1 only from signals that it doesn't
	// handle. Ignoring them would be inherited; catching them is not.
	signal.Notify(make(chan os.Signal, 1))
	in := &Init{config: c}
	in.server.Guest = in
	if err := in.createSystemFiles(); err != nil {
		return nil, fmt.Errorf("preparing the sandbox's files: %w", err)
	}
	socket, err := in.listenForHost()
	if err != nil {
		return nil, fmt.Errorf("opening %s: %w", channel.HostSocket, err)
	}
	starter := newStarter(c.Refused)
	if in.children, err = newChildren(starter); err == nil && starter.listener >= 0 {
		err = serveGate(starter.listener, &in.server.Gate, in.children)
	}
	if err != nil {
		socket.Close()
		return nil, err
	}
	go accept(socket, in.server.Forward)
	return in, nil
}

// Serve answers each channel that arrives on l, until l is closed.
func (in *Init) Serve(l net.Listener) error {
	accept(l, func(conn net.Conn) {
		if err := in.server.Serve(conn); err != nil {
			fmt.Fprintln(os.Stderr, "init: a channel did not open:", err)
		}
	})
	return net.ErrClosed
}

// accept outlasts a shortage of memory or descriptors, which a command can cause and can end.
func accept(l net.Listener, serve func(net.Conn)) {
	for {
		conn, err := l.Accept()
		switch {
		case err == nil:
			go serve(conn)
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

func (in *Init) writable(path string) string { return filepath.Join(in.config.Writable, path) }
