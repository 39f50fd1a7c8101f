//go:build linux

// Package daemon starts a server or an agent in this process, and plugs the office and the UI into it. It runs on
// servers and hosts, and on a user's machine under `holdco dev` and `holdco demo`.
package daemon

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"slices"
	"time"

	"google.golang.org/grpc"

	"holdco/agent"
	"holdco/agent/driver"
	"holdco/api"
	"holdco/cmd/holdco/internal/drivers"
	"holdco/cmd/holdco/internal/install"
	"holdco/cmd/holdco/internal/interrupt"
	"holdco/internal/node"
	"holdco/internal/usageerror"
	"holdco/office/host/foreman"
	"holdco/office/service"
	"holdco/server"
	"holdco/ui"
)

// Node is a server or an agent in this process. Starting it is split into steps, so that callers can try those that often fail,
// such as Bind and ProbeDrivers, before they use up a join token or save the settings.
type Node struct {
	Folder *node.Folder
	// Settings is the folder's settings plus the defaults, which are not saved.
	Settings node.Settings
	Ports    *node.Ports
	// Address is where other nodes reach this node.
	Address string
	// Drivers is set only for an agent.
	Drivers *agent.Drivers
	// Pages and Failed are set only for a server. Failed yields the error that stopped the server.
	Pages  *ui.UI
	Failed <-chan error

	httpNames []string
	log       *slog.Logger
	closers   []func() error
}

// Open locks a node's data folder. The given settings override the folder's saved settings, which override defaults.
func Open(dir, role string, given, defaults node.Settings, log *slog.Logger) (*Node, error) {
	interrupt.ExpectCleanup()
	folder, err := node.Open(dir, role)
	if err != nil {
		return nil, err
	}
	saved := node.Settings{}
	if folder.Member() {
		saved = folder.Settings
	}
	if given.Name != "" && saved.Name != "" && given.Name != saved.Name {
		return nil, errors.Join(usageerror.Errorf("%s belongs to the %s %s, whose certificate has that name; leave out --name, or pass an empty --data-dir",
			folder.Dir, role, saved.Name), folder.Close())
	}
	folder.Settings = merge(given, saved).Or(node.Settings{Name: defaults.Name})
	return &Node{Folder: folder, Settings: folder.Settings.Or(defaults), log: log.With(role, folder.Settings.Name), closers: []func() error{folder.Close}}, nil
}

// Bind listens on the node's ports, and sets Address. If the settings don't give that address, it guesses the local address from
// which this machine would reach the given servers.
func (n *Node) Bind(servers []string) (err error) {
	if n.Ports, err = node.Bind(n.Settings); err != nil {
		return err
	}
	ports := n.Ports // The closer needs its own copy, since a second call of Bind overwrites n.Ports.
	n.closers = append(n.closers, func() error { ports.Close(); return nil })
	if err := n.secureHTTP(); err != nil {
		return err
	}
	n.Folder.Local = node.Local(n.Ports.TLS)
	n.Address, err = n.Ports.Advertised(n.Settings.Advertise, sourceAddress(servers))
	return err
}

// sourceAddress returns the local address from which this machine would reach a server, or nil. It sends no packet.
func sourceAddress(servers []string) net.IP {
	for _, address := range servers {
		if conn, err := net.Dial("udp", address); err == nil {
			defer conn.Close()
			return conn.LocalAddr().(*net.UDPAddr).IP
		}
	}
	return nil
}

// ProbeDrivers finds out which drivers work on this host. If tied is true, sandboxes end with this process. No sandbox
// will see the node's folder or the folders in hide.
func (n *Node) ProbeDrivers(ctx context.Context, tied bool, hide ...string) error {
	all, err := drivers.All(driver.Config{Hide: append(hide, n.Folder.Dir), Tied: tied, Log: n.log},
		func(name string) string { return n.Folder.Path("drivers", name) })
	if err != nil {
		return err
	}
	n.Drivers, err = agent.Probe(ctx, all, n.Settings.Driver, n.Folder.Dir)
	return err
}

// SaveServer writes a server's settings and ports to its folder, even on a full disk. Call it before RunServer.
func (n *Node) SaveServer() error {
	server.MakeRoomToStart(n.Folder)
	return n.Folder.Save()
}

// RunServer starts the server, and returns once it is a voter in Raft.
func (n *Node) RunServer(ctx context.Context) error {
	q, err := parseQuantities(n.Settings)
	if err != nil {
		return err
	}
	s, err := server.Start(server.Config{
		Folder: n.Folder, Ports: n.Ports, Address: n.Address, Log: n.log, Release: install.Version(),
		CertificateLife: time.Duration(q.certificateTTL), Pages: n.newPages,
		Extend: service.Extend(service.Config{Site: n.Ports.Site, SiteDomain: n.Settings.SiteDomain, Version: install.Version(), Log: n.log}),
	})
	if err != nil {
		return err
	}
	n.closers, n.Failed = append(n.closers, s.Close), s.Failed()
	return s.Ready(ctx)
}

func (n *Node) newPages(conn grpc.ClientConnInterface, now func() time.Time) (_ server.Pages, err error) {
	n.Pages, err = ui.New(ui.Config{Conn: conn, Secret: n.Folder.Identity.SealKey, Names: n.httpNames, Now: now})
	return n.Pages, err
}

// RunAgent starts the agent, and returns once the host has a lease. A lenient agent runs a sandbox even if the host
// lacks the isolation or a limit that the sandbox's profile asks for.
func (n *Node) RunAgent(ctx context.Context, lenient bool) error {
	q, err := parseQuantities(n.Settings)
	if err != nil {
		return err
	}
	// LoadSettings has checked the ranges and the proxy's URL.
	private, _ := ParsePrivateRanges(n.Settings.AllowPrivate)
	proxy, _ := ParseProxy(n.Settings.Proxy)
	builtin, err := install.FindProgram(install.BuiltinProgram)
	if err != nil {
		n.log.Warn("this host can't run workers whose harness is builtin", "cause", err)
	}
	a, err := agent.Start(agent.Config{
		Folder: n.Folder, Ports: n.Ports, Address: n.Address, Log: n.log, Release: install.Version(), Drivers: n.Drivers, Builtin: builtin,
		Lenient: lenient, Private: private, Proxy: proxy, ProxyByName: proxy != nil && n.Settings.ProxyByName != nil && *n.Settings.ProxyByName,
		Plugins: foreman.Plugins, MinFreeDisk: int64(q.minFreeDisk),
		Reserve: &api.Resources{Cpus: q.reserveCPUs, Memory: int64(q.reserveMemory), Disk: int64(q.reserveDisk)},
	})
	if err != nil {
		return err
	}
	n.closers = append(n.closers, a.Close)
	return a.Ready(ctx)
}

// Close stops the node, and releases its ports and its folder.
func (n *Node) Close() error {
	var errs []error
	for _, closer := range slices.Backward(n.closers) {
		errs = append(errs, closer())
	}
	n.closers = nil
	return errors.Join(errs...)
}
