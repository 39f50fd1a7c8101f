// Package guestnet defines the addresses of a sandbox's network, for both the host and the guest. Every sandbox has its own
// network and all use the same addresses, so an address never identifies a sandbox.
package guestnet

import "net/netip"

var (
	// Guest is the sandbox's own address, on the link that it shares with Gateway.
	Guest = netip.MustParsePrefix("100.127.0.2/30")
	// Gateway is the sandbox's default route and its resolver.
	Gateway = netip.MustParseAddr("100.127.0.1")
	// Services holds the addresses that netguard invents for routed names.
	Services = netip.MustParsePrefix("100.127.128.0/17")
)
