package javatrust_test

import (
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
		t.Errorf("got %d certificates and %v, want the one CA", len(certs), err)
	}
	if _, err := javatrust.Store(nil); err != nil {
		t.Errorf("an empty bundle: %v", err)
	}
}
