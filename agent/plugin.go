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

// Plugin is code that the agent runs on the host beside a sandbox, such as the office's foreman. A sandbox's wiring names
// its plugin. The agent calls the plugin once for each sandbox, before the sandbox has a network.
type Plugin func(Sandbox) Hooks

// Sandbox is a plugin's view of its sandbox.
type Sandbox struct {
	Placement *wire.Placement
	Profile   *api.Profile
	Log       *slog.Logger
	// Record adds an event about the sandbox to the host's record.
	Record func(record.Detail)
	// Secret returns the current value of the secret that the sandbox may use with a host name, or "".
	Secret func(host string) string
	// MemoryKills returns a count that rises whenever the host's OOM killer kills a process of the sandbox.
	MemoryKills func() int64
	// Fail destroys the sandbox, and reports it as failed with the given cause.
	Fail func(error)
	// CheckHost makes the host check that it can still start sandboxes. If it can't, the servers know by the time CheckHost
	// returns.
	CheckHost func(context.Context)
	// Dial makes one attempt to connect over one of the host routes in the sandbox's wiring. ctx covers only the dialling.
	Dial func(ctx context.Context, route string) (net.Conn, error)
}

// Hooks are a plugin's callbacks for one sandbox. Any field may be nil.
type Hooks struct {
	// Run is called each time that the sandbox's channel opens. It must return once ctx ends, which happens when the channel or the
	// host's lease is lost, the disk is too full, or the sandbox or the agent stops.
	Run func(ctx context.Context, guest *channel.Client)
	// Serve answers a connection to one of the sandbox's services, and closes it. from names the calling sandbox, or is "" if a
	// server is calling.
	Serve func(ctx context.Context, service, from string, conn net.Conn)
	// Configure receives the plugin's settings from the sandbox's wiring, even if they are unchanged. It is called before
	// the host tells the servers that they are in force, and must not block.
	Configure func(orders []byte)
	// RouteFailed is called when a connection over one of the sandbox's routes is still not made after slowRoute. The tries go on.
	RouteFailed func(cause string)
	// Roots verifies the certificates of the services that the sandbox's routes lead to.
	Roots *x509.CertPool
	// Ask, Meter and Monitor are passed on to netguard. See netguard.Hooks.
	Ask     func(host string, port int)
	Meter   netguard.Meter
	Monitor netguard.Monitor
}
