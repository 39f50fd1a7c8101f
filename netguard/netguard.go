// Package netguard is the egress proxy that runs on a host, in the agent, and is the only way out of a sandbox. It answers the
// sandbox's DNS, checks each connection against a policy, and relays the allowed ones. Where a rule, a secret or a model API
// requires it, netguard terminates TLS to check each request, replace placeholders with secrets and count a model's tokens.
//
// It never trusts the guest (the code inside the sandbox) to say which address a name has, sends a secret only over verified
// TLS, and knows nothing of firms. A host has one [Guard], and each sandbox has one [Link].
//
// # The path of a connection
//
//  1. Package capture redirects the sandbox's DNS to Link.serveUDP (dns.go), and its TCP to Link.accept (link.go).
//  2. flow.run (flow.go) reads the guest's first message, to learn the protocol and the host that it names.
//  3. Link.findDestination (destination.go) resolves that host and asks the policy.
//  4. flow.admit takes a permit (permit.go), through which a later change of rules closes the connection.
//  5. Either flow.relay (relay.go) copies the bytes unread, or flow.intercept (intercept.go) terminates TLS.
//  6. flow.handle (request.go) gets each intercepted request. exchange.allow asks the policy and inserts secrets (secrets.go),
//     and exchange.forward sends the request on.
//
// # The path of a model request
//
// flow.handle passes a request for a model API to these steps, in place of step 6:
//
//  1. exchange.serveModel (model_allow.go) parses the body with package inference. exchange.restrictToOwnModel (model_own.go) and
//     exchange.allowModel check the model, the path, the provider's features and the key, and then call exchange.allow.
//  2. exchange.sendWithRetries (model_retry.go) makes attempts until one succeeds, or no retry is due.
//  3. attempt.run (model_attempt.go) reserves tokens with [Meter].Admit (hooks.go), and sends the request.
//  4. attempt.relayStream or attempt.relayWhole (model_reply.go) passes the reply to the guest, and reads its token counts.
//     For a monitored sandbox, attempt.holdStream or attempt.holdWhole (model_hold.go) first shows the whole reply to the [Monitor].
//  5. attempt.settle records the messages (transcript.go) and the usage, and calls [Meter].Settle before the guest sees the end.
package netguard

import (
	"cmp"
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
	// Now returns the time that is compared with rules' expiry times. It defaults to the machine's clock.
	Now func() time.Time

	// Resolve, Dial and Roots default to the host's resolver, a plain dialler and the system's roots.
	Resolve func(ctx context.Context, name string) ([]netip.Addr, error)
	Dial    func(ctx context.Context, to netip.AddrPort) (net.Conn, error)
	Roots   *x509.CertPool

	// Proxy is an HTTP proxy through which to reach every public address.
	Proxy *url.URL
	// ProxyByName sends the proxy a host's name, and not its address, if a rule allows that name. The proxy is then trusted not
	// to resolve the name to a private address.
	ProxyByName bool
	// Private lists the private address ranges that the operator lets rules open. All others are denied whatever the rules say.
	Private []netip.Prefix
}

// Guard serves the links of one host.
type Guard struct {
	config  Config
	limits  limits
	metrics *metrics
	own     ownAddresses
	// search resolves the names of the proxy and of model APIs, which may need the host's DNS search list.
	search func(ctx context.Context, name string) ([]netip.Addr, error)
}

// New returns a Guard with no links.
func New(c Config) (*Guard, error) {
	if c.CA == nil {
		return nil, errors.New("netguard needs a CA")
	}
	if p := c.Proxy; p != nil && (p.Scheme != "http" && p.Scheme != "https" || p.Hostname() == "") {
		return nil, fmt.Errorf("%q is not a proxy's URL; write it like http://proxy.example.com:3128", p.Redacted())
	}
	if c.ProxyByName && c.Proxy == nil {
		return nil, errors.New("--proxy-by-name needs a proxy; give --proxy too")
	}
	c.Log = cmp.Or(c.Log, slog.New(slog.DiscardHandler))
	search := c.Resolve
	if c.Resolve == nil {
		c.Resolve, search = systemResolve, systemSearch
	}
	if c.Now == nil {
		c.Now = time.Now
	}
	if c.Dial == nil {
		c.Dial = systemDial
	}
	return &Guard{config: c, limits: defaultLimits, metrics: newMetrics(c.Metrics), own: ownAddresses{list: net.InterfaceAddrs}, search: search}, nil
}
