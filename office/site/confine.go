package site

import "net/http"

// crossOriginHeaders are the headers with which a server can make a browser contact other sites, or affect their data.
var crossOriginHeaders = []string{"Alt-Svc", "Clear-Site-Data", "Content-Security-Policy-Report-Only", "Link", "Nel", "Refresh",
	"Report-To", "Reporting-Endpoints", "Speculation-Rules", "Strict-Transport-Security"}

// Confine edits the headers from a firm's own web server, so that it can do no more than a static site and set cookies only for
// itself.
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

// WithoutHints drops 103 Early Hints responses, which a proxy would pass on before Confine could see their headers.
func WithoutHints(w http.ResponseWriter) http.ResponseWriter { return hintless{w} }

type hintless struct{ http.ResponseWriter }

func (h hintless) WriteHeader(code int) {
	if code != http.StatusEarlyHints {
		h.ResponseWriter.WriteHeader(code)
	}
}

func (h hintless) Unwrap() http.ResponseWriter { return h.ResponseWriter }
