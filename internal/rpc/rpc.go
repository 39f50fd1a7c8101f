// Package rpc connects to a cluster's servers over gRPC. It spreads calls over them and repeats a
// call that met no leader, under one request id so that it applies once. It knows no service.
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
)

// Metadata keys.
const (
	RequestIDKey = "holdco-request-id"
	// BehindKey ends a list of events, with the hosts whose latest may be missing from it.
	BehindKey = "holdco-hosts-behind"
	// TimeKey heads the reply to GetCaller with the cluster's time, in RFC 3339.
	TimeKey = "holdco-time"
	// InstanceKey tells the copies of a node's data folder apart. An agent adds the ids of its run and of the last, after commas.
	InstanceKey = "holdco-instance"
)

// EveryServer is how many calls in a row reach all of five servers, if some take a moment to be connected.
const EveryServer = 8

// MaxMessage bounds one message in either direction.
const MaxMessage = 16 << 20

const (
	// pingInterval is how long a quiet connection goes untested.
	pingInterval = 10 * time.Second
	// serverSilenceTimeout is how long a server's kernel may fail to answer before its calls go to another.
	serverSilenceTimeout = 1500 * time.Millisecond
	// streamSilenceTimeout is that time for a person's stream, which can't go to another, and may be crossing Wi-Fi.
	streamSilenceTimeout = 30 * time.Second
)

// Options says how to connect.
type Options struct {
	TLS   *tls.Config // nil for none
	Token string
	// RetryTimeout is how long a unary call is repeated while the cluster is unavailable.
	RetryTimeout time.Duration
	// Instance is a node's value for InstanceKey.
	Instance string
	// KeepStreams is for people's programs, which can't take up a stream that has broken. Nodes can.
	KeepStreams bool
}

// Conn is a connection to whichever servers answer.
type Conn struct {
	*grpc.ClientConn
	resolver *manual.Resolver
	// keptStreams counts the open streams that are worth waiting for a silent server.
	keptStreams atomic.Int32

	mu      sync.Mutex
	servers []string
}

// Dial returns at once; the first call connects.
func Dial(servers []string, o Options) (*Conn, error) {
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
	return c, err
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

// SetServers replaces the addresses that are called, and reports whether they differ.
func (c *Conn) SetServers(servers []string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(servers) == 0 || slices.Equal(servers, c.servers) {
		return false
	}
	c.servers = servers
	c.resolver.UpdateState(resolverState(servers))
	return true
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

func retryInterceptor(patience time.Duration) grpc.UnaryClientInterceptor {
	return func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		if patience == 0 {
			return invoke(ctx, method, request, reply, conn, opts...)
		}
		ctx = metadata.AppendToOutgoingContext(ctx, RequestIDKey, rand.Text())
		for tries := 1; ; tries++ {
			err := Retry(ctx, patience, func() error { return invoke(ctx, method, request, reply, conn, opts...) })
			// During an upgrade, the next server may know a method that this one doesn't.
			if status.Code(err) != codes.Unimplemented || tries == EveryServer || !Sleep(ctx, 20*time.Millisecond) {
				return err
			}
		}
	}
}

// Retry calls try until it returns something other than Unavailable, for at most patience after
// the first failure.
func Retry(ctx context.Context, patience time.Duration, try func() error) error {
	var firstFailure time.Time
	for {
		err := try()
		if status.Code(err) != codes.Unavailable {
			return err
		}
		if firstFailure.IsZero() {
			firstFailure = time.Now()
		}
		// The pauses stay short for as long as an election takes.
		waited := time.Since(firstFailure)
		if waited > patience || !Sleep(ctx, min(20*time.Millisecond+waited/16, 250*time.Millisecond)) {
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
