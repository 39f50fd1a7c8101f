package agent

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protodelim"

	"holdco/internal/pipe"
	"holdco/internal/pki"
	"holdco/internal/rpc"
	"holdco/internal/tunnel"
	"holdco/internal/wire"
	"holdco/netguard"
	"holdco/record"
)

const (
	// routeTimeout is how long a route is retried. It is long enough for a service whose host has died to start on another.
	routeTimeout = 90 * time.Second
	// tunnelTimeout bounds one attempt to open a tunnel, which may have to wait for a sandbox's session.
	tunnelTimeout = 10 * time.Second
	// slowRoute is how long a route may take to connect before Hooks.RouteFailed is called. The guest may have given up by then.
	slowRoute = 3 * time.Second
)

// route connects the sandbox to one of the services in its wiring. It never uses an address that the guest chose.
func (sb *sandbox) route(ctx context.Context, r netguard.Route) (netguard.Upstream, error) {
	request := &wire.Tunnel{From: wire.PlacementOf(sb.info), Route: r.Name}
	if failed := sb.hooks.RouteFailed; failed != nil {
		defer time.AfterFunc(slowRoute, func() { failed(r.Name + " could not be reached") }).Stop()
	}
	conn, err := sb.dialRoute(ctx, request)
	for start := time.Now(); err != nil && time.Since(start) < routeTimeout && rpc.Sleep(ctx, retryInterval/2); {
		conn, err = sb.dialRoute(ctx, request)
	}
	return netguard.Upstream{Conn: conn, Roots: sb.hooks.Roots}, err
}

// dialHostRoute implements Sandbox.Dial.
func (sb *sandbox) dialHostRoute(ctx context.Context, route string) (net.Conn, error) {
	return sb.dialRoute(ctx, &wire.Tunnel{From: wire.PlacementOf(sb.info), Route: route})
}

// dialRoute makes one attempt to connect to the sandbox that currently serves a route, on this host or another.
func (sb *sandbox) dialRoute(ctx context.Context, request *wire.Tunnel) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, tunnelTimeout)
	defer cancel()
	to, err := sb.locate(ctx, request)
	switch {
	case err != nil:
		return nil, err
	case to.GetHost() == sb.agent.name:
		return sb.agent.dialService(ctx, to, request)
	}
	return sb.openTunnel(ctx, to, request)
}

func (sb *sandbox) locate(ctx context.Context, request *wire.Tunnel) (*wire.Destination, error) {
	for _, route := range sb.assignment.Load().GetSandbox().GetWiring().GetRoutes() {
		if route.GetName() == request.GetRoute() && route.GetSandbox() == sb.info.GetName() {
			return &wire.Destination{Host: sb.agent.name, Sandbox: request.GetFrom(), Service: route.GetService()}, nil
		}
	}
	to, err := sb.agent.servers.Locate(ctx, request)
	if err != nil {
		return nil, errors.New(status.Convert(err).Message())
	}
	return to, nil
}

// service returns a function that serves a connection with the plugin of a sandbox on this host. It also returns that
// sandbox's session, whose end closes the connection.
func (a *Agent) service(ctx context.Context, to *wire.Destination, request *wire.Tunnel) (func(net.Conn), *session, error) {
	sb := a.findSandbox(to.GetSandbox().Key())
	if sb == nil {
		return nil, nil, fmt.Errorf("host %s does not hold %s", a.name, to.GetSandbox().GetName())
	}
	s, err := sb.awaitSession(ctx)
	if err != nil {
		return nil, nil, err
	}
	if sb.hooks.Serve == nil {
		return nil, nil, fmt.Errorf("%s has no service", sb.info.GetName())
	}
	return func(conn net.Conn) {
		defer conn.Close()
		defer context.AfterFunc(s.ctx, func() { conn.Close() })()
		sb.hooks.Serve(s.ctx, to.GetService(), request.GetFrom().GetName(), conn)
	}, s, nil
}

// dialService connects to a sandbox on this host.
func (a *Agent) dialService(ctx context.Context, to *wire.Destination, request *wire.Tunnel) (net.Conn, error) {
	serve, s, err := a.service(ctx, to, request)
	if err != nil {
		return nil, err
	}
	near, far, err := pipe.Pair()
	if err != nil {
		return nil, err
	}
	go serve(far)
	return serviceConn{near.(*net.UnixConn), s}, nil
}

var errCutOff = errors.New("the service's sandbox has ended or was cut off")

// serviceConn is a connection to a service on this host. If the service's sandbox is cut off, Read returns an error instead of io.EOF,
// so that a truncated reply does not look complete. It embeds the UnixConn so that netguard can still use splice(2).
type serviceConn struct {
	*net.UnixConn
	session *session
}

func (c serviceConn) Read(p []byte) (int, error) {
	n, err := c.UnixConn.Read(p)
	if errors.Is(err, io.EOF) && c.session.ctx.Err() != nil {
		err = errCutOff
	}
	return n, err
}

// openTunnel connects to a sandbox on another host. Closing the connection adds a tunnel event to the record.
func (sb *sandbox) openTunnel(ctx context.Context, to *wire.Destination, request *wire.Tunnel) (net.Conn, error) {
	peer := pki.Peer{Role: pki.Agent, Name: to.GetHost()}
	far, err := tunnel.Open(ctx, sb.agent.config.Folder.Identity.ClientTLS(peer, pki.Tunnel), to.GetAddress(), request)
	if errors.Is(err, tunnel.ErrUnreachable) {
		go sb.agent.probeUntilReached(to)
		return nil, fmt.Errorf("the host of %s does not answer", request.GetRoute())
	} else if err != nil {
		return nil, err
	}
	return tunnel.Counted(far, func(sent, received int64) {
		sb.agent.metrics.tunnelled(sent, received)
		sb.addEvent(record.Tunnel{Route: request.GetRoute(), ToHost: to.GetHost(), ToSandbox: to.GetSandbox().GetName(),
			Sent: sent, Received: received})
	}), nil
}

// acceptTunnel serves a tunnel from the agent on fromHost, if the leader confirms that the calling sandbox is on that host.
func (a *Agent) acceptTunnel(conn *tls.Conn, fromHost, fromKey string) {
	defer conn.Close()
	ctx, cancel := context.WithTimeout(a.ctx, tunnelTimeout)
	defer cancel()
	keep := context.AfterFunc(ctx, func() { conn.Close() })
	var request wire.Tunnel
	if tunnel.ReadFrame(conn, &request) != nil {
		return
	}
	var near net.Conn
	admission := &wire.AdmitRequest{Tunnel: &request, FromHost: fromHost, FromKey: fromKey}
	to, err := a.servers.Admit(ctx, admission)
	if err == nil {
		near, err = a.dialService(ctx, to, &request)
	}
	if err != nil {
		refusal := status.Convert(err).Message()
		a.record.Append("", "", record.Freeform("tunnel_refused", map[string]any{"from_host": fromHost, "route": request.GetRoute(), "reason": refusal}))
		_, _ = protodelim.MarshalTo(conn, &wire.TunnelReply{Refusal: refusal}) // The tunnel ends either way.
		return
	}
	_, _ = protodelim.MarshalTo(conn, &wire.TunnelReply{}) // If this write fails, so does the relay below.
	keep()
	open, closed := context.WithCancel(a.ctx)
	defer closed()
	far := tunnel.Counted(conn, a.metrics.tunnelled)
	go a.recheckTunnel(open, admission, far)
	pipe.Join(near, far)
}

// recheckTunnel keeps asking the leader about a tunnel, and closes it once the leader can't be reached or refuses it, as when the calling
// sandbox is no longer on the calling host.
func (a *Agent) recheckTunnel(ctx context.Context, admission *wire.AdmitRequest, conn net.Conn) {
	for rpc.Sleep(ctx, defaultRenewInterval) {
		if _, err := a.servers.Admit(ctx, admission); err != nil {
			conn.Close()
			return
		}
	}
}

// acceptServerTunnel serves a tunnel from a server. The request names a sandbox on this host, and one of that sandbox's services.
func (a *Agent) acceptServerTunnel(conn net.Conn) {
	defer conn.Close()
	ctx, cancel := context.WithTimeout(a.ctx, tunnelTimeout)
	defer cancel()
	keep := context.AfterFunc(ctx, func() { conn.Close() })
	var request wire.Tunnel
	if tunnel.ReadFrame(conn, &request) != nil {
		return
	}
	var reply wire.TunnelReply
	serve, _, err := a.service(ctx, &wire.Destination{Sandbox: request.GetFrom(), Service: request.GetRoute()}, nil)
	if err != nil {
		reply.Refusal = err.Error()
	}
	if _, unsent := protodelim.MarshalTo(conn, &reply); err == nil && unsent == nil && keep() {
		serve(struct{ net.Conn }{conn}) // An HTTP server that saw a *tls.Conn would reject it for its ALPN protocol, so hide the type.
	}
}
