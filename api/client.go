// Package api is Holdco's public interface: the messages and services of the gRPC and JSON APIs, and a Go client for them.
// Servers, hosts, sandboxes and the holdco command all share it. It is the only package that other programs should import.
package api

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"net"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/internal/chunks"
	"holdco/internal/node"
	"holdco/internal/pki"
	"holdco/internal/rpc"
	"holdco/internal/token"
)

// retryTimeout is how long a call is retried while the cluster has no leader.
const retryTimeout = 15 * time.Second

// Config says how to find a cluster: by Token, or by DataDir.
type Config struct {
	// Token is an API token. It names the servers and the CA to trust.
	Token string
	// Addr replaces the token's servers with these --listen addresses, separated by commas, or
	// with one --http address written as http://HOST:PORT.
	Addr string
	// DataDir is the data folder of a server that runs on this machine. A client that can read the folder is an admin.
	DataDir string
}

// Client calls a cluster through any of its servers.
type Client struct {
	EngineClient
	OfficeClient
	ProductionClient
	SweepsClient
	conn *rpc.Conn
}

// Dial connects to a cluster, and fails at once if no server answers.
func Dial(ctx context.Context, config Config) (*Client, error) {
	servers, options, err := config.resolve()
	if err != nil {
		return nil, err
	}
	if options.TLS != nil {
		if _, err := rpc.Reach(ctx, servers, options.TLS); err != nil {
			return nil, err
		}
	}
	options.RetryTimeout, options.KeepStreams = retryTimeout, true
	conn := rpc.Dial(servers, options)
	return &Client{NewEngineClient(conn), NewOfficeClient(conn), NewProductionClient(conn), NewSweepsClient(conn), conn}, nil
}

func (c Config) resolve() ([]string, rpc.Options, error) {
	anyServer := pki.Peer{Role: pki.Server}
	if c.DataDir != "" {
		state, err := node.Read(c.DataDir)
		if err != nil {
			return nil, rpc.Options{}, err
		}
		if !state.Member() || state.Role != pki.Server {
			return nil, rpc.Options{}, fmt.Errorf("%s is not a server's data folder; name the one that `holdco dev` or `holdco server` runs on", c.DataDir)
		}
		return []string{state.Local}, rpc.Options{TLS: state.Identity.ClientTLS(anyServer, pki.GRPC)}, nil
	}
	if c.Token == "" {
		return nil, rpc.Options{}, errors.New("no token is set; make one with `holdco token create --role admin` on a server, and put it in HOLDCO_TOKEN")
	}
	t, err := token.Parse(c.Token)
	if err != nil {
		return nil, rpc.Options{}, err
	}
	options := rpc.Options{Token: t.Encode()}
	if address, ok := strings.CutPrefix(c.Addr, "http://"); ok {
		return []string{strings.TrimSuffix(address, "/")}, options, nil
	}
	options.TLS = pki.Pinned(t.CA, anyServer, pki.GRPC)
	if c.Addr == "" {
		return t.Servers, options, nil
	}
	var servers []string
	for address := range strings.SplitSeq(c.Addr, ",") {
		address = strings.TrimSuffix(strings.TrimPrefix(strings.TrimSpace(address), "https://"), "/")
		if _, _, err := net.SplitHostPort(address); err != nil {
			address = net.JoinHostPort(strings.Trim(address, "[]"), "7400")
		}
		servers = append(servers, address)
	}
	return servers, options, nil
}

// Close ends the client's connections.
func (c *Client) Close() error { return c.conn.Close() }

// Upload stores the contents of r as a blob.
func Upload(ctx context.Context, engine EngineClient, r io.Reader) (*Blob, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := engine.PutBlob(ctx)
	if err != nil {
		return nil, err
	}
	return chunks.Upload(r, func(data []byte) *Chunk { return &Chunk{Data: data} }, stream)
}

// Download returns a reader of a blob's bytes. The reader fails at its end if the bytes don't match the blob's digest. Cancel ctx
// to stop early.
func Download(ctx context.Context, engine EngineClient, blob *Blob) (io.Reader, error) {
	stream, err := engine.GetBlob(ctx, blob)
	if err != nil {
		return nil, err
	}
	return &verifyingReader{chunks.Reader(stream.Recv), sha256.New(), blob.GetDigest()}, nil
}

type verifyingReader struct {
	from   io.Reader
	hash   hash.Hash
	digest string
}

func (v *verifyingReader) Read(p []byte) (int, error) {
	n, err := v.from.Read(p)
	v.hash.Write(p[:n])
	if errors.Is(err, io.EOF) && fmt.Sprintf("sha256:%x", v.hash.Sum(nil)) != v.digest {
		return n, fmt.Errorf("the bytes that came for the blob %s do not match it; run `holdco blob check`", v.digest)
	}
	return n, err
}

// ClockOffset returns how far this machine's clock is ahead of the cluster's time (negative if behind), less any difference that
// network delay could explain. It works with any token. It returns 0 if the cluster does not answer, or runs the first release.
func (c *Client) ClockOffset(ctx context.Context) time.Duration {
	var header metadata.MD
	asked := time.Now()
	if _, err := c.GetCaller(ctx, &emptypb.Empty{}, grpc.Header(&header)); err != nil || len(header.Get(rpc.TimeKey)) == 0 {
		return 0
	}
	told, err := time.Parse(time.RFC3339Nano, header.Get(rpc.TimeKey)[0])
	if err != nil {
		return 0
	}
	return rpc.ClockAhead(told, asked)
}
