package netguard

import (
	"bytes"
	"crypto/x509"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// trusts reports whether a guest whose trusted CA is given, and whose time is clock, accepts signer's certificate for host.
func trusts(given, signer *CA, host string, clock time.Time) bool {
	_, err := must(signer.leaf(host)).Leaf.Verify(x509.VerifyOptions{DNSName: host, Roots: pool(given), CurrentTime: clock})
	return err == nil
}

func TestCertificatesSuitStrictClientsAndSlowClocks(t *testing.T) {
	ca := must(LoadOrCreateCA(t.TempDir()))
	root, leaf := ca.root.Leaf, must(ca.leaf("example.com")).Leaf
	if len(root.SubjectKeyId) == 0 || !bytes.Equal(leaf.AuthorityKeyId, root.SubjectKeyId) {
		t.Error("the key identifiers don't chain")
	}
	if root.KeyUsage&x509.KeyUsageCertSign == 0 || !root.MaxPathLenZero || leaf.IsCA || !leaf.BasicConstraintsValid ||
		!slices.Equal(leaf.ExtKeyUsage, []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}) {
		t.Error("the usages or the constraints are wrong")
	}
	for _, host := range []string{"example.com", "203.0.113.9"} {
		if !trusts(ca, ca, host, time.Now().AddDate(0, -9, 0)) {
			t.Errorf("a guest whose clock is nine months slow refuses %s", host)
		}
	}
}

func TestARestartKeepsTheCAAndARenewalOverlaps(t *testing.T) {
	dir, now := t.TempDir(), time.Now()
	first := must(loadCA(dir, now))
	if again := must(loadCA(dir, now.Add(caRenewal-time.Hour))); !bytes.Equal(again.PEM(), first.PEM()) {
		t.Fatal("a restart changed the CA")
	}
	announced := must(loadCA(dir, now.Add(caRenewal)))
	during := must(loadCA(dir, now.Add(caRenewal+caOverlap-time.Hour)))
	renewed := must(loadCA(dir, now.Add(caRenewal+caOverlap)))
	if !trusts(first, announced, "a.com", now) || !trusts(first, during, "a.com", now) || !trusts(announced, renewed, "a.com", now) {
		t.Error("a guest was cut off by the renewal")
	}
	if trusts(renewed, first, "a.com", now) {
		t.Error("the old CA is still trusted")
	}
	if later := must(loadCA(dir, now.Add(caRenewal+2*caOverlap))); !bytes.Equal(later.PEM(), renewed.PEM()) {
		t.Error("a restart changed the renewed CA")
	}
}

func TestADamagedCAIsNotReplaced(t *testing.T) {
	path := filepath.Join(t.TempDir(), caFile)
	if err := os.WriteFile(path, []byte("cut"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := LoadOrCreateCA(filepath.Dir(path)); err == nil || !strings.Contains(err.Error(), "restore it") || string(must(os.ReadFile(path))) != "cut" {
		t.Errorf("got %v", err)
	}
}
