// Package guestnet defines the addresses of a sandbox's network, for both the host and the guest. Every sandbox has its own
// network and all use the same addresses, so an address never identifies a sandbox.
package guestnet

import (
	"fmt"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

var (
	// Guest is the sandbox's own address, on the link that it shares with Gateway.
	Guest = netip.MustParsePrefix("100.127.0.2/30")
	// Gateway is the sandbox's default route and its resolver.
	Gateway = netip.MustParseAddr("100.127.0.1")
	// Services is the range of the made-up addresses that netguard's DNS gives out, as for a service in another sandbox.
	Services = netip.MustParsePrefix("100.127.128.0/17")
)

// GatewayMAC is the same for every sandbox, so that the ARP cache of a VM restored from a snapshot stays correct.
var GatewayMAC = net.HardwareAddr{0x06, 0x00, 0x64, 0x7f, 0x00, 0x01}

var (
	guest6   = netip.MustParsePrefix("fe80::2/64")
	gateway6 = netip.MustParseAddr("fe80::1")
)

// Configure brings up a sandbox's loopback and its network card, and gives the card its addresses and routes.
func Configure(h *netlink.Handle, card string) error {
	var link netlink.Link
	for _, name := range []string{"lo", card} {
		var err error
		if link, err = h.LinkByName(name); err == nil {
			err = h.LinkSetUp(link)
		}
		if err != nil {
			return fmt.Errorf("bringing up %s: %w", name, err)
		}
	}
	if err := h.AddrAdd(link, &netlink.Addr{IPNet: ipNet(Guest)}); err != nil {
		return fmt.Errorf("giving %s its address: %w", card, err)
	}
	index := link.Attrs().Index
	if err := h.RouteAdd(&netlink.Route{LinkIndex: index, Gw: Gateway.AsSlice()}); err != nil {
		return fmt.Errorf("adding the default route: %w", err)
	}
	// Sandboxes can't use IPv6. They get an IPv6 route only so that their attempts reach the host, which refuses and records them.
	// Errors are ignored: they mean that the kernel has no IPv6, and so refuses such attempts itself.
	gateway := &netlink.Neigh{LinkIndex: index, State: netlink.NUD_PERMANENT, IP: gateway6.AsSlice(), HardwareAddr: GatewayMAC}
	if h.AddrAdd(link, &netlink.Addr{IPNet: ipNet(guest6), Flags: unix.IFA_F_NODAD}) == nil && h.NeighAdd(gateway) == nil {
		_ = h.RouteAdd(&netlink.Route{LinkIndex: index, Gw: gateway6.AsSlice()})
	}
	return nil
}

func ipNet(p netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: p.Addr().AsSlice(), Mask: net.CIDRMask(p.Bits(), p.Addr().BitLen())}
}
