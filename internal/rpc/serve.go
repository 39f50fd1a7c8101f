package rpc

import (
	"context"
	"crypto/tls"
	"errors"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/peer"

	"holdco/internal/node"
	"holdco/internal/pki"
)

// NewServer returns a gRPC server for connections whose TLS handshake is already done, because the port is shared with other
// protocols.
func NewServer() *grpc.Server {
	return grpc.NewServer(
		grpc.Creds(establishedTLS{credentials.NewTLS(nil)}),
		grpc.MaxRecvMsgSize(MaxMessage),
		grpc.MaxHeaderListSize(node.MaxHeaders),
		grpc.WaitForHandlers(true),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: pingInterval, Timeout: streamSilenceTimeout}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: pingInterval / 2, PermitWithoutStream: true}),
	)
}

// Caller returns the node that made a call, and its key's fingerprint. Both are empty if the caller sent no certificate.
func Caller(ctx context.Context) (node pki.Peer, key string) {
	if p, ok := peer.FromContext(ctx); ok {
		if info, ok := p.AuthInfo.(credentials.TLSInfo); ok {
			return pki.Caller(info.State)
		}
	}
	return pki.Peer{}, ""
}

// establishedTLS is gRPC's TLS without the server's handshake.
type establishedTLS struct {
	credentials.TransportCredentials
}

func (establishedTLS) ServerHandshake(conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	secure, ok := conn.(*tls.Conn)
	if !ok {
		return nil, nil, errors.New("the connection is not TLS")
	}
	return conn, credentials.TLSInfo{State: secure.ConnectionState()}, nil
}
