package capture

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// build makes a packet whose body starts with the given 16-bit words.
func build(protocol byte, to string, words ...uint16) (b []byte) {
	if addr := netip.MustParseAddr(to); addr.Is4() {
		b = slices.Concat([]byte{0x45, 0, 0, 0, 0, 0, 0, 0, 64, protocol, 0, 0, 100, 127, 0, 2}, addr.AsSlice())
	} else {
		b = slices.Concat([]byte{0x60, 0, 0, 0, 0, 0, protocol, 64}, netip.MustParseAddr("fe80::2").AsSlice(), addr.AsSlice())
	}
	for _, word := range words {
		b = binary.BigEndian.AppendUint16(b, word)
	}
	return b
}

// classify runs the socket filter on a packet. If the packet passes, classify returns readPacket's result as text.
func classify(t *testing.T, b []byte) string {
	program := slices.Clone(rejectedOnly)
	program[0] = bpf.LoadConstant{Val: map[byte]uint32{4: unix.ETH_P_IP, 6: unix.ETH_P_IPV6, 0: unix.ETH_P_ARP}[b[0]>>4]}
	vm, err := bpf.NewVM(program)
	if err != nil {
		t.Fatal(err)
	}
	if n, err := vm.Run(b); err != nil || n == 0 {
		return "filtered"
	}
	p := readPacket(b)
	if !p.to.IsValid() {
		return "ignored"
	}
	return fmt.Sprint(p.protocol, " ", p.to, " ", p.refusal != nil)
}

func TestOnlyAttemptsThatNetguardMissesAreHeard(t *testing.T) {
	fragment := build(unix.IPPROTO_UDP, "192.0.2.1", 1, 443)
	fragment[7] = 1
	for _, c := range []struct {
		packet []byte
		want   string
	}{
		{build(unix.IPPROTO_TCP, "192.0.2.1", 1, 443), "filtered"},
		{build(unix.IPPROTO_UDP, "192.0.2.1", 1, 53), "filtered"},
		{fragment, "filtered"},
		{make([]byte, 28), "filtered"},
		{build(unix.IPPROTO_UDP, "192.0.2.1", 53, 443), "udp 192.0.2.1:443 false"},
		{build(unix.IPPROTO_ICMP, "192.0.2.1", 8<<8, 7), "icmp 192.0.2.1:0 false"},
		{build(unix.IPPROTO_GRE, "192.0.2.1"), "ip-47 192.0.2.1:0 false"},
		{build(unix.IPPROTO_ICMP, "100.127.0.1", 3<<8), "ignored"},
		{build(unix.IPPROTO_TCP, "2001:db8::1", 1, 443), "tcp [2001:db8::1]:443 true"},
		{build(unix.IPPROTO_UDP, "ff02::fb", 1, 5353), "udp [ff02::fb]:5353 false"},
		{build(unix.IPPROTO_ICMPV6, "2001:db8::1", 1<<8), "icmp [2001:db8::1]:0 false"},
		{build(unix.IPPROTO_ICMPV6, "ff02::2", 133<<8), "ignored"},
	} {
		if got := classify(t, c.packet); got != c.want {
			t.Errorf("%x: got %s, want %s", c.packet, got, c.want)
		}
	}
}

// FuzzPacket checks that a refusal is small, and never provokes another refusal.
func FuzzPacket(f *testing.F) {
	f.Add(build(unix.IPPROTO_TCP, "2001:db8::1", 1, 443))
	f.Add(build(unix.IPPROTO_UDP, "192.0.2.1", 1, 443))
	f.Fuzz(func(t *testing.T, b []byte) {
		if refusal := readPacket(b[:min(len(b), snapLength)]).refusal; len(refusal) > 1280 || readPacket(refusal).refusal != nil {
			t.Errorf("the refusal is %x", refusal)
		}
	})
}
