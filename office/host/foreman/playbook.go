package foreman

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"sync"
	"time"

	"holdco/internal/models"
	"holdco/office/internal/officerpc"
	"holdco/office/playbook"
)

// playbookServer answers a scripted worker's model requests from a playbook, in place of a provider.
type playbookServer struct {
	own []*playbook.Playbook
	err error
}

func newPlaybookServer(brief *officerpc.Brief) *playbookServer {
	if len(brief.GetPlaybook()) == 0 {
		return &playbookServer{}
	}
	own, err := playbook.Parse(brief.GetModel(), brief.GetPlaybook())
	return &playbookServer{[]*playbook.Playbook{own}, err}
}

func (s *playbookServer) answer(w http.ResponseWriter, r *http.Request, key string) {
	switch {
	case s == nil:
		http.Error(w, "the worker has not started yet", http.StatusServiceUnavailable)
	case s.err != nil:
		http.Error(w, "this host's holdco can't read the playbook; upgrade it: "+s.err.Error(), http.StatusBadRequest)
	default:
		playbook.Handler(key, s.own...).ServeHTTP(w, r)
	}
}

type tlsIdentity struct {
	config *tls.Config
	roots  *x509.CertPool
}

// playbookIdentity returns the self-signed certificate with which this process serves playbooks. netguard verifies it as it would
// a provider's, and trusts it only on connections that are routed back to the host.
var playbookIdentity = sync.OnceValue(func() tlsIdentity {
	public, private, err := ed25519.GenerateKey(nil)
	must(err)
	template := &x509.Certificate{
		DNSNames: []string{models.PlaybookHost}, NotBefore: time.Unix(0, 0), NotAfter: time.Now().AddDate(100, 0, 0),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(err)
	certificate, err := x509.ParseCertificate(der)
	must(err)
	roots := x509.NewCertPool()
	roots.AddCert(certificate)
	return tlsIdentity{&tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}}, roots}
})

// must panics on an error. It is for steps that have no input, and so can fail only by a mistake in the code.
func must(err error) {
	if err != nil {
		panic(err)
	}
}
