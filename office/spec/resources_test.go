package spec

import (
	"net"
	"strings"
	"testing"
)

func TestSitesAreSplitAsPackageNetSplitsThem(t *testing.T) {
	for _, site := range []string{"example.com", "example.com:8443", "*.example.com:*", "10.0.0.0/8", "10.0.0.0/8:80-90",
		"::1", "[::1]", "[::1]:80", "fd00::/8", "[fd00::/8]:443", "[fd00::]/8"} {
		wantHost, wantPort, err := net.SplitHostPort(site)
		if err != nil {
			wantHost = strings.Trim(site, "[]")
		}
		if host, port := SplitSite(site); host != wantHost || port != wantPort {
			t.Errorf("%s gives the host %q and the port %q, want %q and %q", site, host, port, wantHost, wantPort)
		}
	}
}
