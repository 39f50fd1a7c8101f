package drivertest

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"testing"

	"github.com/miekg/dns"
	"golang.org/x/sys/unix"

	"holdco/internal/channel"
	"holdco/internal/guestnet"
)

const sayCommand = HelperPath + " say "

// answer replies to each connection with the first bytes that it sent, followed by the result of describe.
func answer(l net.Listener, describe func(net.Conn) string) {
	for {
		conn, err := l.Accept()
		if err != nil {
			return
		}
		heard := make([]byte, 512)
		n, _ := conn.Read(heard)
		fmt.Fprintf(conn, "%s %s", heard[:n], describe(conn))
		conn.Close()
	}
}

func hostSocket(t *testing.T, sb *Sandbox) {
	l := sb.Client.Listener()
	defer l.Close()
	go answer(l, func(net.Conn) string { return "host" })
	sb.Expect(t, sayCommand+"unix "+channel.HostSocket+" hello", "hello host")
}

func (sb *Sandbox) sockets(t *testing.T) (net.Listener, net.PacketConn) {
	t.Helper()
	tcp, udp, err := sb.Instance.Sockets(sb.Context(t))
	must(t, err)
	t.Cleanup(func() { tcp.Close(); udp.Close() })
	return tcp, udp
}

// originalDestination returns the address that the guest dialled, before capture redirected the connection.
func originalDestination(conn net.Conn) (result string) {
	raw, err := conn.(*net.TCPConn).SyscallConn()
	if err != nil {
		return err.Error()
	}
	_ = raw.Control(func(fd uintptr) { // If this fails, the empty result fails the test.
		// SO_ORIGINAL_DST returns a sockaddr_in, which fits in an IPv6Mreq.
		addr, err := unix.GetsockoptIPv6Mreq(int(fd), unix.SOL_IP, unix.SO_ORIGINAL_DST)
		if err != nil {
			result = err.Error()
			return
		}
		result = netip.AddrPortFrom(netip.AddrFrom4([4]byte(addr.Multiaddr[4:8])), binary.BigEndian.Uint16(addr.Multiaddr[2:])).String()
	})
	return result
}

func capture(t *testing.T, sb *Sandbox) {
	// Closing one pair of sockets must not break the next pair.
	tcp, udp := sb.sockets(t)
	tcp.Close()
	udp.Close()
	tcp, udp = sb.sockets(t)
	go answer(tcp, originalDestination)
	gateway := guestnet.Gateway.String()
	for _, to := range []string{"192.0.2.7:443", "198.51.100.1:65535", gateway + ":53", guestnet.Services.Addr().Next().String() + ":80"} {
		sb.Expect(t, sayCommand+"tcp "+to+" to", "to "+to)
	}
	go func() {
		heard := make([]byte, 512)
		for {
			n, from, err := udp.ReadFrom(heard)
			if err != nil {
				return
			}
			_, _ = udp.WriteTo(append(heard[:n], " answered"...), from) // If the write fails, so does the guest's command.
		}
	}()
	for _, to := range []string{gateway + ":53", "192.0.2.53:53"} {
		sb.Expect(t, sayCommand+"udp "+to+" query", "query answered")
	}
}

// rejected is a channel that receives each packet which netguard's capture refuses.
type rejected chan string

func (r rejected) Rejected(protocol string, to netip.AddrPort) {
	select {
	case r <- protocol + " " + to.String():
	default: // never reached, since the channel's buffer holds far more than the test sends
	}
}

func (rejected) Missed(int) {}

func nothingElseLeaves(t *testing.T, sb *Sandbox) {
	rejects, err := sb.Instance.Rejects(sb.Context(t))
	must(t, err)
	defer rejects.Close()
	heard := make(rejected, 100)
	go rejects.Serve(heard)
	for _, attempt := range []string{"udp 192.0.2.7:443", "tcp [2001:db8::1]:80", "udp [2001:db8::1]:53"} {
		sb.Refuses(t, sayCommand+attempt+" x", "refused")
		for got, ctx := "", sb.Context(t); got != attempt; {
			select {
			case got = <-heard:
			case <-ctx.Done():
				t.Fatalf("the host did not hear of %s", attempt)
			}
		}
	}
	for network, address := range map[string]string{"tcp": "127.0.0.1:0", "unix": fmt.Sprint("@holdco-test-", unix.Getpid())} {
		l, err := new(net.ListenConfig).Listen(context.Background(), network, address)
		must(t, err)
		go answer(l, func(net.Conn) string { return "reached" })
		sb.Refuses(t, sayCommand+network+" "+l.Addr().String()+" x", "refused")
		l.Close()
	}
}

// nameAndCertificate checks that git resolves a name and trusts the certificate from Setup, with no flags.
func nameAndCertificate(t *testing.T, sb *Sandbox) {
	tcp, udp := sb.sockets(t)
	resolver := &dns.Server{PacketConn: udp, Handler: dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		reply := new(dns.Msg).SetReply(query)
		if q := query.Question[0]; q.Qtype == dns.TypeA {
			reply.Answer = []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: q.Name, Rrtype: dns.TypeA, Class: dns.ClassINET}, A: net.IPv4(192, 0, 2, 9)}}
		}
		_ = w.WriteMsg(reply) // If the write fails, so does the guest's command.
	})}
	go func() { _ = resolver.ActivateAndServe() }() // It returns when its socket closes.
	const ref = "1111111111111111111111111111111111111111\trefs/heads/main"
	site := &httptest.Server{Listener: tcp, TLS: &tls.Config{}, Config: &http.Server{
		ErrorLog: log.New(io.Discard, "", 0),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/repo/info/refs" {
				http.NotFound(w, r)
				return
			}
			fmt.Fprintln(w, ref)
		}),
	}}
	site.StartTLS()
	defer site.Close()
	// httptest's certificate is valid for example.com, which the DNS server above resolves.
	const list = "git ls-remote https://example.com/repo"
	sb.Refuses(t, list, "certificate")
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: site.Certificate().Raw})
	must(t, sb.Client.Setup(sb.Context(t), channel.Setup{CA: ca}))
	sb.Expect(t, list, ref)
}

// The test binary becomes a small network client when it is run as `HelperPath say NETWORK ADDRESS TEXT`, since not every host has
// a tool like nc. It sends the text and prints the first answer.
func init() {
	if len(os.Args) != 5 || os.Args[0] != HelperPath || os.Args[1] != "say" {
		return
	}
	if err := say(os.Args[2], os.Args[3], os.Args[4]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func say(network, address, text string) error {
	conn, err := net.Dial(network, address)
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := io.WriteString(conn, text); err != nil {
		return err
	}
	answer := make([]byte, 512)
	n, err := conn.Read(answer)
	fmt.Printf("%s", answer[:n])
	return err
}
