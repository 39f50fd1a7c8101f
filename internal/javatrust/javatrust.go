// Package javatrust puts certificate authorities in the form that Java reads, since it ignores the
// system's bundle. It never handles a private key.
package javatrust

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/asn1"
	"encoding/hex"
	"encoding/pem"

	"software.sslmate.com/src/go-pkcs12"
)

// Store returns a PKCS #12 trust store, with no password, of the certificates in a PEM bundle. It
// leaves out any that is cut short, as other users of a bundle do.
func Store(bundle []byte) ([]byte, error) {
	var entries []pkcs12.TrustStoreEntry
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		// Parsing each one in full would slow the start of every sandbox.
		if extra, err := asn1.Unmarshal(block.Bytes, new(asn1.RawValue)); err == nil && len(extra) == 0 && block.Type == "CERTIFICATE" {
			cert := &x509.Certificate{Raw: block.Bytes}
			// Java keeps one entry for each name, and two authorities may share a subject.
			digest := sha256.Sum256(cert.Raw)
			entries = append(entries, pkcs12.TrustStoreEntry{Cert: cert, FriendlyName: hex.EncodeToString(digest[:16])})
		}
	}
	return pkcs12.Passwordless.EncodeTrustStoreEntries(entries, "")
}
