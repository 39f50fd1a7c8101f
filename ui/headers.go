package ui

import (
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

const (
	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; font-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
	// downloadPolicy is the Content-Security-Policy of files that workers made, in case a browser displays such a file.
	downloadPolicy = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'; sandbox"
)

// terminalPolicy also allows inline styles, which xterm.js needs.
var terminalPolicy = strings.Replace(contentPolicy, "style-src 'self'", "style-src 'self' 'unsafe-inline'", 1)

// Answers reports whether the UI is served under the name in a Host header. Any other name may be an attacker's domain that
// resolves to this server (DNS rebinding). A browser sends a name's cookies to all of that name's ports, so nothing that workers
// made may be served under the UI's names.
func (u *UI) Answers(host string) bool {
	name := strings.TrimSuffix(strings.ToLower((&url.URL{Host: host}).Hostname()), ".")
	_, notAddress := netip.ParseAddr(name)
	return notAddress == nil || name == "localhost" || slices.Contains(u.names, name)
}

// guard sets the security headers, and refuses cross-origin posts and unknown host names.
func (u *UI) guard(next http.Handler) http.Handler {
	next = http.NewCrossOriginProtection().Handler(next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Referrer-Policy", "same-origin") // With no-referrer, a form's Origin header would be null.
		header.Set("Cache-Control", "no-store")
		if !u.Answers(r.Host) {
			http.Error(w, "The UI does not answer to this name. Use the server's address, or start it with --http-name NAME.", http.StatusMisdirectedRequest)
			return
		}
		next.ServeHTTP(w, r)
	})
}
