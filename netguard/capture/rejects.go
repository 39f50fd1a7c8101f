package capture

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"

	"golang.org/x/net/bpf"
	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"

	"holdco/internal/guestnet"
	"holdco/internal/sockfilter"
)

const (
	snapLength = 256 // how many bytes of each packet are read
	// packetsPerSecond limits how fast rejected packets are read. The kernel discards the excess, and counts it.
	packetsPerSecond = 2000
)

// Rejects is a packet socket that gets a copy of each packet that netguard doesn't serve: everything but DNS and TCP over IPv4.
// Closing it ends Serve.
type Rejects struct{ *os.File }

// Abandon is a faster Close. Closing the last descriptor of a packet socket blocks for several kernel ticks. So Abandon sends the
// descriptor into a Unix socket, along with that socket's own receiving end, and closes both ends. The kernel garbage-collects the
// resulting cycle later, in the background.
func (r *Rejects) Abandon() {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		defer unix.Close(ends[0]) // This is closed last, since it starts the kernel's garbage collection.
		defer unix.Close(ends[1])
		_ = unix.Sendmsg(ends[0], []byte{0}, unix.UnixRights(int(r.Fd()), ends[1]), nil, 0) // if this fails, Close only takes longer
	}
	r.Close()
}

// rejectedOnly is a socket filter for the packets that the nftables chain "admit" rejects (rules.go). It runs in the kernel, so
// that allowed traffic is not copied.
var rejectedOnly = []bpf.Instruction{
	bpf.LoadExtension{Num: bpf.ExtProto},
	bpf.JumpIf{Val: unix.ETH_P_IPV6, SkipTrue: 9},
	bpf.JumpIf{Val: unix.ETH_P_IP, SkipFalse: 9},
	bpf.LoadAbsolute{Off: 6, Size: 2},
	bpf.JumpIf{Cond: bpf.JumpBitsSet, Val: 0x1fff, SkipTrue: 7}, // a fragment other than the first
	bpf.LoadAbsolute{Off: 9, Size: 1},
	bpf.JumpIf{Val: unix.IPPROTO_TCP, SkipTrue: 5},
	bpf.JumpIf{Val: unix.IPPROTO_UDP, SkipFalse: 3},
	bpf.LoadMemShift{Off: 0},
	bpf.LoadIndirect{Off: 2, Size: 2},
	bpf.JumpIf{Val: dnsPort, SkipTrue: 1},
	bpf.RetConstant{Val: snapLength},
	bpf.RetConstant{Val: 0},
}

func listenForRejects(linkIndex int) (*Rejects, error) {
	filter, err := sockfilter.Assemble(rejectedOnly)
	if err != nil {
		return nil, err
	}
	// With protocol 0 the socket receives nothing until it is bound, and by then its filter is attached.
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("making a packet socket: %w; the kernel needs its af_packet module, and a service's unit must allow AF_PACKET", err)
	}
	everything := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ALL))
	if err := errors.Join(
		unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}),
		unix.SetsockoptInt(fd, unix.SOL_PACKET, unix.PACKET_IGNORE_OUTGOING, 1),
		unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: everything, Ifindex: linkIndex}),
	); err != nil {
		unix.Close(fd)
		return nil, fmt.Errorf("setting up the packet socket: %w", err)
	}
	return &Rejects{os.NewFile(uintptr(fd), "rejects")}, nil
}

// Observer is notified of rejected packets. netguard.Link implements it.
type Observer interface {
	// Rejected is called for each packet. The port is 0 for a protocol that has none.
	Rejected(protocol string, to netip.AddrPort)
	// Missed is called with the number of packets that came too fast to be read.
	Missed(packets int)
}

// Serve reports each rejected packet to w until Close. It also answers IPv6 packets with an ICMP error, so that their senders
// fail at once; the kernel doesn't, because IPv6 is off in this namespace.
func (r *Rejects) Serve(w Observer) {
	raw, err := r.SyscallConn()
	pace, buffer := rate.NewLimiter(packetsPerSecond, packetsPerSecond), make([]byte, snapLength)
	for err == nil {
		var p packet
		var missed uint32
		err = raw.Read(func(fd uintptr) bool {
			n, from, err := unix.Recvfrom(int(fd), buffer, 0)
			if err != nil { // On EAGAIN, wait for a packet. Other errors only report a change in the interface's state.
				return !errors.Is(err, unix.EAGAIN)
			}
			if p = readPacket(buffer[:n]); p.refusal != nil {
				_ = unix.Sendto(int(fd), p.refusal, 0, from) // If the refusal is lost, the sender tries again.
			}
			if stats, err := unix.GetsockoptTpacketStats(int(fd), unix.SOL_PACKET, unix.PACKET_STATISTICS); err == nil {
				missed = stats.Drops
			}
			return true
		})
		if p.to.IsValid() {
			w.Rejected(p.protocol, p.to)
		}
		if missed > 0 {
			w.Missed(int(missed))
		}
		_ = pace.Wait(context.Background()) // can't fail without a deadline
	}
}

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
	// Ignore "unreachable" errors sent to the gateway. A guest's kernel sends one if a DNS answer comes after its socket has closed.
	if protocol == unix.IPPROTO_ICMP && to == guestnet.Gateway && len(body) > 0 && ipv4.ICMPType(body[0]) == ipv4.ICMPTypeDestinationUnreachable {
		return packet{}
	}
	return describe(protocol, to, body)
}

func readIPv6(b []byte) packet {
	protocol, to, body := b[6], netip.AddrFrom16([16]byte(b[24:])), b[ipv6.HeaderLen:]
	// Ignore the multicast reports and router solicitations that every kernel sends by itself.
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
