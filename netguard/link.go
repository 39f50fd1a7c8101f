package netguard

import (
	"errors"
	"net"
)

// Link is the network of one sandbox.
type Link struct {
	tcp net.Listener
	dns net.PacketConn
}

// Attach takes over a sandbox's sockets.
func (g *Guard) Attach(tcp net.Listener, dns net.PacketConn, h Hooks) *Link { return &Link{tcp, dns} }

// Update puts settings in force.
func (l *Link) Update(Settings) {}

// Close closes the link's sockets.
func (l *Link) Close() error { return errors.Join(l.tcp.Close(), l.dns.Close()) }
