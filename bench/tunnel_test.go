//go:build full

package bench

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"testing"
	"time"

	"holdco/api"
	"holdco/internal/guestnet"
	"holdco/internal/wire"
)

var _ = row("tunnel", func(t *testing.T) {
	const route = "origin.bench.internal"
	p := newDataPath(t)
	service := p.sandbox("b", &wire.Wiring{Attendant: originPlugin})
	wiring := &wire.Wiring{Rules: []*api.Rule{{Action: "allow", Net: route}}, Routes: []*wire.Route{{Name: route, Port: 80, Sandbox: service.name}}}
	bare := bareTLSRelay(t, p.originPEM)
	for _, way := range []string{"up", "down"} {
		all := interleave(7,
			side{"through a tunnel", func() float64 {
				box := p.sandbox("a", wiring)
				defer box.remove("tunnel", 1)
				return p.send(box.network, traffic{Kind: way, Time: time.Second, To: route + ":80", Resolver: guestnet.Gateway.String() + ":53"}).gigabits()
			}},
			side{"bare Go TLS relay", func() float64 { return p.send(p.plain, traffic{Kind: way, Time: time.Second, To: bare}).gigabits() }})
		report("One stream to a service on another host, "+way, "Gbit/s", all[0], all[1], atLeast(0.7))
	}
	service.remove("sandbox", 1)
})

// bareTLSRelay starts a relay that carries each connection over TLS to answerTraffic, and returns its address.
func bareTLSRelay(t *testing.T, pem string) string {
	certificate, err := tls.LoadX509KeyPair(pem, pem)
	check(t, err)
	roots := x509.NewCertPool()
	roots.AddCert(certificate.Leaf)
	far, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: []tls.Certificate{certificate}})
	check(t, err)
	near, err := net.Listen("tcp", plainGateway+":0")
	check(t, err)
	go acceptAll(far, answerTraffic)
	go acceptAll(near, func(client net.Conn) { // the client notices each failure
		defer client.Close()
		secure, err := tls.Dial("tcp", far.Addr().String(), &tls.Config{ServerName: originName, RootCAs: roots})
		if err != nil {
			return
		}
		defer secure.Close()
		go func() {
			_, _ = io.Copy(secure, client)
			_ = secure.CloseWrite()
		}()
		_, _ = io.Copy(client, secure)
	})
	return near.Addr().String()
}
