//go:build full

package bench

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"holdco/api"
	"holdco/internal/wire"
)

// This benchmark compares netguard's rate of HTTPS requests with Squid's and mitmproxy's. All do the same work: they terminate TLS,
// allow only GET below /docs/, verify the destination server's certificate, and log each request to a file.
var _ = row("intercept", func(t *testing.T) {
	p := newDataPath(t)
	// Each request is one event, and Count is low enough that the sandbox's rate limit drops none of them.
	round := traffic{Kind: "requests", Count: 19_000, Time: 2 * time.Second}
	wiring := &wire.Wiring{Rules: []*api.Rule{{Action: "allow", Net: originName, Methods: []string{"GET"}, Paths: []string{"/docs/**"}}}}
	sides := []side{{"netguard", func() float64 {
		box, c := p.sandbox("a", wiring), round
		c.To, c.CA = originAddress+":443", []byte(box.run("cat", "/run/holdco/ca.pem"))
		s := p.send(box.network, c)
		box.remove("http", s.Count)
		return s.perSecond()
	}}}
	var targets []target
	against := func(name, address, caFile string, want target) {
		eventually(t, name+" listens", func() bool {
			conn, err := net.Dial("tcp", address)
			return err == nil && conn.Close() == nil
		})
		ca, err := os.ReadFile(caFile)
		check(t, err)
		c := round
		c.To, c.Connect, c.CA = address, true, ca
		sides, targets = append(sides, side{name, func() float64 { return p.send(p.plain, c).perSecond() }}), append(targets, want)
	}
	if squid := findProgram("squid", "Install Debian's squid-openssl, and put /usr/sbin on PATH."); squid != "" {
		version := strings.TrimPrefix(strings.SplitN(output(t, command(nil, squid, "-v")), "\n", 2)[0], "Squid Cache: Version ")
		for i, workers := range []int{1, max(2, runtime.NumCPU())} {
			address := fmt.Sprint(plainGateway, ":", 3128+i)
			against(fmt.Sprintf("squid %s, workers %d", version, workers), address, startSquid(t, squid, address, p.originPEM, workers), atLeast(1))
		}
	}
	if mitmdump := findProgram("mitmdump", "Install mitmproxy, from Debian or with pip."); mitmdump != "" {
		dir := t.TempDir()
		spawn(t, command(nil, mitmdump, "--listen-host", plainGateway, "--listen-port", "8080", "--set", "confdir="+dir,
			"--set", "ssl_verify_upstream_trusted_ca="+p.originPEM, "--set", "block_list=;!(~d "+originName+" & ~m GET & ~u /docs/);403"))
		version := strings.Fields(output(t, command(nil, mitmdump, "--version")))[1]
		against("mitmproxy "+version, plainGateway+":8080", filepath.Join(dir, "mitmproxy-ca-cert.pem"), atLeast(10))
	}
	if len(targets) == 0 {
		return
	}
	all := interleave(7, sides...)
	for i, want := range targets {
		report("HTTPS requests for 1 KiB, on 16 open connections", "a second", all[0], all[1+i], want)
	}
})

const squidSettings = `workers %[1]d
http_port %[2]s ssl-bump tls-cert=%[3]s generate-host-certificates=on
sslcrtd_program /usr/lib/squid/security_file_certgen
ssl_bump bump all
tls_outgoing_options cafile=%[4]s/roots.pem
acl origin dstdomain ` + originName + `
acl get method GET
acl docs urlpath_regex ^/docs/
http_access allow origin CONNECT
http_access allow origin get docs
http_access deny all
cache deny all
cache_mem 0
access_log stdio:%[4]s/access.log
cache_log /dev/null
pid_filename none
pinger_enable off
dns_nameservers 127.0.0.1
visible_hostname bench
shutdown_lifetime 0 seconds
`

// startSquid starts Squid, and returns the path of its CA. Squid drops root, so its files go where any user can reach them.
func startSquid(t *testing.T, squid, address, roots string, workers int) string {
	name := fmt.Sprint("bench", workers)
	dir := filepath.Join("/run", name)
	for _, path := range []string{dir, "/run/squid"} {
		check(t, os.MkdirAll(path, 0o777))
		check(t, os.Chmod(path, 0o777))
	}
	if workers == 1 {
		check(t, syscall.Mount("tmpfs", "/dev/shm", "tmpfs", 0, ""))
	}
	ca, settings := selfSigned(t, dir), filepath.Join(dir, "squid.conf")
	trusted, err := os.ReadFile(roots)
	check(t, err)
	check(t, os.WriteFile(filepath.Join(dir, "roots.pem"), trusted, 0o644))
	check(t, os.WriteFile(settings, fmt.Appendf(nil, squidSettings, workers, address, ca, dir), 0o644))
	cmd := command(nil, squid, "--foreground", "-d1", "-n", name, "-f", settings)
	cmd.SysProcAttr.Cloneflags = syscall.CLONE_NEWPID // In a PID namespace, Squid's child processes end with it.
	spawn(t, cmd).await(fmt.Sprintf(`(?s)(Accepting SSL bumped.*){%d}`, workers))
	return ca
}
