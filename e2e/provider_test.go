//go:build full

package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"holdco/office/playbook"
)

// serveTLS has the machine stand in for sites on port 443. It returns the file that makes a host trust it.
func (m *machine) serveTLS(handler http.Handler, names ...string) (roots string) {
	t := m.t
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	template := &x509.Certificate{DNSNames: names, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	check(t, err)
	server := &http.Server{Handler: handler, TLSConfig: &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}}}
	go server.ServeTLS(m.listen(443), "", "") //nolint:errcheck // It only ends by being closed.
	t.Cleanup(func() { server.Close() })
	return write(t, "roots.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
}

// The providers are stand-ins that answer from the playbook, at the real names, on another machine.
func TestFirmGoesToItsProvider(t *testing.T) {
	const key = "made-up-key-4f1c9a7e"
	for _, c := range []struct{ model, host, path string }{
		{"anthropic/news-portal", "api.anthropic.com", ""},
		{"openrouter/vendor/news-portal", "openrouter.ai", "/api"},
	} {
		t.Run(c.host, func(t *testing.T) {
			source, err := playbook.Source("news-portal")
			check(t, err)
			model, err := playbook.Parse(strings.SplitN(c.model, "/", 2)[1], source)
			check(t, err)
			var requests atomic.Int64
			lan := newNetwork(t)
			provider := lan.machine()
			roots := provider.serveTLS(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				requests.Add(1)
				http.StripPrefix(c.path, playbook.Handler(key, model)).ServeHTTP(w, r)
			}), c.host)
			dev := lan.machine().withFile("/etc/hosts", provider.address+" "+c.host+"\n").with("SSL_CERT_FILE=" + roots).dev()
			file := firmFile(t, "playbook/news-portal", c.model)

			dev.feed("made-up-wrong-key", "secret", "set", "provider", "--host", c.host).ok()
			dev.holdco("firm", "start", file).ok()
			eventually(t, "the firm pauses", func() bool { return dev.firm("harbor-light").State == "paused" })
			f := dev.firm("harbor-light")
			if contains(t, f.Reason, c.host, "refused the key", "holdco secret set", "not the playbook's key"); f.TokensSpent != 0 {
				t.Errorf("with a wrong key, the firm is %+v", f)
			}

			dev.feed(key+"\n", "secret", "set", "provider", "--host", c.host).ok()
			dev.holdco("firm", "resume", f.Name).ok()
			story := dev.holdco("firm", "steps", f.Name, "--follow").ok()
			f = dev.firm(f.Name)
			dev.metGoal(f, "namespace")
			if f.Scripted || strings.Contains(story, "scripted") || requests.Load() < 20 {
				t.Errorf("the provider got %d requests, and the firm is %+v", requests.Load(), f)
			}

			// The provider takes only the key, so the key was sent. It is in no output and on no disk.
			if strings.Contains(story+dev.log()+dev.holdco("events", "--json").ok()+dev.holdco("secret", "list", "--json").ok(), key) {
				t.Error("the key was printed")
			}
			dev.stop()
			holdsNone(t, dev.dir, []byte(key))
		})
	}
}
