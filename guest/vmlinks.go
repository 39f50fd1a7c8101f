package guest

import (
	"fmt"
	"net"
	"os"

	"github.com/mdlayher/vsock"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"holdco/internal/channel"
	"holdco/internal/guestnet"
)

// raiseNetwork gives a VM's one card its address and route.
func raiseNetwork() error {
	const card = "eth0"
	// Netguard speaks IPv4 alone. This fails only in a kernel without IPv6.
	_ = os.WriteFile("/proc/sys/net/ipv6/conf/"+card+"/disable_ipv6", []byte("1"), 0)
	h, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer h.Close()
	var link netlink.Link
	for _, name := range []string{"lo", card} {
		if link, err = h.LinkByName(name); err == nil {
			err = h.LinkSetUp(link)
		}
		if err != nil {
			return fmt.Errorf("bringing up %s: %w", name, err)
		}
	}
	address := &net.IPNet{IP: guestnet.Guest.Addr().AsSlice(), Mask: net.CIDRMask(guestnet.Guest.Bits(), 32)}
	if err := h.AddrAdd(link, &netlink.Addr{IPNet: address}); err != nil {
		return fmt.Errorf("giving %s its address: %w", card, err)
	}
	if err := h.RouteAdd(&netlink.Route{LinkIndex: link.Attrs().Index, Gw: guestnet.Gateway.AsSlice()}); err != nil {
		return fmt.Errorf("adding the default route: %w", err)
	}
	return nil
}

func listenVsock() (net.Listener, error) {
	l, err := vsock.ListenContextID(unix.VMADDR_CID_ANY, channel.VsockPort, nil)
	if err != nil {
		return nil, fmt.Errorf("listening on vsock: %w", err)
	}
	return hostOnly{l}, nil
}

// hostOnly drops connections from inside the VM, by which a command could pose as the host.
type hostOnly struct{ net.Listener }

func (l hostOnly) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if peer, ok := conn.RemoteAddr().(*vsock.Addr); ok && peer.ContextID == vsock.Host {
			return conn, nil
		}
		conn.Close()
	}
}
