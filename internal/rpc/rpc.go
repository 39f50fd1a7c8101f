// Package rpc connects to a cluster's servers over gRPC. It spreads calls over them and repeats a
// call that met no leader, under one request id so that it applies once. It knows no service.
package rpc

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"slices"
	"sync"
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
	BehindKey  = "holdco-hosts-behind"
	VersionKey = "holdco-protocol"
)

// Version is that of the protocol between nodes.
const Version = "1"

// MaxMessage bounds one message in either direction.
const MaxMessage = 16 << 20

// pingEvery is how long a quiet connection goes untested.
const pingEvery = 10 * time.Second

// Options says how to connect.
type Options struct {
	TLS   *tls.Config // nil for none
	Token string
	// Patience is how long a unary call is repeated while the cluster is unavailable.
	Patience time.Duration
}

// Conn is a connection to whichever servers answer.
type Conn struct {
	*grpc.ClientConn
	resolver *manual.Resolver

	mu      sync.Mutex
	servers []string
}

// Dial returns at once; the first call connects.
func Dial(servers []string, o Options) (*Conn, error) {
	c := &Conn{resolver: manual.NewBuilderWithScheme("holdco"), servers: servers}
	c.resolver.InitialState(state(servers))
	transport := insecure.NewCredentials()
	if o.TLS != nil {
		transport = credentials.NewTLS(o.TLS)
	}
	var err error
	c.ClientConn, err = grpc.NewClient("holdco:///cluster",
		grpc.WithResolvers(c.resolver),
		grpc.WithContextDialer(dial),
		grpc.WithTransportCredentials(transport),
		grpc.WithPerRPCCredentials(headers{o.Token}),
		grpc.WithDefaultServiceConfig(`{"loadBalancingConfig": [{"round_robin": {}}]}`),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(MaxMessage)),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingEvery, Timeout: pingEvery}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: 10 * time.Second,
		}),
		grpc.WithUnaryInterceptor(repeat(o.Patience)),
	)
	return c, err
}

func state(servers []string) resolver.State {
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
	c.resolver.UpdateState(state(servers))
	return true
}

type headers struct{ token string }

func (headers) RequireTransportSecurity() bool { return false }

func (h headers) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	md := map[string]string{VersionKey: Version}
	if h.token != "" {
		md["authorization"] = "Bearer " + h.token
	}
	return md, nil
}

func repeat(patience time.Duration) grpc.UnaryClientInterceptor {
	return func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		if patience == 0 {
			return invoke(ctx, method, request, reply, conn, opts...)
		}
		ctx = metadata.AppendToOutgoingContext(ctx, RequestIDKey, rand.Text())
		return Repeat(ctx, patience, func() error { return invoke(ctx, method, request, reply, conn, opts...) })
	}
}

// Repeat calls try until it returns something other than Unavailable, for at most patience after
// the first failure.
func Repeat(ctx context.Context, patience time.Duration, try func() error) error {
	var giveUp time.Time
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		err := try()
		if status.Code(err) != codes.Unavailable {
			return err
		}
		if giveUp.IsZero() {
			giveUp = time.Now().Add(patience)
		}
		if time.Now().After(giveUp) || !Sleep(ctx, pause) {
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
