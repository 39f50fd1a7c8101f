package policy

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"

	"holdco/internal/yamlfile"
)

// CanonicalHost returns the canonical form of a name or an address. A name is in lower-case ASCII with no final dot. An address
// is as netip prints it, and an IPv4 address that is embedded in IPv6 is unwrapped.
func CanonicalHost(host string) (string, error) {
	name, addr, err := parseHost(host)
	if addr.IsValid() {
		return addr.String(), nil
	}
	return name, err
}

// parseHost returns either a name or an address.
func parseHost(host string) (name string, addr netip.Addr, err error) {
	const maxName, maxSpelling = 253, 1024
	bad := func(why string) (string, netip.Addr, error) {
		return "", netip.Addr{}, fmt.Errorf("%s is not a host name or an address: %s", yamlfile.Quote(host), why)
	}
	if len(host) > maxSpelling {
		return bad("it is too long")
	}
	if strings.Contains(host, ":") {
		if addr, err = netip.ParseAddr(unbracket(host)); err != nil {
			return bad(`only an IPv6 address may contain ":"`)
		}
		return "", CanonicalAddr(addr), nil
	}
	name = host
	if strings.ContainsFunc(name, func(r rune) bool { return r >= utf8.RuneSelf }) {
		if name, err = idna.Lookup.ToASCII(name); err != nil || !utf8.ValidString(host) {
			return bad("it is not a valid international name")
		}
	}
	name = strings.TrimSuffix(strings.ToLower(name), ".")
	if len(name) > maxName || !isName(name) {
		return bad(`use up to 253 letters, digits, "-" and "_", in parts of up to 63 joined by dots`)
	}
	if !endsInNumber(name) {
		return name, netip.Addr{}, nil
	}
	if addr, err = parseLooseIPv4(name); err != nil {
		return bad(err.Error())
	}
	return "", addr, nil
}

func isName(text string) bool {
	for label := range strings.SplitSeq(text, ".") {
		if label == "" || len(label) > 63 || !consistsOf(label, "abcdefghijklmnopqrstuvwxyz0123456789_-") {
			return false
		}
	}
	return true
}

// endsInNumber reports whether resolvers and browsers would take a name for an address.
func endsInNumber(name string) bool {
	last := name[strings.LastIndexByte(name, '.')+1:]
	if digits, hex := strings.CutPrefix(last, "0x"); hex {
		return consistsOf(digits, "0123456789abcdef")
	}
	return last != "" && consistsOf(last, "0123456789")
}

func consistsOf(text, letters string) bool { return strings.TrimLeft(text, letters) == "" }

func unbracket(s string) string {
	if strings.HasPrefix(s, "[") && strings.HasSuffix(s, "]") {
		return s[1 : len(s)-1]
	}
	return s
}

// parseLooseIPv4 accepts every form that inet_aton does, such as 127.1, 0x7f.0.0.1, 0177.0.0.1 and 2130706433.
func parseLooseIPv4(s string) (netip.Addr, error) {
	parts := strings.Split(s, ".")
	errBad := errors.New("it ends in a number, but is no IPv4 address")
	if len(parts) > 4 || strings.ContainsAny(s, "_o") {
		return netip.Addr{}, errBad
	}
	var value uint64
	for i, part := range parts {
		bits := 8
		if i == len(parts)-1 {
			bits = 32 - 8*i
		}
		n, err := strconv.ParseUint(part, 0, bits)
		if err != nil || strings.HasPrefix(part, "0b") {
			return netip.Addr{}, errBad
		}
		value = value<<bits | n
	}
	return netip.AddrFrom4([4]byte{byte(value >> 24), byte(value >> 16), byte(value >> 8), byte(value)}), nil
}

// ipv4InIPv6 lists the IPv6 ranges that embed an IPv4 address, each with the offset of that address.
var ipv4InIPv6 = []struct {
	netip.Prefix
	at int
}{
	{netip.MustParsePrefix("::ffff:0:0/96"), 12},
	{netip.MustParsePrefix("64:ff9b::/96"), 12}, // NAT64
	{netip.MustParsePrefix("2002::/16"), 2},     // 6to4
}

// CanonicalAddr is CanonicalHost for an address.
func CanonicalAddr(addr netip.Addr) netip.Addr {
	addr = addr.WithZone("")
	for _, c := range ipv4InIPv6 {
		if c.Contains(addr) {
			return netip.AddrFrom4([4]byte(addr.AsSlice()[c.at:]))
		}
	}
	return addr
}

// closedRanges are the "closed" addresses, which are denied before any rule is tried unless the operator lists them
// (WithPrivate). The documentation ranges are left out on purpose: they lead nowhere, and isolated test networks put their
// stand-in servers there.
var closedRanges = []struct {
	netip.Prefix
	what string
}{
	{netip.MustParsePrefix("0.0.0.0/8"), "an address of this host"},
	{netip.MustParsePrefix("10.0.0.0/8"), private},
	{netip.MustParsePrefix("100.64.0.0/10"), private},
	{netip.MustParsePrefix("127.0.0.0/8"), loopback},
	{netip.MustParsePrefix("168.63.129.16/32"), metadata},
	{netip.MustParsePrefix("169.254.0.0/16"), metadata},
	{netip.MustParsePrefix("172.16.0.0/12"), private},
	{netip.MustParsePrefix("192.0.0.0/24"), reserved},
	{netip.MustParsePrefix("192.168.0.0/16"), private},
	{netip.MustParsePrefix("198.18.0.0/15"), reserved},
	{netip.MustParsePrefix("224.0.0.0/3"), reserved},
	{netip.MustParsePrefix("::1/128"), loopback},
	{netip.MustParsePrefix("2001::/32"), reserved}, // Teredo
	{netip.MustParsePrefix("fc00::/7"), private},
	{netip.MustParsePrefix("fe80::/10"), metadata},
}

const (
	private  = "a private address"
	loopback = "a loopback address"
	metadata = "a link-local or cloud metadata address"
	reserved = "a reserved or multicast address"
)

var globalIPv6 = netip.MustParsePrefix("2000::/3")

// closedAddr describes the closed range that holds addr, or returns "" for a public address.
func closedAddr(addr netip.Addr) string {
	for _, r := range closedRanges {
		if r.Contains(addr) {
			return r.what
		}
	}
	if addr.Is6() && !globalIPv6.Contains(addr) {
		return reserved
	}
	return ""
}

// closedName is closedAddr for the names that always mean a closed address.
func closedName(name string) string {
	switch {
	case name == "localhost" || strings.HasSuffix(name, ".localhost"):
		return "a name for loopback"
	case name == "metadata.google.internal":
		return "a name for cloud metadata"
	}
	return ""
}
