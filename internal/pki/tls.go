package pki

import (
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"time"
)

// These are the ALPN names of the protocols on a node's mTLS port. The digit after the slash is the protocol's version.
const (
	GRPC   = "h2"
	Raft   = "holdco-raft/2"
	Tunnel = "holdco-tunnel/1"
	// FirstRaft is the same protocol as Raft, under the only name that the first release knows.
	FirstRaft = "holdco-raft/1"
)

// ErrOtherCluster means that the peer's certificate is from another CA.
var ErrOtherCluster = errors.New("it belongs to another cluster")

// Pinned returns the TLS settings for a client that has no certificate, and trusts only the CA with the hash pin. The peer must
// have want's role, and also want's name if that is set.
func Pinned(pin [sha256.Size]byte, want Peer, protocol string) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13,
		NextProtos: []string{protocol},
		// The standard check is by host name against the system's roots. VerifyConnection replaces it.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			chain := state.PeerCertificates
			if len(chain) != 2 || sha256.Sum256(chain[1].Raw) != pin {
				return ErrOtherCluster
			}
			roots := x509.NewCertPool()
			roots.AddCert(chain[1])
			if _, err := chain[0].Verify(x509.VerifyOptions{Roots: roots}); err != nil {
				return err
			}
			if got := peerOf(chain[0]); got.Role != want.Role || (want.Name != "" && got.Name != want.Name) {
				return fmt.Errorf("it is %s, not the %s %s that was called", got, want.Role, want.Name)
			}
			return nil
		},
	}
}

// certificate returns the node's current certificate. Each handshake calls it, so a renewal needs no restart.
func (id *Identity) certificate() (*tls.Certificate, error) {
	id.renewing.RLock()
	defer id.renewing.RUnlock()
	return &tls.Certificate{Certificate: [][]byte{id.Certificate, id.CA}, PrivateKey: id.Key}, nil
}

// ClientTLS returns the TLS settings with which this node calls another node, whose certificate must match want.
func (id *Identity) ClientTLS(want Peer, protocol string) *tls.Config {
	config := Pinned(id.Pin(), want, protocol)
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return id.certificate() }
	return config
}

// ServerTLS returns the TLS settings for this node's port. It accepts clients without a certificate, because those with a token have
// none. So the handler of each protocol must use Caller to find out who is calling.
func (id *Identity) ServerTLS(protocols ...string) (*tls.Config, error) {
	ca, err := x509.ParseCertificate(id.CA)
	if err != nil {
		return nil, fmt.Errorf("reading the CA's certificate: %w", err)
	}
	roots := x509.NewCertPool()
	roots.AddCert(ca)
	return &tls.Config{
		MinVersion: tls.VersionTLS13, NextProtos: protocols,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return id.certificate() },
		// Resuming a TLS session skips the exchange of certificates, so a client could keep connecting without showing a current one.
		SessionTicketsDisabled: true,
		ClientAuth:             tls.VerifyClientCertIfGiven, ClientCAs: roots,
	}, nil
}

// Caller returns the client of a ServerTLS connection, and its key's fingerprint. Both are empty if the client sent no certificate.
func Caller(state tls.ConnectionState) (caller Peer, fingerprint string) {
	if len(state.VerifiedChains) == 0 {
		return Peer{}, ""
	}
	key, _ := state.VerifiedChains[0][0].PublicKey.(ed25519.PublicKey) // The CA certifies no other kind of key.
	return peerOf(state.VerifiedChains[0][0]), Fingerprint(key)
}

const (
	handshakeTimeout = 20 * time.Second
	acceptBackoff    = 50 * time.Millisecond
)

// Accept serves TLS on listener until it is closed. For each connection whose handshake completes, it calls handle on a new
// goroutine.
func Accept(listener net.Listener, config *tls.Config, handle func(*tls.Conn)) {
	for {
		raw, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil { // The error is temporary, such as running out of file descriptors.
			time.Sleep(acceptBackoff)
			continue
		}
		go func() {
			conn := tls.Server(raw, config)
			ctx, cancel := context.WithTimeout(context.Background(), handshakeTimeout)
			defer cancel()
			if conn.HandshakeContext(ctx) != nil {
				conn.Close()
				return
			}
			handle(conn)
		}()
	}
}
