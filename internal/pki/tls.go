package pki

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
)

// The protocols of a node's mTLS port, as ALPN names them. The digit is the protocol's version.
const (
	GRPC   = "h2"
	Raft   = "holdco-raft/2"
	Tunnel = "holdco-tunnel/1"
	// FirstRaft differs from Raft only in that the first release speaks it.
	FirstRaft = "holdco-raft/1"
)

// ErrOtherCluster means that the peer's certificate is from another CA.
var ErrOtherCluster = errors.New("it belongs to another cluster")

// Pinned returns the settings of a client that has no certificate and trusts the CA with this hash.
// The peer must have want's role, and its name too if that is set.
func Pinned(pin [sha256.Size]byte, want Peer, protocol string) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13,
		NextProtos: []string{protocol},
		// The usual check is by host name against the system's roots; VerifyConnection replaces it.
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

// certificate is asked for at each handshake, so that a renewal needs no restart.
func (id *Identity) certificate() (*tls.Certificate, error) {
	id.renewing.RLock()
	defer id.renewing.RUnlock()
	return &tls.Certificate{Certificate: [][]byte{id.Certificate, id.CA}, PrivateKey: id.Key}, nil
}

// ClientTLS returns the settings for calling want as this node.
func (id *Identity) ClientTLS(want Peer, protocol string) *tls.Config {
	config := Pinned(id.Pin(), want, protocol)
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return id.certificate() }
	return config
}

// ServerTLS returns the settings for this node's port. A caller may come without a certificate, as
// those with a token do, so each protocol must check Caller.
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
		// A resumed session would outlive the certificate that it began with.
		SessionTicketsDisabled: true,
		ClientAuth:             tls.VerifyClientCertIfGiven, ClientCAs: roots,
	}, nil
}

// Caller is who opened a connection to ServerTLS, or the zero Peer if it showed no certificate.
func Caller(state tls.ConnectionState) Peer {
	if len(state.VerifiedChains) == 0 {
		return Peer{}
	}
	return peerOf(state.VerifiedChains[0][0])
}
