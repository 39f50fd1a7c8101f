package javatrust_test

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"slices"
	"testing"

	"software.sslmate.com/src/go-pkcs12"

	"holdco/guest/internal/javatrust"
	"holdco/netguard"
)

func TestAStoreHoldsEachReadableCertificate(t *testing.T) {
	bundle := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: []byte("cut short")}), "# a comment\n"...)
	var held []pkcs12.TrustStoreEntry
	// Grow the bundle until the store is large enough that DER needs three bytes for its length.
	for len(bundle) < 100<<10 {
		entries, err := javatrust.Entries(bundle)
		if err != nil {
			t.Fatal(err)
		}
		store := append(javatrust.Head(len(entries)), entries...)
		if want, err := pkcs12.Passwordless.EncodeTrustStoreEntries(held, ""); err != nil || !slices.Equal(store, want) {
			t.Fatalf("%d certificates gave\n%x\nand another encoder gives\n%x, %v", len(held), store, want, err)
		}
		ca, err := netguard.NewCA()
		if err != nil {
			t.Fatal(err)
		}
		block, _ := pem.Decode(ca.PEM())
		digest := sha256.Sum256(block.Bytes)
		held = append(held, pkcs12.TrustStoreEntry{Cert: &x509.Certificate{Raw: block.Bytes}, FriendlyName: hex.EncodeToString(digest[:16])})
		bundle = append(bundle, ca.PEM()...)
	}
}
