package wire

import (
	"crypto/ed25519"
	"fmt"
)

// Sign sets the request's public key, and adds a signature which proves that the sender holds the private key.
func (r *JoinRequest) Sign(key ed25519.PrivateKey) {
	r.PublicKey = key.Public().(ed25519.PublicKey)
	r.Signature = ed25519.Sign(key, r.signedText())
}

// Signed reports whether the request was made by the holder of its public key.
func (r *JoinRequest) Signed() bool {
	return len(r.GetPublicKey()) == ed25519.PublicKeySize && ed25519.Verify(r.GetPublicKey(), r.signedText(), r.GetSignature())
}

// signedText includes the token's secret, so that a signature is not valid with another token, or in another cluster.
func (r *JoinRequest) signedText() []byte {
	return fmt.Appendf(nil, "holdco join 1\n%q %q %x", r.GetRole(), r.GetName(), r.GetSecret())
}
