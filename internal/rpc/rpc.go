// Package rpc has the gRPC plumbing that servers, agents and API clients share. A connection spreads calls over a cluster's
// servers, and retries a call that found no leader under the same request id, so that the call applies only once. The package
// knows no particular service.
package rpc

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"
	"google.golang.org/grpc/status"

	"holdco/internal/pki"
)

// These are the keys of gRPC metadata.
const (
	RequestIDKey = "holdco-request-id"
	// BehindKey is a trailer of ListEvents and ListFindings. It names the hosts whose latest events may be missing from the list.
	BehindKey = "holdco-hosts-behind"
	// TimeKey is a header of the reply to GetCaller. It holds the cluster's time, in RFC 3339.
	TimeKey = "holdco-time"
	// InstanceKey identifies the copy of a node's data folder that is calling. An agent appends the ids of its current and its
	// previous process, separated by commas.
	InstanceKey = "holdco-instance"
)

// EveryServer is how many times to repeat a call so that every server gets it. Calls go to the servers in turn, and this number covers
// five servers, with some tries to spare for a server that is slow to connect.
const EveryServer = 8

// MaxMessage bounds one message in either direction.
const MaxMessage = 16 << 20

const (
	// pingInterval is how long a connection may be idle before it is pinged.
	pingInterval = 10 * time.Second
	// serverSilenceTimeout is how long a server's kernel may fail to answer before calls go to another server.
	serverSilenceTimeout = 1500 * time.Millisecond
	// streamSilenceTimeout replaces serverSilenceTimeout while a user's stream is open. Such a stream can't move to another
	// server, and may be running over Wi-Fi.
	streamSilenceTimeout = 30 * time.Second
)

type Options struct {
	TLS   *tls.Config // nil for no TLS
	Token string
	// RetryTimeout is how long a unary call is retried while the cluster is unavailable.
	RetryTimeout time.Duration
	// Instance is sent with every call as the value of InstanceKey, unless it is empty.
	Instance string
	// KeepStreams makes the connection wait longer for a silent server while a stream is open (see streamSilenceTimeout). It is for
	// users' programs, which can't resume a broken stream as nodes do.
	KeepStreams bool
}

// Conn is a connection to whichever of a cluster's servers answer.
type Conn struct {
	*grpc.ClientConn
	resolver *manual.Resolver
	// keptStreams counts the open streams, if Options.KeepStreams is set.
	keptStreams atomic.Int32

	mu      sync.Mutex
	servers []string
}

// Dial returns a connection to servers without waiting. The first call connects.
func Dial(servers []string, o Options) *Conn {
	c := &Conn{resolver: manual.NewBuilderWithScheme("holdco"), servers: servers}
	c.resolver.InitialState(resolverState(servers))
	transport := insecure.NewCredentials()
	if o.TLS != nil {
		transport = credentials.NewTLS(o.TLS)
	}
	pingTimeout, streams := pingInterval, []grpc.StreamClientInterceptor{}
	if o.KeepStreams {
		pingTimeout, streams = streamSilenceTimeout, append(streams, c.keepStream)
	}
	var err error
	c.ClientConn, err = grpc.NewClient("holdco:///cluster",
		grpc.WithResolvers(c.resolver),
		grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
			return DialTCP(ctx, address, c.maxSilence)
		}),
		grpc.WithTransportCredentials(transport),
		grpc.WithPerRPCCredentials(headers{o.Token, o.Instance}),
		grpc.WithDefaultServiceConfig(`{"loadBalancingConfig": [{"round_robin": {}}]}`),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(MaxMessage)),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingInterval, Timeout: pingTimeout}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: 10 * time.Second,
		}),
		grpc.WithChainUnaryInterceptor(addVersionHeader, retryInterceptor(o.RetryTimeout)),
		grpc.WithChainStreamInterceptor(streams...),
	)
	if err != nil {
		panic(err) // Only the target, the service config or a lack of credentials can be refused, and no caller chooses those.
	}
	return c
}

func (c *Conn) keepStream(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	c.keptStreams.Add(1)
	return open(ctx, desc, conn, method, append(opts, grpc.OnFinish(func(error) { c.keptStreams.Add(-1) }))...)
}

func (c *Conn) maxSilence() time.Duration {
	if c.keptStreams.Load() > 0 {
		return streamSilenceTimeout
	}
	return serverSilenceTimeout
}

func resolverState(servers []string) resolver.State {
	var s resolver.State
	for _, server := range servers {
		s.Endpoints = append(s.Endpoints, resolver.Endpoint{Addresses: []resolver.Address{{Addr: server}}})
	}
	return s
}

// SetServers replaces the servers' addresses. It ignores an empty list.
func (c *Conn) SetServers(servers []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(servers) > 0 && !slices.Equal(servers, c.servers) {
		c.servers = servers
		c.resolver.UpdateState(resolverState(servers))
	}
}

type headers struct{ token, instance string }

func (headers) RequireTransportSecurity() bool { return false }

func (h headers) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	md := map[string]string{}
	if h.instance != "" {
		md[InstanceKey] = h.instance
	}
	if h.token != "" {
		md["authorization"] = "Bearer " + h.token
	}
	return md, nil
}

func retryInterceptor(timeout time.Duration) grpc.UnaryClientInterceptor {
	return func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		if timeout == 0 {
			return invoke(ctx, method, request, reply, conn, opts...)
		}
		ctx = metadata.AppendToOutgoingContext(ctx, RequestIDKey, rand.Text())
		for tries := 1; ; tries++ {
			err := Retry(ctx, timeout, func() error { return invoke(ctx, method, request, reply, conn, opts...) })
			// During an upgrade, the next server may implement a method that the last server tried does not.
			if status.Code(err) != codes.Unimplemented || tries == EveryServer || !Sleep(ctx, 20*time.Millisecond) {
				return err
			}
		}
	}
}

// Retry calls try until it returns something other than Unavailable, for at most timeout after the first failure.
func Retry(ctx context.Context, timeout time.Duration, try func() error) error {
	var firstFailure time.Time
	for {
		err := try()
		if status.Code(err) != codes.Unavailable {
			return err
		}
		if firstFailure.IsZero() {
			firstFailure = time.Now()
		}
		// The pause grows slowly, so that retries are still frequent when a normal election ends.
		waited := time.Since(firstFailure)
		if waited > timeout || !Sleep(ctx, min(20*time.Millisecond+waited/16, 250*time.Millisecond)) {
			return err
		}
	}
}

// Sleep waits for d, and reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// Pool keeps one connection to each node, for calls that must go to a particular node.
type Pool struct {
	identity *pki.Identity

	mu    sync.Mutex
	conns map[pki.Peer]*Conn
}

// NewPool returns a Pool whose connections authenticate as identity.
func NewPool(identity *pki.Identity) *Pool {
	return &Pool{identity: identity, conns: map[pki.Peer]*Conn{}}
}

// Get returns the connection to peer, and points it at address.
func (p *Pool) Get(peer pki.Peer, address string) *Conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.conns[peer] == nil {
		p.conns[peer] = Dial([]string{address}, Options{TLS: p.identity.ClientTLS(peer, pki.GRPC)})
	}
	p.conns[peer].SetServers([]string{address})
	return p.conns[peer]
}

func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.conns {
		conn.Close()
	}
}
