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
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"net/url"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Config is what all the sandboxes of a host share. Only CA is required.
type Config struct {
	CA      *CA
	Log     *slog.Logger
	Metrics prometheus.Registerer
	// Now tells the time by which rules expire. It defaults to the machine's.
	Now func() time.Time

	// Resolve, Dial and Roots default to the host's resolver, a plain dialler and the system's roots.
	Resolve func(ctx context.Context, name string) ([]netip.Addr, error)
	Dial    func(ctx context.Context, to netip.AddrPort) (net.Conn, error)
	Roots   *x509.CertPool

	// Search is Resolve for the names of the proxy and of model APIs, which may be short. It defaults to Resolve if
	// that is set, and else to the host's resolver with its search list.
	Search func(ctx context.Context, name string) ([]netip.Addr, error)

	// Proxy is an HTTP proxy through which to reach every public address.
	Proxy *url.URL
	// ProxyByName asks the proxy for a name where a rule allows one, and trusts it to resolve that to no address inside.
	ProxyByName bool
	// Private lists the closed ranges that the operator lets rules open. It takes the place of
	// any that a link's policy was compiled with.
	Private []netip.Prefix
}

// Guard serves the links of one host.
type Guard struct {
	config  Config
	limits  limits
	metrics *metrics
	own     ownAddresses
}

// New returns a Guard with no links.
func New(c Config) (*Guard, error) {
	if c.CA == nil {
		return nil, errors.New("netguard needs a CA")
	}
	if p := c.Proxy; p != nil && (p.Scheme != "http" && p.Scheme != "https" || p.Hostname() == "") {
		return nil, fmt.Errorf("%q is not a proxy's URL; write it like http://proxy.example.com:3128", p.Redacted())
	}
	if c.Log == nil {
		c.Log = slog.New(slog.DiscardHandler)
	}
	if c.ProxyByName && c.Proxy == nil {
		return nil, errors.New("--proxy-by-name needs a proxy; give --proxy too")
	}
	if c.Search == nil {
		c.Search = c.Resolve
	}
	if c.Search == nil {
		c.Search = systemSearch
	}
	if c.Resolve == nil {
		c.Resolve = systemResolve
	}
	if c.Now == nil {
		c.Now = time.Now
	}
	if c.Dial == nil {
		c.Dial = systemDial
	}
	m, err := newMetrics(c.Metrics)
	if err != nil {
		return nil, fmt.Errorf("netguard's metrics: %w", err)
	}
	return &Guard{config: c, limits: defaultLimits, metrics: m, own: ownAddresses{list: net.InterfaceAddrs}}, nil
}
