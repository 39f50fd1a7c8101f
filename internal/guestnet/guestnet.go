// Package guestnet fixes the addresses of a sandbox's network. Every sandbox has a network of its
// own, so all use the same ones; an address never tells sandboxes apart.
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
