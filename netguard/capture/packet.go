package capture

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"

	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
	"golang.org/x/sys/unix"

	"holdco/internal/guestnet"
)

const icmp6PortUnreachable = 4

var protocolNames = map[byte]string{unix.IPPROTO_TCP: "tcp", unix.IPPROTO_UDP: "udp", unix.IPPROTO_ICMP: "icmp", unix.IPPROTO_ICMPV6: "icmp"}

// packet describes a rejected packet. It is zero for routine traffic that is not an attempt to reach anything.
type packet struct {
	protocol string
	to       netip.AddrPort
	refusal  []byte // an ICMP error to send back, where the kernel sends none
}

// readPacket parses the start of an IP packet. The guest chose every byte of it.
func readPacket(b []byte) packet {
	switch {
	case len(b) >= ipv4.HeaderLen && b[0]>>4 == ipv4.Version:
		return readIPv4(b)
	case len(b) >= ipv6.HeaderLen && b[0]>>4 == ipv6.Version:
		return readIPv6(b)
	}
	return packet{}
}

func readIPv4(b []byte) packet {
	protocol, to, body := b[9], netip.AddrFrom4([4]byte(b[16:])), b[min(int(b[0]&0xf)*4, len(b)):]
	// A guest's kernel sends this when a DNS answer arrives after the program that asked has closed its socket.
	if protocol == unix.IPPROTO_ICMP && to == guestnet.Gateway && len(body) > 0 && ipv4.ICMPType(body[0]) == ipv4.ICMPTypeDestinationUnreachable {
		return packet{}
	}
	return describe(protocol, to, body)
}

func readIPv6(b []byte) packet {
	protocol, to, body := b[6], netip.AddrFrom16([16]byte(b[24:])), b[ipv6.HeaderLen:]
	// These are the multicast reports and router solicitations that every kernel sends.
	if to.IsLinkLocalMulticast() && (protocol == unix.IPPROTO_ICMPV6 || protocol == unix.IPPROTO_HOPOPTS) {
		return packet{}
	}
	p := describe(protocol, to, body)
	isError := protocol == unix.IPPROTO_ICMPV6 && len(body) > 0 && ipv6.ICMPType(body[0]) < ipv6.ICMPTypeEchoRequest
	if !to.IsMulticast() && !isError {
		p.refusal = refuseIPv6(b)
	}
	return p
}

func describe(protocol byte, to netip.Addr, body []byte) packet {
	var port uint16
	if (protocol == unix.IPPROTO_TCP || protocol == unix.IPPROTO_UDP) && len(body) >= 4 {
		port = binary.BigEndian.Uint16(body[2:])
	}
	return packet{protocol: cmp.Or(protocolNames[protocol], fmt.Sprint("ip-", protocol)), to: netip.AddrPortFrom(to, port)}
}

// refuseIPv6 returns the ICMPv6 "port unreachable" packet that b's destination would send.
func refuseIPv6(b []byte) []byte {
	const hopLimit = 64
	from, to := b[24:40], b[8:24]
	message := icmp.Message{Type: ipv6.ICMPTypeDestinationUnreachable, Code: icmp6PortUnreachable, Body: &icmp.DstUnreach{Data: b}}
	body, err := message.Marshal(icmp.IPv6PseudoHeader(from, to))
	if err != nil {
		return nil
	}
	header := []byte{ipv6.Version << 4, 0, 0, 0, byte(len(body) >> 8), byte(len(body)), unix.IPPROTO_ICMPV6, hopLimit}
	return slices.Concat(header, from, to, body)
}
