//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"holdco/agent"
	"holdco/agent/driver"
	"holdco/agent/driver/firecracker"
	"holdco/agent/driver/gvisor"
	"holdco/agent/driver/namespace"
	"holdco/agent/driver/qemu"
	"holdco/api"
	"holdco/internal/node"
	"holdco/internal/usageerror"
	"holdco/office/host/foreman"
	"holdco/office/service"
	"holdco/server"
	"holdco/ui"
)

// The programs that go into sandboxes.
const (
	guestProgram   = "holdco-guest"
	builtinProgram = "holdco-builtin"
)

// localNode is a server or an agent in this process. Whatever can be refused, such as its ports and
// its drivers, is tried before a token is spent or a flag is remembered.
type localNode struct {
	folder *node.Folder
	// settings has the defaults too, which the folder doesn't remember.
	settings node.Settings
	ports    *node.Ports
	address  string
	log      *slog.Logger
	drivers  *agent.Drivers
	closers  []func() error
	// For a server.
	httpNames []string
	pages     *ui.UI
	failed    <-chan error
}

// openNode locks a node's folder, and settles its settings.
func openNode(dir, role string, given, defaults node.Settings, log *slog.Logger) (*localNode, error) {
	hasCleanUp.Store(true)
	folder, err := node.Open(dir, role)
	if err != nil {
		return nil, err
	}
	remembered := node.Settings{}
	if folder.Member() {
		remembered = folder.Settings
	}
	if given.Name != "" && remembered.Name != "" && given.Name != remembered.Name {
		return nil, errors.Join(usageerror.Errorf("%s belongs to the %s %s, whose certificate has that name; leave out --name, or pass an empty --data-dir",
			folder.Dir, role, remembered.Name), folder.Close())
	}
	folder.Settings = merge(given, remembered).Or(node.Settings{Name: defaults.Name})
	return &localNode{folder: folder, settings: folder.Settings.Or(defaults), log: log.With(role, folder.Settings.Name), closers: []func() error{folder.Close}}, nil
}

// bind takes the node's ports. servers helps to guess the address at which others reach it.
func (n *localNode) bind(servers []string) (err error) {
	if n.ports, err = node.Bind(n.settings); err != nil {
		return err
	}
	ports := n.ports // a later bind that fails leaves none
	n.closers = append(n.closers, func() error { ports.Close(); return nil })
	if err := n.secureHTTP(); err != nil {
		return err
	}
	n.folder.Local = node.Local(n.ports.TLS)
	n.address, err = n.ports.Advertised(n.settings.Advertise, addressToward(servers))
	return err
}

// addressToward is the address from which this machine would reach a server, or nil. It sends nothing.
func addressToward(servers []string) net.IP {
	for _, address := range servers {
		if conn, err := net.Dial("udp", address); err == nil {
			defer conn.Close()
			return conn.LocalAddr().(*net.UDPAddr).IP
		}
	}
	return nil
}

// probe finds out which drivers work here. hide names folders that no sandbox may see.
func (n *localNode) probe(ctx context.Context, tied bool, hide ...string) error {
	guest, err := findProgram(guestProgram)
	if err != nil {
		return err
	}
	config := func(name string) driver.Config {
		return driver.Config{Guest: guest, Dir: n.folder.Path("drivers", name), Hide: append(hide, n.folder.Dir), Tied: tied, Log: n.log}
	}
	n.drivers, err = agent.Probe(ctx, allDrivers(config), n.settings.Driver, n.folder.Dir)
	return err
}

// allDrivers lists the drivers, the better of two with the same boundary first.
func allDrivers(config func(name string) driver.Config) []driver.Driver {
	return []driver.Driver{
		firecracker.New(config("firecracker")), qemu.New(config("qemu")), gvisor.New(config("gvisor")), namespace.New(config("namespace")),
	}
}

// findProgram looks for another of Holdco's programs.
func findProgram(name string) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	for _, candidate := range []string{filepath.Join(filepath.Dir(self), name), name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return filepath.Abs(path)
		}
	}
	return "", fmt.Errorf("%s is neither beside %s nor on PATH; `make build` writes all three programs, and they go in one folder", name, self)
}

// saveServer writes a server's settings and ports to its folder, also on a full disk. It comes before runServer.
func (n *localNode) saveServer() error {
	server.MakeRoomToStart(n.folder)
	return n.folder.Save()
}

// runServer returns once the server has its vote.
func (n *localNode) runServer(ctx context.Context) error {
	q, err := quantitiesOf(n.settings)
	if err != nil {
		return err
	}
	s, err := server.Start(server.Config{Folder: n.folder, Ports: n.ports, Address: n.address, Log: n.log, Release: version(), CertificateLife: time.Duration(q.certificateTTL),
		Pages: n.servePages, Extend: service.Extend(service.Config{Site: n.ports.Site, SiteDomain: n.settings.SiteDomain, Version: version(), Log: n.log})})
	if err != nil {
		return err
	}
	n.closers, n.failed = append(n.closers, s.Close), s.Failed()
	return s.Ready(ctx)
}

// runAgent returns once the host has a lease.
func (n *localNode) runAgent(ctx context.Context, lenient bool) error {
	q, err := quantitiesOf(n.settings)
	if err != nil {
		return err
	}
	private, _ := privateRanges(n.settings) // both were checked when they were given
	proxy, _ := proxyURL(n.settings)
	builtin, err := findProgram(builtinProgram)
	if err != nil {
		n.log.Warn("this host can't run workers whose harness is builtin", "cause", err)
	}
	a, err := agent.Start(agent.Config{Folder: n.folder, Ports: n.ports, Address: n.address, Log: n.log, Release: version(), Drivers: n.drivers, Builtin: builtin,
		Lenient: lenient, Private: private, Proxy: proxy, ProxyByName: proxy != nil && n.settings.ProxyByName != nil && *n.settings.ProxyByName,
		Plugins: foreman.Plugins, MinFreeDisk: int64(q.minFreeDisk),
		Reserve: &api.Resources{Cpus: q.reserveCPUs, Memory: int64(q.reserveMemory), Disk: int64(q.reserveDisk)}})
	if err != nil {
		return err
	}
	n.closers = append(n.closers, a.Close)
	return a.Ready(ctx)
}

// close stops the node, and lets go of its ports and its folder.
func (n *localNode) close() error {
	var errs []error
	for _, closer := range slices.Backward(n.closers) {
		errs = append(errs, closer())
	}
	n.closers = nil
	return errors.Join(errs...)
}
