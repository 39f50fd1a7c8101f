package agent

import (
	"context"
	"crypto/x509"
	"log/slog"
	"net"

	"holdco/api"
	"holdco/internal/channel"
	"holdco/internal/wire"
	"holdco/netguard"
	"holdco/record"
)

// Plugin is a plug-in that looks after the sandboxes whose wiring names it. It is called once for
// each, before the sandbox has a network.
type Plugin func(Sandbox) Hooks

// Sandbox is what an attendant gets to know of a sandbox.
type Sandbox struct {
	Placement *wire.Placement
	Profile   *api.Profile
	Log       *slog.Logger
	// Record adds an event about the sandbox to the host's record.
	Record func(record.Detail)
	// Secret returns the present value of the sandbox's secret for a host, or "".
	Secret func(host string) string
	// MemoryKills is that of its driver.Instance.
	MemoryKills func() int64
	// Fail ends the sandbox as one that has died.
	Fail func(error)
	// CheckHost has the host try a sandbox of its own. If that fails, the servers know by the time that it returns.
	CheckHost func(context.Context)
}

// Hooks is the care of one sandbox. Any field may be nil.
type Hooks struct {
	// Run is called each time that the sandbox's channel opens. It must return once ctx ends, which
	// it does when the channel or the host's lease is lost.
	Run func(ctx context.Context, guest *channel.Client)
	// Serve answers a connection that a route has brought from the sandbox named from, or with no
	// from a server, and closes it.
	Serve func(ctx context.Context, service, from string, conn net.Conn)
	// Configure is given the orders in the sandbox's wiring, perhaps unchanged, before the host says that it
	// has them in force. It must not wait for anything.
	Configure func(orders []byte)
	// RouteFailed is told of a route that could not be followed, or not in good time.
	RouteFailed func(cause string)
	// Roots verifies the sandbox's own services that speak TLS.
	Roots *x509.CertPool
	Ask   func(host string, port int)
	Meter netguard.Meter
}
