package javatrust_test

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/pem"
	"slices"
	"testing"

	"software.sslmate.com/src/go-pkcs12"

	"holdco/internal/javatrust"
	"holdco/netguard"
)

func TestAStoreHoldsEachReadableCertificate(t *testing.T) {
	ca, err := netguard.LoadOrCreateCA(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	broken := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: []byte("cut short")})
	store, err := javatrust.Store(slices.Concat(broken, []byte("# a comment\n"), ca.PEM()))
	if err != nil {
		t.Fatal(err)
	}
	certs, err := pkcs12.DecodeTrustStore(store, "")
	if want, _ := pem.Decode(ca.PEM()); err != nil || len(certs) != 1 || !slices.Equal(certs[0].Raw, want.Bytes) {
		t.Fatalf("got %d certificates and %v, want the one CA", len(certs), err)
	}
	digest := sha256.Sum256(certs[0].Raw)
	want, err := pkcs12.Passwordless.EncodeTrustStoreEntries([]pkcs12.TrustStoreEntry{{Cert: certs[0], FriendlyName: hex.EncodeToString(digest[:16])}}, "")
	if err != nil || !slices.Equal(store, want) {
		t.Errorf("got\n%x\nand another encoder gives\n%x, %v", store, want, err)
	}
	if _, err := javatrust.Store(nil); err != nil {
		t.Errorf("an empty bundle: %v", err)
	}
}
