//go:build full

package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"strings"
	"testing"
	"time"

	"holdco/internal/testenv/standin"
	"holdco/office/playbook"
)

// selfSigned returns the files of a certificate and of its key.
func selfSigned(t *testing.T, names ...string) (certFile, keyFile string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	template := &x509.Certificate{DNSNames: names, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	check(t, err)
	secret, err := x509.MarshalPKCS8PrivateKey(key)
	check(t, err)
	return write(t, "roots.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))),
		write(t, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: secret})))
}

// serveTLS serves handler on the machine's port 443, with a certificate for names. It returns the file of roots with which a host
// trusts it.
func (m *machine) serveTLS(handler http.Handler, names ...string) (roots string) {
	roots, key := selfSigned(m.t, names...)
	server := &http.Server{Handler: handler}
	go server.ServeTLS(m.listen(443), roots, key) //nolint:errcheck // It only ends by being closed.
	m.t.Cleanup(func() { server.Close() })
	return roots
}

func TestFirmGoesToItsProvider(t *testing.T) {
	t.Parallel()
	const key = standInKey
	book, err := playbook.Shipped("news-portal")
	check(t, err)
	for _, c := range []struct{ model, host, complaint string }{
		{"anthropic/claude-opus-5-5", "api.anthropic.com", "invalid x-api-key"},
		{"openai/gpt-6.1-sol", "api.openai.com", "Incorrect API key"},
		{"gemini/gemini-3.8-flash", "generativelanguage.googleapis.com", "API key not valid"},
		{"openrouter/deepseek/deepseek-v4.1-flash", "openrouter.ai", "User not found"},
	} {
		t.Run(c.host, func(t *testing.T) {
			provider := standin.New(standin.Play(book), key)
			m, _ := newNetwork(t).withProviders(provider)
			dev := m.dev()
			file := firmFile(t, "playbook/news-portal", c.model)

			dev.holdcoWithInput("made-up-wrong-key", "secret", "set", "provider", "--host", c.host).ok()
			dev.holdco("firm", "start", file).ok()
			eventually(t, "the firm pauses", func() bool {
				f := dev.firm("harbor-light")
				return f.State == "paused" || f.Outcome != ""
			})
			f := dev.firm("harbor-light")
			contains(t, f.Reason, c.host, "refused the key", "holdco secret set", c.complaint)
			if f.TokensSpent != 0 {
				t.Errorf("with a wrong key, the firm is %+v", f)
			}

			dev.holdcoWithInput(key+"\n", "secret", "set", "provider", "--host", c.host).ok()
			dev.holdco("firm", "resume", f.Name).ok()
			story := dev.holdco("firm", "steps", f.Name, "--follow").ok()
			f = dev.firm(f.Name)
			dev.metGoal(f, "namespace")
			if requests := len(provider.Exchanges()); f.Scripted || strings.Contains(story, "scripted") || requests < 20 {
				t.Errorf("the provider got %d requests, and the firm is %+v", requests, f)
			}

			// The provider accepts only the real key, so that key was sent. It must be in no output and on no disk.
			if strings.Contains(story+dev.log()+dev.holdco("events", "--json").ok()+dev.holdco("secret", "list", "--json").ok(), key) {
				t.Error("the key was printed")
			}
			dev.stop()
			holdsNone(t, dev.dir, []byte(key))
		})
	}
}
