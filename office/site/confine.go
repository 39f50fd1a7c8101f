package site

import "net/http"

// crossOriginHeaders are the headers with which a server makes a browser call other sites, or acts on their data.
var crossOriginHeaders = []string{"Alt-Svc", "Clear-Site-Data", "Content-Security-Policy-Report-Only", "Link", "Nel", "Refresh",
	"Report-To", "Reporting-Endpoints", "Speculation-Rules", "Strict-Transport-Security"}

// Confine holds an answer of the firm's own server to what a static site may do, and its cookies to its own name.
func Confine(header http.Header) {
	for _, name := range crossOriginHeaders {
		header.Del(name)
	}
	cookies := header.Values("Set-Cookie")
	header.Del("Set-Cookie")
	for _, line := range cookies {
		if cookie, err := http.ParseSetCookie(line); err == nil {
			cookie.Domain = ""
			header.Add("Set-Cookie", cookie.String())
		}
	}
	setPolicy(header)
}

func setPolicy(header http.Header) {
	header.Set("Content-Security-Policy", contentPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("X-DNS-Prefetch-Control", "off")
	header.Set("Referrer-Policy", "no-referrer")
}

// WithoutHints drops early hints, which a proxy passes on before Confine could see them.
func WithoutHints(w http.ResponseWriter) http.ResponseWriter { return hintless{w} }

type hintless struct{ http.ResponseWriter }

func (h hintless) WriteHeader(code int) {
	if code != http.StatusEarlyHints {
		h.ResponseWriter.WriteHeader(code)
	}
}

func (h hintless) Unwrap() http.ResponseWriter { return h.ResponseWriter }
