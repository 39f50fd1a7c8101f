// Package pki has the cluster's certificate authority, which runs on servers, and the TLS settings that servers, agents and
// clients use with it. A peer is identified by the role and name in its certificate, never by its address. The package touches no
// files.
package pki

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"errors"
	"fmt"
	"sync"
	"time"
)

// These are the roles that a certificate can have.
const (
	Server = "server"
	Agent  = "agent"
)

const (
	caLifetime = 30 * 365 * 24 * time.Hour
	// Lifetime is how long a node's certificate lasts by default. It is renewed after a third of that.
	Lifetime = 90 * 24 * time.Hour
	// backdate lets a node with a slow clock accept a certificate that was made a moment ago.
	backdate = 24 * time.Hour
)

// Peer is the role and the name in a node's certificate.
type Peer struct{ Role, Name string }

func (p Peer) String() string { return p.Role + "/" + p.Name }

// peerOf reads a certificate, which must already have been verified.
func peerOf(cert *x509.Certificate) Peer {
	if len(cert.Subject.OrganizationalUnit) != 1 {
		return Peer{}
	}
	return Peer{Role: cert.Subject.OrganizationalUnit[0], Name: cert.Subject.CommonName}
}

// Identity holds a node's keys, and its certificates in DER.
type Identity struct {
	Key         ed25519.PrivateKey `json:"key"`
	Certificate []byte             `json:"certificate,omitempty"`
	CA          []byte             `json:"ca,omitempty"`
	GossipKey   []byte             `json:"gossip_key,omitempty"`
	// Only servers hold these two keys. SealKey encrypts secrets, so that Raft's log never holds their values.
	CAKey   ed25519.PrivateKey `json:"ca_key,omitempty"`
	SealKey []byte             `json:"seal_key,omitempty"`

	// renewing guards Certificate, which handshakes read while Renew may replace it.
	renewing sync.RWMutex
}

// NewIdentity returns an identity with a new key and no certificate yet.
func NewIdentity() *Identity {
	return &Identity{Key: ed25519.NewKeyFromSeed(randomKey())}
}

// randomKey returns 32 random bytes, which is the size of both an Ed25519 seed and an AES-256 key.
func randomKey() []byte {
	b := make([]byte, 32)
	rand.Read(b)
	return b
}

// NewCluster makes a CA and returns the identity of its first server.
func NewCluster(name string) (*Identity, error) {
	id := NewIdentity()
	id.CAKey, id.GossipKey, id.SealKey = ed25519.NewKeyFromSeed(randomKey()), randomKey(), randomKey()
	ca := template(pkix.Name{CommonName: "Holdco cluster CA"}, caLifetime)
	ca.IsCA, ca.MaxPathLenZero, ca.KeyUsage = true, true, x509.KeyUsageCertSign
	var err error
	if id.CA, err = x509.CreateCertificate(rand.Reader, ca, ca, id.CAKey.Public(), id.CAKey); err != nil {
		return nil, err
	}
	id.Certificate, err = id.Issue(Peer{Server, name}, id.PublicKey(), Lifetime)
	return id, err
}

func template(subject pkix.Name, lifetime time.Duration) *x509.Certificate {
	now := time.Now()
	return &x509.Certificate{Subject: subject, NotBefore: now.Add(-backdate), NotAfter: now.Add(lifetime), BasicConstraintsValid: true}
}

// PublicKey returns the node's public key, in the form that Issue takes.
func (id *Identity) PublicKey() []byte { return id.Key.Public().(ed25519.PublicKey) }

// Issue returns a certificate for peer's Ed25519 public key. It needs the CA's key, which only servers have.
func (id *Identity) Issue(peer Peer, publicKey []byte, lifetime time.Duration) ([]byte, error) {
	if len(id.CAKey) != ed25519.PrivateKeySize {
		return nil, errors.New("this node does not hold the CA's key; only a server can issue certificates")
	}
	if len(publicKey) != ed25519.PublicKeySize {
		return nil, errors.New("the public key is not an Ed25519 key")
	}
	ca, err := x509.ParseCertificate(id.CA)
	if err != nil {
		return nil, fmt.Errorf("reading the CA's certificate: %w", err)
	}
	leaf := template(pkix.Name{OrganizationalUnit: []string{peer.Role}, CommonName: peer.Name}, lifetime)
	leaf.KeyUsage = x509.KeyUsageDigitalSignature
	leaf.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
	return x509.CreateCertificate(rand.Reader, leaf, ca, ed25519.PublicKey(publicKey), id.CAKey)
}

// Pin returns the hash of the CA's certificate, as tokens carry it.
func (id *Identity) Pin() [sha256.Size]byte { return sha256.Sum256(id.CA) }

// ClusterID returns the cluster's id, which is derived from its CA.
func (id *Identity) ClusterID() string {
	pin := id.Pin()
	return hex.EncodeToString(pin[:8])
}

// RenewalTimes returns when the node's certificate should be renewed, and when it expires. Both are in the past if the certificate
// can't be read.
func (id *Identity) RenewalTimes() (renew, expiry time.Time) {
	id.renewing.RLock()
	defer id.renewing.RUnlock()
	leaf, err := x509.ParseCertificate(id.Certificate)
	if err != nil {
		return renew, expiry
	}
	issued := leaf.NotBefore.Add(backdate)
	return issued.Add(leaf.NotAfter.Sub(issued) / 3), leaf.NotAfter
}

// Renew starts using a new certificate for the same key.
func (id *Identity) Renew(certificate []byte) {
	id.renewing.Lock()
	defer id.renewing.Unlock()
	id.Certificate = certificate
}

// Fingerprint returns the hash of a public key. It identifies a node across renewals of its certificate.
func Fingerprint(publicKey []byte) string {
	sum := sha256.Sum256(publicKey)
	return hex.EncodeToString(sum[:])
}

// NewAEAD returns AES-256-GCM with random nonces, under a key that is derived from secret for one purpose.
func NewAEAD(secret []byte, purpose string) (cipher.AEAD, error) {
	key, err := hkdf.Key(sha256.New, secret, nil, purpose, 32)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}
