package capture

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"syscall"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"

	"holdco/internal/sockfilter"
)

const (
	snapLength = 256 // bytes read of a packet
	// A flood is read no faster than this. The kernel discards the rest, and counts it.
	packetsPerSecond = 2000
)

// Rejects is a packet socket that gets a copy of each packet that netguard doesn't serve: everything but DNS and TCP over IPv4.
type Rejects struct{ file *os.File }

// OpenRejects takes ownership of such a socket, for example after another process has passed it over.
func OpenRejects(file *os.File) *Rejects { return &Rejects{file} }

// SyscallConn implements syscall.Conn.
func (r *Rejects) SyscallConn() (syscall.RawConn, error) { return r.file.SyscallConn() }

// Close closes the socket, which ends Serve.
func (r *Rejects) Close() error { return r.file.Close() }

// Abandon is a faster Close. Closing the last descriptor of a packet socket blocks for several kernel ticks. Abandon avoids that
// by sending the descriptor in a message to a Unix socket that only the same message refers to, which the kernel garbage-collects
// later.
func (r *Rejects) Abandon() {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		defer unix.Close(ends[0]) // closed last, because this starts the garbage collection
		defer unix.Close(ends[1])
		_ = unix.Sendmsg(ends[0], []byte{0}, unix.UnixRights(int(r.file.Fd()), ends[1]), nil, 0) // if this fails, Close only takes longer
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
	bpf.JumpIf{Cond: bpf.JumpBitsSet, Val: 0x1fff, SkipTrue: 7}, // a later fragment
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
	return OpenRejects(os.NewFile(uintptr(fd), "rejects")), nil
}

// Witness is told of rejected packets. netguard.Link implements it.
type Witness interface {
	// Rejected takes one packet. The port is 0 for a protocol that has none.
	Rejected(protocol string, to netip.AddrPort)
	// Missed takes the number of packets that came too fast to be read.
	Missed(packets int)
}

// Serve reports each rejected packet to w until Close. It also answers IPv6 packets with an ICMP error, so that their senders
// fail at once; the kernel doesn't, because IPv6 is off in this namespace.
func (r *Rejects) Serve(w Witness) {
	raw, err := r.file.SyscallConn()
	pace, buffer := rate.NewLimiter(packetsPerSecond, packetsPerSecond), make([]byte, snapLength)
	for err == nil {
		var p packet
		var missed uint32
		err = raw.Read(func(fd uintptr) bool {
			n, from, err := unix.Recvfrom(int(fd), buffer, 0)
			if err != nil { // An error other than EAGAIN reports a change of the link, and is returned only once.
				return !errors.Is(err, unix.EAGAIN)
			}
			if p = readPacket(buffer[:n]); p.refusal != nil {
				_ = unix.Sendto(int(fd), p.refusal, 0, from) // if it is lost, the sender tries again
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
