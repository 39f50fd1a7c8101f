package netguard

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"holdco/policy"
)

// dialStagger is how long one address is tried before the next is tried in parallel.
const dialStagger = 300 * time.Millisecond

// upstreamConn is a connection to a flow's destination, with the root certificates that verify the server.
type upstreamConn struct {
	*conn
	addr  netip.Addr
	roots *x509.CertPool
}

// dial connects to the flow's destination. The connection is closed with the flow at the latest.
func (f *flow) dial(ctx context.Context) (d upstreamConn, err error) {
	var socket net.Conn
	if f.dest.routed {
		if f.link.hooks.Route == nil {
			return d, errors.New("this host routes no services")
		}
		up, err := f.link.hooks.Route(f.ctx, Route{f.dest.host, f.dest.port})
		if err != nil {
			return d, err
		}
		socket, d.roots = up.Conn, up.Roots
	} else {
		d.roots = f.link.guard.config.Roots
		if socket, d.addr, err = f.link.guard.dialDestination(ctx, f.dest); err != nil {
			return d, err
		}
	}
	c := &conn{Conn: socket}
	c.onClose = func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.upstreams, c)
	}
	f.mu.Lock()
	ended := f.upstreams == nil
	if !ended {
		f.upstreams[c] = struct{}{}
	}
	f.mu.Unlock()
	if ended {
		reset(socket)
		return d, net.ErrClosed
	}
	d.conn = c
	return d, nil
}

func (g *Guard) dialDestination(ctx context.Context, dest destination) (net.Conn, netip.Addr, error) {
	if !g.config.ProxyByName || !dest.resolved || slices.ContainsFunc(dest.targets, func(t policy.Target) bool { return !t.Public() }) {
		return dialFirst(ctx, dest.targets, g.dialTarget)
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	socket, err := g.dialThroughProxy(ctx, net.JoinHostPort(dest.host, strconv.Itoa(dest.port)))
	return socket, netip.Addr{}, err
}

// dialFirst returns the first connection that succeeds. It starts on the targets' addresses in order, dialStagger apart.
func dialFirst(ctx context.Context, targets []policy.Target, dial func(context.Context, policy.Target) (net.Conn, error)) (net.Conn, netip.Addr, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	type result struct {
		conn net.Conn
		addr netip.Addr
		err  error
	}
	targets = slices.CompactFunc(slices.Clone(targets), func(a, b policy.Target) bool { return a.Addr == b.Addr })
	if len(targets) == 1 {
		conn, err := dial(ctx, targets[0])
		return conn, targets[0].Addr, err
	}
	results, decided := make(chan result), make(chan struct{})
	defer close(decided)
	var firstErr error
	for trying := 0; trying > 0 || len(targets) > 0; {
		var next <-chan time.Time
		if len(targets) > 0 {
			t := targets[0]
			targets, trying, next = targets[1:], trying+1, time.After(dialStagger)
			go func() {
				conn, err := dial(ctx, t)
				select {
				case results <- result{conn, t.Addr, err}:
				case <-decided:
					if err == nil {
						conn.Close()
					}
				}
			}()
		}
		select {
		case r := <-results:
			if r.err == nil {
				return r.conn, r.addr, nil
			}
			trying, firstErr = trying-1, cmp.Or(firstErr, r.err)
		case <-next:
		}
	}
	return nil, netip.Addr{}, cmp.Or(firstErr, errors.New("there is no address to dial"))
}

func (g *Guard) dialTarget(ctx context.Context, t policy.Target) (net.Conn, error) {
	if g.config.Proxy != nil && t.Public() {
		return g.dialThroughProxy(ctx, netip.AddrPortFrom(t.Addr, uint16(t.Port)).String())
	}
	return g.dialDirect(ctx, t)
}

func (g *Guard) dialDirect(ctx context.Context, t policy.Target) (net.Conn, error) {
	return g.config.Dial(ctx, netip.AddrPortFrom(t.Addr, uint16(t.Port)))
}

func systemDial(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", to.String())
}

// dialThroughProxy asks the proxy for a tunnel to HOST:PORT. HOST is normally the address that the policy checked, because the
// proxy would resolve a name again, and could get a private address. HOST is a name only if Config.ProxyByName is set.
func (g *Guard) dialThroughProxy(ctx context.Context, to string) (net.Conn, error) {
	proxy := g.config.Proxy
	socket, err := g.dialProxy(ctx)
	if err != nil {
		return nil, fmt.Errorf("reaching the proxy %s: %w", proxy.Host, err)
	}
	keep := context.AfterFunc(ctx, func() { socket.Close() })
	request := fmt.Sprintf("CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n", to)
	if user := proxy.User; user != nil {
		password, _ := user.Password()
		request += "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)) + "\r\n"
	}
	replies := bufio.NewReader(io.LimitReader(socket, maxHeaderBytes))
	var reply *http.Response
	if _, err = io.WriteString(socket, request+"\r\n"); err == nil {
		reply, err = http.ReadResponse(replies, &http.Request{Method: http.MethodConnect}) //nolint:bodyclose // the body is the tunnel
	}
	if err == nil && reply.StatusCode/100 != 2 {
		err = fmt.Errorf("it answered %s", reply.Status)
	}
	if !keep() {
		err = ctx.Err()
	}
	if err != nil {
		socket.Close()
		return nil, fmt.Errorf("the proxy %s gave no tunnel to %s: %w", proxy.Host, to, err)
	}
	if replies.Buffered() == 0 {
		return socket, nil // Return the bare socket, so that it can be spliced and reset.
	}
	greeting, _ := replies.Peek(replies.Buffered())
	return &conn{Conn: socket, unread: greeting, onClose: func() {}}, nil
}

func (g *Guard) dialProxy(ctx context.Context) (net.Conn, error) {
	proxy := g.config.Proxy
	port, err := strconv.Atoi(cmp.Or(proxy.Port(), map[string]string{"http": "80", "https": "443"}[proxy.Scheme]))
	if err != nil {
		return nil, err
	}
	var addrs []netip.Addr
	if addr, err := netip.ParseAddr(proxy.Hostname()); err == nil {
		addrs = append(addrs, addr)
	} else if addrs, err = g.search(ctx, proxy.Hostname()); err != nil {
		return nil, err
	}
	var targets []policy.Target
	for _, addr := range addrs {
		targets = append(targets, policy.Target{Addr: addr.Unmap(), Port: port})
	}
	socket, _, err := dialFirst(ctx, targets, g.dialDirect)
	if err == nil && proxy.Scheme == "https" {
		socket = tls.Client(socket, &tls.Config{ServerName: proxy.Hostname(), RootCAs: g.config.Roots})
	}
	return socket, err
}
