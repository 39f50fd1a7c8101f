package netguard

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"
	lru "github.com/hashicorp/golang-lru/v2"

	"holdco/internal/diskroom"
)

const (
	caFile     = "netguard-ca.pem"
	nextCAFile = "netguard-ca-next.pem"
	// Once the root certificate's age reaches caRenewal, a successor is made. Guests are given both to trust, and the successor
	// starts signing only after caOverlap.
	caRenewal    = 365 * 24 * time.Hour
	caOverlap    = 30 * 24 * time.Hour
	caLifetime   = 20 * 365 * 24 * time.Hour
	leafLifetime = 30 * 24 * time.Hour
	leafReuse    = 24 * time.Hour
	maxLeaves    = 4096
	// Certificates are backdated because a guest's clock may be behind, as in a VM that was paused or has just booted.
	backdate = 300 * 24 * time.Hour
)

// CA signs the certificates that guests see where netguard terminates TLS. Only guests trust it.
type CA struct {
	root    tls.Certificate
	next    *x509.Certificate // the successor of root; nil until root is due for renewal
	leafKey *ecdsa.PrivateKey
	leaves  *lru.Cache[string, *tls.Certificate] // by host
}

func newCA(root tls.Certificate, next *x509.Certificate) (*CA, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	return &CA{root: root, next: next, leafKey: key, leaves: newCache[string, *tls.Certificate](maxLeaves)}, err
}

// LoadOrCreateCA returns the CA that is stored in dir, creating it the first time and renewing it when it is old. It never
// replaces a CA that it can't read, because every running sandbox trusts that CA.
func LoadOrCreateCA(dir string) (*CA, error) { return loadCA(dir, time.Now()) }

func loadCA(dir string, now time.Time) (*CA, error) {
	path, nextPath := filepath.Join(dir, caFile), filepath.Join(dir, nextCAFile)
	age := func(root tls.Certificate) time.Duration { return caLifetime - root.Leaf.NotAfter.Sub(now) }
	root, err := loadRoot(path, now)
	if err != nil {
		return nil, err
	}
	if age(root) < caRenewal {
		return newCA(root, nil)
	}
	next, err := loadRoot(nextPath, now)
	switch {
	case diskroom.Full(err): // The current root has years left, so a later start can create its successor.
		return newCA(root, nil)
	case err != nil:
		return nil, err
	case age(next) < caOverlap:
		return newCA(root, next.Leaf)
	}
	if err := os.Rename(nextPath, path); err != nil {
		return nil, fmt.Errorf("renewing netguard's CA: %w", err)
	}
	return newCA(next, nil)
}

func loadRoot(path string, now time.Time) (root tls.Certificate, err error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		text, err = createCA(path, now)
	}
	if err != nil {
		return root, fmt.Errorf("netguard's CA: %w", err)
	}
	if root, err = tls.X509KeyPair(text, text); err != nil {
		return root, fmt.Errorf("%s is damaged (%w); restore it, or remove it and restart the programs in this host's sandboxes", path, err)
	}
	return root, nil
}

// NewCA returns a CA that lives only in memory, for a sandbox that ends with this process.
func NewCA() (*CA, error) {
	text, err := newRoot(time.Now())
	if err != nil {
		return nil, err
	}
	root, err := tls.X509KeyPair(text, text)
	if err != nil {
		return nil, err
	}
	return newCA(root, nil)
}

// createCA keeps key and certificate in one file, so that a crash can't leave one without the other.
func createCA(path string, now time.Time) ([]byte, error) {
	text, err := newRoot(now)
	if err := errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700)); err != nil {
		return nil, err
	}
	return text, renameio.WriteFile(path, text, 0o600)
}

// newRoot returns a new root certificate and its key, in PEM.
func newRoot(now time.Time) ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{Organization: []string{"Holdco"}, CommonName: "Holdco netguard " + rand.Text()[:8]},
		NotBefore: time.Unix(0, 0), NotAfter: now.Add(caLifetime),
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
		IsCA:     true, BasicConstraintsValid: true, MaxPathLenZero: true,
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	return append(certificatePEM(cert), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})...), nil
}

func certificatePEM(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

// PEM returns the certificates that guests must trust: the current root, and its successor if it has one.
func (ca *CA) PEM() []byte {
	text := certificatePEM(ca.root.Leaf.Raw)
	if ca.next != nil {
		text = append(text, certificatePEM(ca.next.Raw)...)
	}
	return text
}

// leaf returns a certificate for a canonical name or an address.
func (ca *CA) leaf(host string) (*tls.Certificate, error) {
	now := time.Now()
	if cached, ok := ca.leaves.Get(host); ok && cached.Leaf.NotAfter.Sub(now) > leafLifetime-leafReuse {
		return cached, nil
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{Organization: []string{"Holdco netguard"}},
		NotBefore: now.Add(-backdate), NotAfter: now.Add(leafLifetime),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
	}
	if ip := net.ParseIP(host); ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else {
		template.DNSNames = []string{host}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, ca.root.Leaf, ca.leafKey.Public(), ca.root.PrivateKey)
	if err != nil {
		return nil, err
	}
	leaf := &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: ca.leafKey}
	if leaf.Leaf, err = x509.ParseCertificate(der); err != nil {
		return nil, err
	}
	ca.leaves.Add(host, leaf)
	return leaf, nil
}
