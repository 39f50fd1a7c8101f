package wire

import (
	"crypto/ed25519"
	"fmt"
)

// Sign makes the request one for key, and proves that its sender holds that key.
func (r *JoinRequest) Sign(key ed25519.PrivateKey) {
	r.PublicKey = key.Public().(ed25519.PublicKey)
	r.Signature = ed25519.Sign(key, r.signedText())
}

// Signed reports whether the request was made by the holder of its public key.
func (r *JoinRequest) Signed() bool {
	return len(r.GetPublicKey()) == ed25519.PublicKeySize && ed25519.Verify(r.GetPublicKey(), r.signedText(), r.GetSignature())
}

// signedText has the token's secret in it, so that a signature is good with no other token, and in no other cluster.
func (r *JoinRequest) signedText() []byte {
	return fmt.Appendf(nil, "holdco join 1\n%q %q %x", r.GetRole(), r.GetName(), r.GetSecret())
}
