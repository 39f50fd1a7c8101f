//go:build full

package e2e

import (
	"net/http"
	"strings"

	"holdco/internal/testenv/standin"
)

const standInKey = "made-up-key-4f1c9a7e"

// withProviders returns a new machine on which each real provider's name leads to provider, served from another machine. provider
// also answers as a local model server, at localURL.
func (n *network) withProviders(provider http.Handler) (m *machine, localURL string) {
	far := n.machine()
	roots := far.serveTLS(provider, standin.Hosts...)
	plain := &http.Server{Handler: provider}
	go plain.Serve(far.listen(8000)) //nolint:errcheck // It only ends by being closed.
	n.t.Cleanup(func() { plain.Close() })
	names := far.address + " " + strings.Join(standin.Hosts, " ") + "\n"
	return n.machine().withFile("/etc/hosts", names).with("SSL_CERT_FILE=" + roots), "http://" + far.address + ":8000"
}

// setProviderKeys gives the cluster standInKey for each real provider.
func (m *machine) setProviderKeys() {
	for _, host := range standin.Hosts {
		m.holdcoWithInput(standInKey, "secret", "set", host, "--host", host).ok()
	}
}
