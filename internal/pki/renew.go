package pki

import (
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"time"
)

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

// CallerKey returns the key fingerprint of the client of a ServerTLS connection, or "" if the client sent no certificate.
func CallerKey(state tls.ConnectionState) string {
	if len(state.VerifiedChains) == 0 {
		return ""
	}
	key, _ := state.VerifiedChains[0][0].PublicKey.(ed25519.PublicKey) // The CA certifies no other kind of key.
	return Fingerprint(key)
}
