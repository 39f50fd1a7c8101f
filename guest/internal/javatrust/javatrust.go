// Package javatrust writes certificate authorities as a PKCS #12 trust store, since Java ignores the system's PEM bundle.
// It runs inside a sandbox, in init, and never handles a private key.
package javatrust

import (
	"bytes"
	"crypto/sha256"
	"encoding/asn1"
	"encoding/binary"
	"encoding/hex"
	"encoding/pem"
	"slices"

	"golang.org/x/crypto/cryptobyte"
	tags "golang.org/x/crypto/cryptobyte/asn1"
)

// Object identifiers from RFC 7292, and the attribute that marks a certificate as trusted for Java.
var (
	oidCertBag      = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 12, 10, 1, 3}
	oidX509         = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 9, 22, 1}
	oidFriendlyName = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 9, 20}
	oidTrustedFor   = asn1.ObjectIdentifier{2, 16, 840, 1, 113894, 746875, 1, 1}
	oidAnyUsage     = asn1.ObjectIdentifier{2, 5, 29, 37, 0}
)

// The DER encodings of the identifier for plain data (1.2.840.113549.1.7.1), and of the version number 3.
var (
	encodedData    = []byte{0x06, 0x09, 0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 0x01, 0x07, 0x01}
	encodedVersion = []byte{0x02, 0x01, 0x03}
)

const (
	bmpString   = tags.Tag(30) // text in UTF-16
	explicitTag = tags.Tag(0xa0)
)

type (
	builder = cryptobyte.Builder
	content = cryptobyte.BuilderContinuation
)

// Entries returns the trust store's entries for the certificates in a PEM bundle. It skips truncated certificates, as other
// readers of a bundle do. It encodes by hand into one buffer, because every sandbox's start waits for it, and an encoder
// that uses reflection takes as long as all the rest of init.
func Entries(bundle []byte) ([]byte, error) {
	b := cryptobyte.NewBuilder(make([]byte, 0, len(bundle)))
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		if der := cryptobyte.String(block.Bytes); block.Type == "CERTIFICATE" && der.SkipASN1(tags.SEQUENCE) && der.Empty() {
			addBag(b, block.Bytes)
		}
	}
	return b.Bytes()
}

// Head returns the header of a store with no password, whose entries take size bytes. The header and the entries are the
// whole file.
func Head(size int) []byte {
	var head []byte
	enclose := func(tag tags.Tag, first ...byte) {
		head = slices.Concat([]byte{byte(tag)}, length(len(first)+len(head)+size), first, head)
	}
	for range 2 { // The entries are nested in two levels of PKCS #7 ContentInfo.
		enclose(tags.SEQUENCE)
		enclose(tags.OCTET_STRING)
		enclose(explicitTag)
		enclose(tags.SEQUENCE, encodedData...)
	}
	enclose(tags.SEQUENCE, encodedVersion...)
	return head
}

// length encodes a length in DER's shortest form.
func length(n int) []byte {
	const long = 0x80
	if n < long {
		return []byte{byte(n)}
	}
	digits := bytes.TrimLeft(binary.BigEndian.AppendUint64(nil, uint64(n)), "\x00")
	return append([]byte{long | byte(len(digits))}, digits...)
}

func addBag(b *builder, cert []byte) {
	// Java keeps one entry for each name, and two authorities may share a subject.
	digest := sha256.Sum256(cert)
	name := func(b *builder) {
		for _, digit := range hex.EncodeToString(digest[:16]) {
			b.AddUint16(uint16(digit))
		}
	}
	typed(oidCertBag, func(b *builder) {
		explicit(typed(oidX509, explicit(func(b *builder) { b.AddASN1OctetString(cert) })))(b)
		b.AddASN1(tags.SET, func(b *builder) {
			typed(oidTrustedFor, within(tags.SET, func(b *builder) { b.AddASN1ObjectIdentifier(oidAnyUsage) }))(b)
			typed(oidFriendlyName, within(tags.SET, within(bmpString, name)))(b)
		})
	})(b)
}

// typed encodes a sequence of an object identifier and its value.
func typed(name asn1.ObjectIdentifier, value content) content {
	return within(tags.SEQUENCE, func(b *builder) {
		b.AddASN1ObjectIdentifier(name)
		value(b)
	})
}

func explicit(inner content) content { return within(explicitTag, inner) }

func within(tag tags.Tag, inner content) content { return func(b *builder) { b.AddASN1(tag, inner) } }
