package kubenode

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"

	"holdco/internal/guestnet"
	"holdco/office/guestcmd"
)

// writeKeys creates a CA, whose key it discards, a key for signing service account tokens, and one certificate. All of the node's
// programs share that certificate, since they all run as the sandbox's root anyway.
func (n *node) writeKeys() (guestcmd.KubeCredentials, error) {
	var errs []error
	write := func(name, kind string, der []byte, err error) []byte {
		text := pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
		errs = append(errs, err, os.WriteFile(filepath.Join(n.Data, name), text, 0o600))
		return text
	}
	var keys [3]*ecdsa.PrivateKey
	for i := range keys {
		var err error
		if keys[i], err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
			return guestcmd.KubeCredentials{}, err
		}
	}
	authority, own, accounts := keys[0], keys[1], keys[2]
	from, until := time.Now().Add(-24*time.Hour), time.Now().AddDate(10, 0, 0)
	ca := &x509.Certificate{Subject: pkix.Name{CommonName: "cluster"}, NotBefore: from, NotAfter: until,
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}
	leaf := &x509.Certificate{Subject: pkix.Name{CommonName: "node", Organization: []string{"system:masters"}}, NotBefore: from, NotAfter: until,
		DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), guestnet.Guest.Addr().AsSlice()},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}}

	var c guestcmd.KubeCredentials
	der, err := x509.CreateCertificate(rand.Reader, ca, ca, authority.Public(), authority)
	c.CA = write("ca.pem", "CERTIFICATE", der, err)
	der, err = x509.CreateCertificate(rand.Reader, leaf, ca, own.Public(), authority)
	c.Certificate = write("node.pem", "CERTIFICATE", der, err)
	der, err = x509.MarshalECPrivateKey(own)
	c.Key = write("node.key", "EC PRIVATE KEY", der, err)
	der, err = x509.MarshalECPrivateKey(accounts)
	write("accounts.key", "EC PRIVATE KEY", der, err)
	return c, errors.Join(errs...)
}
