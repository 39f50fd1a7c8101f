// Package netguard is the only way out of a sandbox. It answers the sandbox's DNS, judges each
// connection by a policy, and relays what is allowed. Where a rule or a secret needs it, it ends
// TLS to judge each request, swap a placeholder for its secret and count a model's tokens.
//
// It never dials a name's address on the guest's word, never sends a secret over anything but
// verified TLS, and knows nothing of firms. Package capture brings it the traffic.
package netguard

import (
	"context"
	"crypto/x509"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"net/url"

	"github.com/prometheus/client_golang/prometheus"
)

// Config is what all the sandboxes of a host share. Only CA is required.
type Config struct {
	CA      *CA
	Log     *slog.Logger
	Metrics prometheus.Registerer

	// Resolve, Dial and Roots default to the host's resolver, a plain dialler and the system's roots.
	Resolve func(ctx context.Context, name string) ([]netip.Addr, error)
	Dial    func(ctx context.Context, to netip.AddrPort) (net.Conn, error)
	Roots   *x509.CertPool

	// Proxy is an HTTP proxy through which to reach every public address.
	Proxy *url.URL
}

// Guard serves the links of one host.
type Guard struct {
	Config
}

// New returns a Guard with no links.
func New(c Config) (*Guard, error) {
	if c.CA == nil {
		return nil, errors.New("netguard needs a CA")
	}
	return &Guard{c}, nil
}
