//go:build full

package e2e

import (
	"fmt"
	"net"
	"runtime"
	"testing"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"

	"holdco/internal/testenv/need"
)

// network is a sealed LAN: a bridge in its own namespace, with no uplink. Its addresses are from a range that is reserved for
// documentation, which policy treats as public.
type network struct {
	t        *testing.T
	switchNS netns.NsHandle
	bridge   netlink.Link
	machines int
}

func newNetwork(t *testing.T) *network {
	need.Root(t)
	n := &network{t: t, switchNS: newNamespace(t), bridge: &netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: "lan"}}}
	links := linksOf(t, n.switchNS)
	check(t, links.LinkAdd(n.bridge))
	check(t, links.LinkSetUp(n.bridge))
	return n
}

// machine adds a machine to the LAN. It has no route beyond the LAN.
func (n *network) machine() *machine {
	t := n.t
	n.machines++
	ns, name := newNamespace(t), fmt.Sprint("port", n.machines)
	outside, inside := linksOf(t, n.switchNS), linksOf(t, ns)
	port := &netlink.Veth{LinkAttrs: netlink.NewLinkAttrs(), PeerName: "eth0", PeerNamespace: netlink.NsFd(ns)}
	port.Name, port.MasterIndex = name, n.bridge.Attrs().Index
	check(t, outside.LinkAdd(port))
	check(t, outside.LinkSetUp(port))
	address := net.IPv4(203, 0, 113, byte(n.machines))
	for _, name := range []string{"lo", "eth0"} {
		link, err := inside.LinkByName(name)
		check(t, err)
		if name == "eth0" {
			check(t, inside.AddrAdd(link, &netlink.Addr{IPNet: &net.IPNet{IP: address, Mask: net.CIDRMask(24, 32)}}))
		}
		check(t, inside.LinkSetUp(link))
	}
	m := local(t)
	m.address = address.String()
	m.enter = func(f func()) { check(t, onOwnThread(func() error { return netns.Set(ns) }, f)) }
	return m
}

// withFile returns a copy of the machine whose programs see content in place of the existing file at path.
func (m *machine) withFile(path, content string) *machine {
	return m.withMount(path, write(m.t, "file", content))
}

// withMount returns a copy of the machine whose programs see source mounted at path.
func (m *machine) withMount(path, source string) *machine {
	other := m.with()
	other.prefix = append([]string{need.Tool(m.t, "unshare"), "--mount", "sh", "-c", `mount --bind "$1" "$2" && shift 2 && exec "$@"`,
		"sh", source, path}, m.prefix...)
	return other
}

// listen opens a port on the machine's address.
func (m *machine) listen(port int) net.Listener {
	var listener net.Listener
	var err error
	m.enter(func() { listener, err = net.Listen("tcp", net.JoinHostPort(m.address, fmt.Sprint(port))) })
	check(m.t, err)
	m.t.Cleanup(func() { listener.Close() })
	return listener
}

func newNamespace(t *testing.T) (ns netns.NsHandle) {
	check(t, onOwnThread(func() (err error) {
		ns, err = netns.New()
		return err
	}, func() {}))
	t.Cleanup(func() { ns.Close() })
	return ns
}

func linksOf(t *testing.T, ns netns.NsHandle) *netlink.Handle {
	handle, err := netlink.NewHandleAt(ns)
	check(t, err)
	t.Cleanup(handle.Close)
	return handle
}

// onOwnThread runs move, which changes the thread's network namespace, and then f. The thread is moved back.
func onOwnThread(move func() error, f func()) error {
	runtime.LockOSThread()
	home, err := netns.Get()
	if err != nil {
		runtime.UnlockOSThread()
		return err
	}
	defer home.Close()
	if err = move(); err == nil {
		f()
	}
	if err := netns.Set(home); err != nil {
		return err // the thread stays locked, and so ends with its goroutine
	}
	runtime.UnlockOSThread()
	return err
}
