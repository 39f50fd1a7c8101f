package pki

import (
	"crypto/ed25519"
	"crypto/x509"
	"slices"
)

// Sign returns the CA's signature of a message, with which anyone who has the CA's certificate can tell that this cluster wrote the
// message. The signature is valid only for the same purpose. Only a server can sign.
func (id *Identity) Sign(purpose string, message []byte) []byte {
	return ed25519.Sign(id.CAKey, signedText(purpose, message))
}

// SignedBy reports whether the cluster whose CA has the certificate ca made a signature with Sign.
func SignedBy(ca []byte, purpose string, message, signature []byte) bool {
	certificate, err := x509.ParseCertificate(ca)
	if err != nil {
		return false
	}
	key, ok := certificate.PublicKey.(ed25519.PublicKey)
	return ok && ed25519.Verify(key, signedText(purpose, message), signature)
}

// signedText starts with a letter, so it can't be taken for a certificate, which the same key signs.
func signedText(purpose string, message []byte) []byte {
	return slices.Concat([]byte("holdco "+purpose+"\n"), message)
}

// ClusterIDOf returns the id of the cluster whose CA has the certificate ca.
func ClusterIDOf(ca []byte) string { return (&Identity{CA: ca}).ClusterID() }
