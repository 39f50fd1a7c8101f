// Package javatrust puts certificate authorities in the form that Java reads, since it ignores the
// system's bundle. It never handles a private key.
package javatrust

import (
	"crypto/sha256"
	"encoding/asn1"
	"encoding/hex"
	"encoding/pem"

	"golang.org/x/crypto/cryptobyte"
	tags "golang.org/x/crypto/cryptobyte/asn1"
)

// The names of RFC 7292, and the attribute by which Java knows a trusted certificate.
var (
	oidData         = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 7, 1}
	oidCertBag      = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 12, 10, 1, 3}
	oidX509         = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 9, 22, 1}
	oidFriendlyName = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 9, 20}
	oidTrustedFor   = asn1.ObjectIdentifier{2, 16, 840, 1, 113894, 746875, 1, 1}
	oidAnyUsage     = asn1.ObjectIdentifier{2, 5, 29, 37, 0}
)

// bmpString is the tag of text in UTF-16.
const bmpString = tags.Tag(30)

type (
	builder = cryptobyte.Builder
	content = cryptobyte.BuilderContinuation
)

// Store returns a PKCS #12 trust store, with no password, of the certificates in a PEM bundle. It leaves out any
// that is cut short, as other users of a bundle do. It writes into one buffer, because every sandbox's start
// waits for it, and an encoder that goes by reflection takes as long as all the rest of init.
func Store(bundle []byte) ([]byte, error) {
	bags := func(b *builder) {
		for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
			if der := cryptobyte.String(block.Bytes); block.Type == "CERTIFICATE" && der.SkipASN1(tags.SEQUENCE) && der.Empty() {
				addBag(b, block.Bytes)
			}
		}
	}
	b := cryptobyte.NewBuilder(make([]byte, 0, len(bundle)))
	b.AddASN1(tags.SEQUENCE, func(b *builder) {
		const version = 3
		b.AddASN1Int64(version)
		data(data(bags))(b)
	})
	return b.Bytes()
}

// data is a ContentInfo that holds a sequence of items.
func data(items content) content {
	return typed(oidData, explicit(within(tags.OCTET_STRING, within(tags.SEQUENCE, items))))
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

// typed is a sequence of a name and what it names.
func typed(name asn1.ObjectIdentifier, value content) content {
	return within(tags.SEQUENCE, func(b *builder) {
		b.AddASN1ObjectIdentifier(name)
		value(b)
	})
}

func explicit(inner content) content {
	return within(tags.Tag(0).ContextSpecific().Constructed(), inner)
}

func within(tag tags.Tag, inner content) content { return func(b *builder) { b.AddASN1(tag, inner) } }
