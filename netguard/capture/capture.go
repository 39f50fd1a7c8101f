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

	"holdco/internal/guestnet"
)

const (
	relayPort = 15001
	dnsPort   = 53
)

// Sockets is where a sandbox's traffic arrives.
type Sockets struct {
	// TCP gets every connection, those to port 53 too. SO_ORIGINAL_DST says where each was going.
	TCP *net.TCPListener
	// DNS gets every datagram to port 53.
	DNS *net.UDPConn
	// Rejects gets a copy of everything else.
	Rejects *Rejects
}

// Close closes all the sockets.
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

// capture makes the named link the sandbox's gateway.
func capture(name string) (*Sockets, error) {
	// If this fails, the kernel has no IPv6; and nothing here listens on IPv6 anyway.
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
