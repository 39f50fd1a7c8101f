package capture

import (
	"fmt"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"holdco/internal/guestnet"
)

const (
	// TapName is the device that Tap makes.
	TapName = "tap0"

	outerName = "sandbox0"
	innerName = "eth0"
)

// Veth adds a veth interface, with an address and a route, to the network namespace of process pid, and captures its traffic.
func Veth(pid int) (*Sockets, error) {
	if err := requireEmpty(); err != nil {
		return nil, err
	}
	inner, err := netns.GetFromPid(pid)
	if err != nil {
		return nil, fmt.Errorf("opening the sandbox's network namespace: %w", err)
	}
	defer inner.Close()
	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.HardwareAddr = outerName, guestnet.GatewayMAC
	pair := netlink.NewVeth(attrs)
	pair.PeerName, pair.PeerNamespace = innerName, netlink.NsFd(inner)
	if err := netlink.LinkAdd(pair); err != nil {
		return nil, fmt.Errorf("making a veth pair: %w; the kernel needs its veth module (as root: modprobe veth)", err)
	}
	sockets, err := capture(outerName)
	if err != nil {
		return nil, err
	}
	if err := configureInner(inner); err != nil {
		sockets.Close()
		return nil, err
	}
	return sockets, nil
}

func configureInner(ns netns.NsHandle) error {
	h, err := netlink.NewHandleAt(ns, unix.NETLINK_ROUTE)
	if err != nil {
		return fmt.Errorf("entering the sandbox's network namespace: %w", err)
	}
	defer h.Close()
	return guestnet.Configure(h, innerName)
}

// Tap makes the device TapName for a VM, and captures its traffic. The given user can open the device without any capability.
func Tap(uid, gid int) (*Sockets, error) {
	if err := requireEmpty(); err != nil {
		return nil, err
	}
	attrs := netlink.NewLinkAttrs()
	attrs.Name = TapName
	tap := &netlink.Tuntap{
		LinkAttrs: attrs, Mode: netlink.TUNTAP_MODE_TAP, Flags: netlink.TUNTAP_NO_PI | netlink.TUNTAP_VNET_HDR,
		Owner: uint32(uid), Group: uint32(gid),
	}
	if err := netlink.LinkAdd(tap); err != nil {
		return nil, fmt.Errorf("making a tap: %w; this user must be able to open /dev/net/tun "+
			"(as root: modprobe tun && chmod 666 /dev/net/tun)", err)
	}
	for _, queue := range tap.Fds {
		queue.Close()
	}
	if err := netlink.LinkSetHardwareAddr(tap, guestnet.GatewayMAC); err != nil {
		return nil, fmt.Errorf("setting the tap's address: %w", err)
	}
	return capture(TapName)
}
