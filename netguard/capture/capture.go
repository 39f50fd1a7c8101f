// Package capture redirects all of a sandbox's traffic to sockets that netguard serves. It runs on a host, in the process that
// sets up a sandbox, and works in that process's network namespace, which must have been made for that sandbox alone. The
// namespace has no uplink, so no packet can leave it: capture only decides which packets reach netguard.
package capture

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"holdco/internal/guestnet"
)

const (
	relayPort = 15001
	dnsPort   = 53
)

// Sockets is where a sandbox's traffic arrives.
type Sockets struct {
	// TCP gets every TCP connection, including those to port 53. SO_ORIGINAL_DST gives the address that each was meant for.
	TCP *net.TCPListener
	// DNS gets every datagram to port 53.
	DNS *net.UDPConn
	// Rejects gets a copy of every other packet.
	Rejects *Rejects
}

func (s *Sockets) Close() error { return errors.Join(s.TCP.Close(), s.DNS.Close(), s.Rejects.Close()) }

// requireEmpty fails if the namespace has any route, so that a mistaken caller can't rewrite the network of a real host.
func requireEmpty() error {
	routes, err := netlink.RouteList(nil, netlink.FAMILY_ALL)
	if err != nil {
		return fmt.Errorf("listing routes: %w", err)
	}
	if len(routes) > 0 {
		return errors.New("capture needs a new network namespace, and this one has routes")
	}
	return nil
}

// capture makes the named network interface the sandbox's gateway, and returns the sockets at which its traffic arrives.
func capture(name string) (*Sockets, error) {
	// Turn off IPv6, which netguard doesn't serve. The write fails only on a kernel that has no IPv6 to turn off.
	_ = os.WriteFile("/proc/sys/net/ipv6/conf/"+name+"/disable_ipv6", []byte("1"), 0)
	// Turn off ICMP rate limiting, or only the first few packets of a burst are refused, and the senders of the rest time out.
	_ = os.WriteFile("/proc/sys/net/ipv4/icmp_ratemask", []byte("0"), 0)
	if err := redirect(); err != nil {
		return nil, fmt.Errorf("installing the redirect: %w; the kernel needs nftables with NAT "+
			"(as root: modprobe -a nf_tables nft_chain_nat nft_redir nft_reject_ipv4)", err)
	}
	link, err := raiseGateway(name)
	if err != nil {
		return nil, err
	}
	tcp, err := listenTCP(netip.AddrPortFrom(guestnet.Gateway, relayPort))
	if err != nil {
		return nil, err
	}
	dns, err := net.ListenUDP("udp4", net.UDPAddrFromAddrPort(netip.AddrPortFrom(guestnet.Gateway, dnsPort)))
	if err != nil {
		tcp.Close()
		return nil, err
	}
	rejects, err := listenForRejects(link.Attrs().Index)
	if err != nil {
		tcp.Close()
		dns.Close()
		return nil, err
	}
	return &Sockets{TCP: tcp, DNS: dns, Rejects: rejects}, nil
}

// listenTCP turns off Multipath TCP, which Go enables by default, because it exposes more of the host's kernel to the guest.
func listenTCP(address netip.AddrPort) (*net.TCPListener, error) {
	var config net.ListenConfig
	config.SetMultipathTCP(false)
	listener, err := config.Listen(context.Background(), "tcp4", address.String())
	if err != nil {
		return nil, err
	}
	return listener.(*net.TCPListener), nil
}

func raiseGateway(name string) (netlink.Link, error) {
	link, err := netlink.LinkByName(name)
	if err == nil {
		err = netlink.AddrAdd(link, &netlink.Addr{IPNet: &net.IPNet{IP: guestnet.Gateway.AsSlice(), Mask: net.CIDRMask(guestnet.Guest.Bits(), 32)}})
	}
	if err == nil {
		err = netlink.LinkSetUp(link)
	}
	if err != nil {
		return nil, fmt.Errorf("bringing up %s: %w", name, err)
	}
	return link, nil
}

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
